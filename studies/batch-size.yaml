# yaml-language-server: $schema=study.schema.json
# The papers update after every sample. All variants here see the same number of samples.
question: Is per-sample learning better than mini-batches, for the same passes over the data?
base: lenet1989
set:
  dataset: mnist
  train_size: 10000
  init: lecun
  optimizer: sgd
grid:
  batch_size: [1, 8, 32, 128]
seeds: auto
max_seeds: 40
test_images: all
