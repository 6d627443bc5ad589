name: tuning-net1-5
question: Which η suits each of Net-1 to Net-5?
base: net1
set: {dataset: shifted-digits, validation: 0.25}
metric: validation_error
seeds: 5
grid:
  architecture: [net1, net2, net3, net4, net5]
  lr: [5e-4, 1.5e-3, 5e-3, 1.5e-2]
