name: pooling-fashion
question: Does the pooling operator matter in LeNet-5?
base: lenet5-modern
set: {dataset: fashion-mnist, train_size: 10000, epochs: 15, batch_size: 32, schedule: cosine}
grid:
  pooling: [max, average, subsample, stride]
tune: true
seeds: auto
max_seeds: 40
test_images: all
