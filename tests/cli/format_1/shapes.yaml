question: Does a rate that is far too high diverge?
base: lenet5-modern
set:
  {architecture: mlp, hidden: 4, activation: none, loss: mse, optimizer: sgd, batch_size: 4,
   dataset: shapes.npz, epochs: 3}
grid: {lr: [0.03, 1000]}
seeds: 2
