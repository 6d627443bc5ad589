# yaml-language-server: $schema=study.schema.json
# Table I of the 1998 paper gives C3 60 of its 96 possible kernels, to break symmetry.
question: Does LeNet-5's connection table do better than connecting every map?
base: lenet5
set:
  dataset: mnist
  train_size: 10000
grid:
  connections: [table, dense]
seeds: auto
max_seeds: 40
test_images: all
