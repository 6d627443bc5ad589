name: optimizer
question: Does the papers' second-order method beat SGD, momentum and Adam?
base: lenet1989
set: {dataset: usps, validation: 0.2, init: lecun}
grid:
  optimizer: [sdlm, sgd, momentum, adam]
search:
  space:
    lr: [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03]
  trials: 6
  sampler: tpe
  pruner: none
  batch: 6
  runoff: 4
seeds: auto
test_images: all
