name: 1989-to-today
question: Which of the changes since 1989 lower the error?
base: lenet1989
set: {dataset: usps, validation: 0.2}
ladder:
  softmax: {head: linear, loss: cross-entropy}
  AdamW in batches: {optimizer: adamw, weight_decay: 0.01, batch_size: 32, order: shuffled}
  ReLU: {activation: relu, init: he}
  max pooling: {pooling: max, biases: shared, connections: dense}
  shifts: {augment: shift}
search:
  space:
    lr: [0.0003, 0.001, 0.003, 0.01, 0.03]
  trials: 5
  sampler: tpe
  pruner: none
  batch: 5
  runoff: 4
seeds: auto
test_images: all
