# yaml-language-server: $schema=study.schema.json
# First against second order: SDLM divides each weight's step by an estimate of its curvature.
question: Does the papers' second-order method beat SGD, momentum and Adam?
base: lenet1989
set:
  dataset: usps
  init: lecun
grid:
  optimizer: [sdlm, sgd, momentum, adam]
