name: connections
question: Does LeNet-5's connection table do better than connecting every map?
base: lenet5
set: {dataset: mnist, train_size: 10000}
grid:
  connections: [table, dense]
tune: true
seeds: auto
max_seeds: 40
test_images: all
