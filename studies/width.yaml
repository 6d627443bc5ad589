# yaml-language-server: $schema=study.schema.json
# The report's cost figure sets each width's error against its parameters and multiply-adds.
question: How small can LeNet-5 be?
base: lenet5-modern  # Table I and the bitmaps of lenet5 itself exist at one width only
set:
  dataset: mnist
  train_size: 10000
  epochs: 15
  batch_size: 32
  schedule: cosine
grid:
  # At 1 the layers have 6 and 16 maps, then 120 and 84 units; at 0.25, 2, 4, 30 and 21.
  width: [1, 0.25, 0.5, 0.75, 2]
seeds: auto
max_seeds: 40
test_images: all
