# yaml-language-server: $schema=study.schema.json
# Targets matter only under MSE. ±1 lies well inside the range of the scaled tanh; so do 0 and 1,
# but they are half as far apart, and not centred.
question: Are ±1 targets better than one-hot targets, under a squashed head?
base: lenet1989
set:
  dataset: usps
  validation: 0.2  # held out by the search only
grid:
  targets: [plus-minus, one-hot]
search:  # each variant is judged at its own best rate, found on validation data
  trials: 5
  batch: 5
  pruner: none
  runoff: 4  # close rates get four more seeds
  space:
    lr: [3e-4, 1e-3, 3e-3, 1e-2, 3e-2]
