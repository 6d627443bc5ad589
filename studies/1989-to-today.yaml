# yaml-language-server: $schema=study.schema.json
# From the 1989 net to today's habits, one step at a time.
# Each rung is compared with the one before, so its gain depends on the order.
question: Which of the changes since 1989 lower the error?
base: lenet1989
set:
  dataset: mnist
  train_size: 10000
ladder:
  softmax: {head: linear, loss: cross-entropy}
  AdamW in batches: {optimizer: adamw, weight_decay: 0.01, batch_size: 32, order: shuffled}
  ReLU: {activation: relu, init: he}
  max pooling: {pooling: max, biases: shared, connections: dense}  # and today's wiring
  shifts: {augment: shift}
seeds: auto
max_seeds: 40
test_images: all
