name: optimizer
question: Does the papers' second-order method beat SGD, momentum and Adam?
base: lenet1989
set: {dataset: mnist, train_size: 10000, init: lecun}
grid:
  optimizer: [sdlm, sgd, momentum, adam]
tune: true
seeds: auto
max_seeds: 40
test_images: all
