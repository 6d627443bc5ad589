name: schedule
question: Does it matter how the learning rate decays?
base: lenet1989
set: {dataset: mnist, train_size: 10000, init: lecun, optimizer: sgd}
grid:
  schedule: [constant, lenet5, step, linear, cosine]
baseline: schedule=constant
tune: true
seeds: auto
max_seeds: 40
test_images: all
