name: init
question: Does the weight initialisation matter in the 1989 net?
base: lenet1989
set: {dataset: mnist, train_size: 10000, optimizer: sgd}
grid:
  init: [paper, lecun, xavier, he]
tune: true
seeds: auto
max_seeds: 40
test_images: all
