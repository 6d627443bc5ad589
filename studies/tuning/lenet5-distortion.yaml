name: tuning-lenet5-distortion
question: How large should the 1998 paper's distortions be, in 20 passes?
base: lenet5
set: {dataset: mnist, validation: 0.2, augment: affine}
tune: false  # at the rate that the other studies here chose
metric: validation_error
seeds: 1
grid:
  distortion: [0.5, 1.0]
