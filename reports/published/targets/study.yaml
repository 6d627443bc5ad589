name: targets
question: Are ±1 targets better than one-hot targets, under a squashed head?
base: lenet1989
set: {dataset: usps, validation: 0.2}
grid:
  targets: [plus-minus, one-hot]
search:
  space:
    lr: [0.0003, 0.001, 0.003, 0.01, 0.03]
  trials: 5
  sampler: tpe
  pruner: none
  batch: 5
  runoff: 4
seeds: auto
test_images: all
