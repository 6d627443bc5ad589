name: faithful-vs-simplified
question: Which changes explain the gap between the paper's LeNet-5 and the one usually taught?
base: lenet5
set: {dataset: mnist, train_size: 10000, validation: 0.2}
attribute:
  layers: {activation: relu, pooling: max, connections: dense}
  softmax: {head: linear, loss: cross-entropy}
  training: {optimizer: adam, batch_size: 128, schedule: constant, order: shuffled, init: torch, background: 0.0, ink: 1.0}
search:
  space:
    lr: [3e-05, 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03]
  trials: 7
  sampler: tpe
  pruner: none
  batch: 7
  runoff: 4
seeds: auto
test_images: all
