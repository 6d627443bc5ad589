base: lenet5-modern
set: {architecture: mlp, hidden: 4, dataset: shapes.npz, epochs: 2, batch_size: 4}
search: {trials: 1, space: {lr: [0.01]}}
seeds: 1
