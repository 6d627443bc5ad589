name: head
question: Does LeNet-5 need its RBF head, its bitmaps or the MAP loss?
base: lenet5
set: {dataset: mnist, train_size: 10000}
variants:
  RBF on bitmaps: {}
  RBF with MAP loss: {loss: map}
  RBF on random codes: {prototypes: random}
  linear with MSE: {head: linear}
tune: true
seeds: auto
max_seeds: 40
test_images: all
