name: tuning-usps
question: Which η and μ suit the 1989 net and LeNet-1, from the printed init?
base: lenet1989
set: {dataset: usps, validation: 0.3}
metric: validation_error
seeds: 3
variants:
  1989 1.5e-3 0.2: {lr: 1.5e-3, mu: 0.2}
  1989 5e-4 0.02: {lr: 5e-4, mu: 0.02}
  1989 4e-3 0.2: {lr: 4e-3, mu: 0.2}
  1989 1e-2 1: {lr: 1e-2, mu: 1}
  lenet1 1e-2 1: {base: lenet1, lr: 1e-2, mu: 1}
  lenet1 4e-3 0.2: {base: lenet1, lr: 4e-3, mu: 0.2}
  lenet1 5e-4 0.02: {base: lenet1, lr: 5e-4, mu: 0.02}
