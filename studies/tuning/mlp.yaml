name: tuning-mlp
question: Which η suits the 1998 paper's fully connected nets? A quarter of MNIST keeps the search short.
base: lenet5
set:
  dataset: mnist
  train_size: 15000
  validation: 0.33
  architecture: mlp
  hidden: [300]
  head: squashed
  init: paper
  epochs: 10
metric: validation_error
seeds: 1
grid:
  lr: [1e-4, 2e-4, 5e-4]
