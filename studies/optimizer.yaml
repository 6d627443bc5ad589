# yaml-language-server: $schema=study.schema.json
# First against second order: SDLM divides each weight's step by an estimate of its curvature.
question: Does the papers' second-order method beat SGD, momentum and Adam?
base: lenet1989
set:
  dataset: mnist
  train_size: 10000
  init: lecun
grid:
  optimizer: [sdlm, sgd, momentum, adam]
seeds: auto
max_seeds: 40
test_images: all
