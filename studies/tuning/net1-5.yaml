name: tuning-net1-5
question: Which η suits each of Net-1 to Net-5, on 320 training images?
base: net1
set: {train_size: 1280, validation: 0.75, crop: true, resample: area}
metric: validation_error
seeds: 3
grid:
  architecture: [net1, net2, net3, net4, net5]
  lr: [5e-4, 1.5e-3, 5e-3, 1.5e-2]
