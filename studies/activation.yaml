# yaml-language-server: $schema=study.schema.json
# The 1998 paper's scaled tanh against its forerunners and its successor.
question: Does the activation function matter in LeNet-5?
base: lenet5-modern
set:
  dataset: mnist
  train_size: 10000
  validation: 0.2  # held out by the search only
  epochs: 15
  batch_size: 32
  schedule: cosine
grid:
  activation: [relu, scaled-tanh, tanh, sigmoid]
search:  # each variant is judged at its own best rate, found on validation data
  trials: 5
  batch: 5
  pruner: none
  runoff: 4  # close rates get four more seeds
  space:
    lr: [3e-4, 1e-3, 3e-3, 1e-2, 3e-2]
