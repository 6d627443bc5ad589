name: tuning-lenet4
question: Which η suits LeNet-4?
base: lenet4
set: {dataset: mnist, validation: 0.2}
metric: validation_error
seeds: 1
grid:
  lr: [5e-5, 1e-4, 2e-4, 5e-4, 1e-3]
