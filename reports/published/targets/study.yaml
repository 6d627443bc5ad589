name: targets
question: Are ±1 targets better than one-hot targets, under a squashed head?
base: lenet1989
set: {dataset: mnist, train_size: 10000}
grid:
  targets: [plus-minus, one-hot]
tune: true
seeds: auto
max_seeds: 40
test_images: all
