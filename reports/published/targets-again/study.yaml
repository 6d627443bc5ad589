name: targets-again
question: Are ±1 targets better than one-hot targets, under a squashed head?
base: lenet1989
set: {dataset: mnist, train_size: 10000}
grid:
  targets: [plus-minus, one-hot]
tune: true
seeds: [100, 101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112, 113, 114, 115, 116, 117, 118, 119]
test_images: all
