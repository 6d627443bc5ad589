name: batch-size
question: Is per-sample learning better than mini-batches, for the same passes over the data?
base: lenet1989
set: {dataset: usps, validation: 0.2, init: lecun, optimizer: sgd}
grid:
  batch_size: [1, 8, 32, 128]
search:
  space:
    lr: [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0]
  trials: 7
  sampler: tpe
  pruner: none
  batch: 7
  runoff: 4
seeds: auto
test_images: all
