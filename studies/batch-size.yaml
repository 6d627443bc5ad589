# yaml-language-server: $schema=study.schema.json
# The papers update after every sample. All variants here see the same number of samples.
question: Is per-sample learning better than mini-batches, for the same passes over the data?
base: lenet1989
set:
  dataset: usps
  init: lecun
  optimizer: sgd
grid:
  batch_size: [1, 8, 32, 128]
