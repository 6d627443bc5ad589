name: activation-again
question: Does the activation function matter in LeNet-5?
base: lenet5-modern
set: {dataset: mnist, train_size: 10000, epochs: 15, batch_size: 32, schedule: cosine}
grid:
  activation: [relu, scaled-tanh, tanh, sigmoid]
tune: true
seeds: [100, 101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112, 113, 114, 115, 116, 117, 118, 119]
test_images: all
