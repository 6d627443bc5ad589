name: tuning-mlp-deslanted
question: Which passes and η suit the deslanted 20×20-300-10 net, and does the paper's μ hold it back?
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
metric: validation_error
seeds: 1
variants:
  10 passes: {epochs: 10, lr: 5e-4}
  η 1.25e-4: {lr: 1.25e-4}
  η 2.5e-4: {lr: 2.5e-4}
  η 5e-4: {lr: 5e-4}
  η 1e-3: {lr: 1e-3}
  μ 1: {lr: 5e-3, mu: 1}
  μ 0.002: {lr: 1e-4, mu: 0.002}
  μ 0.0005: {lr: 5e-5, mu: 0.0005}
  μ 0.0001: {lr: 2e-5, mu: 0.0001}
