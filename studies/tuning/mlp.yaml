name: tuning-mlp
question: Which init and η suit the 1998 paper's fully connected nets? A quarter of MNIST keeps the search short.
base: lenet5
set:
  dataset: mnist
  train_size: 15000
  validation: 0.33
  architecture: mlp
  hidden: [300]
  head: squashed
  epochs: 10
  background: 0
  ink: 1
metric: validation_error
seeds: 1
grid:
  init: [paper, lush, lecun]
  lr: [2e-4, 5e-4, 1e-3, 2e-3]
