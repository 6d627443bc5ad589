name: batch-size
question: Is per-sample learning better than mini-batches, for the same passes over the data?
base: lenet1989
set: {dataset: mnist, train_size: 10000, init: lecun, optimizer: sgd}
grid:
  batch_size: [1, 8, 32, 128]
tune: true
seeds: auto
max_seeds: 40
test_images: all
