name: init-again
question: Does the weight initialisation matter in the 1989 net?
base: lenet1989
set: {dataset: mnist, train_size: 10000, optimizer: sgd}
grid:
  init: [paper, lecun, xavier, he]
tune: true
seeds: [100, 101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112, 113, 114, 115, 116, 117, 118, 119]
test_images: all
