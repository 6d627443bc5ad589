name: activation-fashion
question: Does the activation function matter in LeNet-5?
base: lenet5-modern
set: {dataset: fashion-mnist, train_size: 10000, epochs: 15, batch_size: 32, schedule: cosine}
grid:
  activation: [relu, scaled-tanh, tanh, sigmoid]
tune: true
seeds: auto
max_seeds: 40
test_images: all
