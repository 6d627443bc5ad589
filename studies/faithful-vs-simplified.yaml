# yaml-language-server: $schema=study.schema.json
# These three changes together turn `lenet5` into `lenet5-modern`. Every subset of them is run,
# and each change gets its Shapley share of the gap.
question: Which changes explain the gap between the paper's LeNet-5 and the one usually taught?
base: lenet5
set:
  dataset: mnist
  train_size: 10000
  validation: 0.2  # held out by the search only
attribute:
  layers: {activation: relu, pooling: max, connections: dense}
  softmax: {head: linear, loss: cross-entropy}
  training:  # Adam in batches at a constant rate, from PyTorch's init
    optimizer: adam
    batch_size: 128
    schedule: constant
    order: shuffled
    init: torch
    background: 0
    ink: 1
search:  # each variant is judged at its own best rate, found on validation data
  trials: 7
  batch: 7
  pruner: none
  runoff: 4  # close rates get four more seeds
  space:
    lr: [3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2]
