# yaml-language-server: $schema=study.schema.json
# The 1998 paper's scaled tanh against its forerunners and its successor.
question: Does the activation function matter in LeNet-5?
base: lenet5-modern
set:
  dataset: mnist
  train_size: 10000
  epochs: 15
  batch_size: 32
  schedule: cosine
grid:
  activation: [relu, scaled-tanh, tanh, sigmoid]
seeds: auto
max_seeds: 40
test_images: all
