name: search
question: How low can tuning bring the 1989 net's error?
base: lenet1989
set: {dataset: mnist, train_size: 10000, validation: 0.2, head: linear, loss: cross-entropy, init: lecun}
search:
  space:
    lr: {low: 0.0001, high: 1.0, log: true}
    optimizer: [sgd, momentum, adam]
    batch_size: {low: 1, high: 128, log: true}
    activation: [scaled-tanh, relu]
    dropout: {low: 0.0, high: 0.5, log: false}
  trials: 40
  sampler: tpe
  pruner: median
  batch: 4
  once: true
seeds: 10
test_images: all
