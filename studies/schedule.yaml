# yaml-language-server: $schema=study.schema.json
# `lenet5` is the 1998 paper's five steps, stretched over the run.
question: Does it matter how the learning rate decays?
base: lenet1989
set:
  dataset: mnist
  train_size: 10000
  init: lecun
  optimizer: sgd
grid:
  schedule: [constant, lenet5, step, linear, cosine]
baseline: schedule=constant
seeds: auto
max_seeds: 40
test_images: all
