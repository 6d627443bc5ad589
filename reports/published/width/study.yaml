name: width
question: How small can LeNet-5 be?
base: lenet5-modern
set: {dataset: mnist, train_size: 10000, epochs: 15, batch_size: 32, schedule: cosine}
grid:
  width: [1.0, 0.25, 0.5, 0.75, 2.0]
tune: true
seeds: auto
max_seeds: 40
test_images: all
