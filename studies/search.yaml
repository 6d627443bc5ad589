# yaml-language-server: $schema=study.schema.json
# A plain hyperparameter search with Optuna. Trials see validation data only; the winner is then
# trained on all the training data, with ten fresh seeds.
question: How low can tuning bring the 1989 net's error?
base: lenet1989
set:
  dataset: mnist
  train_size: 10000
  validation: 0.2  # held out by the search only
  head: linear
  loss: cross-entropy
  init: lecun
search:
  trials: 40      # raise this and run again: the search carries on
  sampler: tpe
  pruner: median  # stops a trial that is behind the median of those before it
  space:
    lr: {low: 1e-4, high: 1, log: true}
    optimizer: [sgd, momentum, adam]
    batch_size: {low: 1, high: 128, log: true}
    activation: [scaled-tanh, relu]
    dropout: {low: 0, high: 0.5}
test_images: all
