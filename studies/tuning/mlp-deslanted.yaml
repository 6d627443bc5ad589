name: tuning-mlp-deslanted
question: What holds the deslanted 20×20-300-10 net back from the paper's 1.6%?
base: lenet5
set:
  dataset: mnist
  validation: 0.2
  architecture: mlp
  hidden: [300]
  head: squashed
  deslant: true
  crop: true
  background: 0
  ink: 1
  init: lecun
  lr: 5e-4
  epochs: 10
metric: validation_error
seeds: 1
variants:
  as in the table: {}
  20 passes: {epochs: 20}
  20 passes, half the rate: {epochs: 20, lr: 2.5e-4}
  20 passes, twice the rate: {epochs: 20, lr: 1e-3}
  20 passes, larger μ: {epochs: 20, lr: 5e-3, mu: 1}
  cross-entropy: {head: linear, loss: cross-entropy}
