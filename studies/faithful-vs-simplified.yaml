# yaml-language-server: $schema=study.schema.json
# These three changes together turn `lenet5` into `lenet5-modern`. Every subset of them is run,
# and each change gets its Shapley share of the gap.
question: Which changes explain the gap between the paper's LeNet-5 and the one usually taught?
base: lenet5
set:
  dataset: mnist
  train_size: 10000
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
seeds: auto
max_seeds: 40
test_images: all
