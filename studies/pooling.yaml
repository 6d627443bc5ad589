# yaml-language-server: $schema=study.schema.json
# Runs on the 5,000 embedded digits. Add `--set dataset=mnist` for the full study.
question: Does the pooling operator matter in LeNet-5?
base: lenet5-modern
set:
  dataset: mnist-5k
  epochs: 12
  batch_size: 32
  schedule: cosine  # ends at zero, so that the last epoch is not a lucky one
grid:
  # subsample is the papers' trainable average; stride drops the layer and strides the convolution
  pooling: [max, average, subsample, stride]
seeds: 10
