name: faithful-vs-simplified
question: Which changes explain the gap between the paper's LeNet-5 and the one usually taught?
base: lenet5
set: {dataset: mnist, train_size: 10000}
attribute:
  layers: {activation: relu, pooling: max, connections: dense}
  softmax: {head: linear, loss: cross-entropy}
  training: {optimizer: adam, batch_size: 128, schedule: constant, order: shuffled, init: torch, background: 0.0, ink: 1.0}
tune: true
seeds: auto
max_seeds: 40
test_images: all
