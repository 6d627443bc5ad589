name: tuning-lenet5-loss
question: Does equation 9 train LeNet-5 better than equation 8?
base: lenet5
set: {dataset: mnist, validation: 0.2}
tune: false  # at the rate that the other studies here chose
metric: validation_error
seeds: 5
variants:
  equation 8: {}
  equation 9: {loss: map, map_j: 10}
