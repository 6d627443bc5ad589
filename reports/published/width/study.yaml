name: width
question: How small can LeNet-5 be?
base: lenet5-modern
set: {dataset: mnist, train_size: 10000, validation: 0.2, epochs: 15, batch_size: 32, schedule: cosine}
grid:
  width: [1.0, 0.25, 0.5, 0.75, 2.0]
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
