name: 1989-to-today
question: Which of the changes since 1989 lower the error?
base: lenet1989
set: {dataset: mnist, train_size: 10000}
ladder:
  softmax: {head: linear, loss: cross-entropy}
  AdamW in batches: {optimizer: adamw, weight_decay: 0.01, batch_size: 32, order: shuffled}
  ReLU: {activation: relu, init: he}
  max pooling: {pooling: max, biases: shared, connections: dense}
  shifts: {augment: shift}
tune: true
seeds: auto
max_seeds: 40
test_images: all
