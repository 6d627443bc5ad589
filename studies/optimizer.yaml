# yaml-language-server: $schema=study.schema.json
# First against second order: SDLM divides each weight's step by an estimate of its curvature.
question: Does the papers' second-order method beat SGD, momentum and Adam?
base: lenet1989
set:
  dataset: usps
  validation: 0.2  # held out by the search only
  init: lecun
grid:
  optimizer: [sdlm, sgd, momentum, adam]
search:  # the rates mean different things, so each optimizer finds its own
  trials: 6
  batch: 6
  pruner: none
  runoff: 4  # close rates get four more seeds
  space:
    lr: [1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2]
