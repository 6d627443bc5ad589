name: tuning-lenet1-mnist
question: Which η and μ suit LeNet-1 on MNIST, from the printed init?
base: lenet1
set: {dataset: mnist, validation: 0.2}
metric: validation_error
seeds: 1
variants:
  1e-2 1: {lr: 1e-2, mu: 1}
  4e-3 0.2: {lr: 4e-3, mu: 0.2}
