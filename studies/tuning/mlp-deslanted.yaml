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
  10 passes: {}
  20 passes: {epochs: 20}
  20 passes, a quarter of the rate: {epochs: 20, lr: 1.25e-4}
  20 passes, half the rate: {epochs: 20, lr: 2.5e-4}
  20 passes, twice the rate: {epochs: 20, lr: 1e-3}
  20 passes, larger μ: {epochs: 20, lr: 5e-3, mu: 1}
  20 passes, smaller μ: {epochs: 20, lr: 1e-4, mu: 0.002}
  20 passes, smaller still: {epochs: 20, lr: 5e-5, mu: 0.0005}
  20 passes, smallest μ: {epochs: 20, lr: 2e-5, mu: 0.0001}
  cross-entropy: {head: linear, loss: cross-entropy}
