name: tuning-lenet4
question: Which η suits LeNet-4? A quarter of MNIST keeps the search short.
base: lenet4
set: {dataset: mnist, train_size: 15000, validation: 0.33}
metric: validation_error
seeds: 1
grid:
  lr: [2e-4, 5e-4, 1e-3]
