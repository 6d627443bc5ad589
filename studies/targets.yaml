# yaml-language-server: $schema=study.schema.json
# Targets matter only under MSE. ±1 lies well inside the range of the scaled tanh; so do 0 and 1,
# but they are half as far apart, and not centred.
question: Are ±1 targets better than one-hot targets, under a squashed head?
base: lenet1989
set:
  dataset: mnist
  train_size: 10000
grid:
  targets: [plus-minus, one-hot]
seeds: auto
max_seeds: 40
test_images: all
