name: init
question: Does the weight initialisation matter in the 1989 net?
base: lenet1989
set: {dataset: usps, validation: 0.2, optimizer: sgd}
grid:
  init: [paper, lecun, xavier, he]
search:
  space:
    lr: [0.001, 0.003, 0.01, 0.03, 0.1]
  trials: 5
  sampler: tpe
  pruner: none
  batch: 5
  runoff: 4
seeds: auto
test_images: all
