name: activation
question: Does the activation function matter in LeNet-5?
base: lenet5-modern
set: {dataset: mnist, train_size: 10000, validation: 0.2, epochs: 15, batch_size: 32, schedule: cosine}
grid:
  activation: [relu, scaled-tanh, tanh, sigmoid]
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
