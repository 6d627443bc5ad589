# yaml-language-server: $schema=study.schema.json
# LeNet-5 ends in distances to pictures of the digits. Each variant drops a part of that idea.
question: Does LeNet-5 need its RBF head, its bitmaps or the MAP loss?
base: lenet5
set:
  dataset: mnist
  train_size: 10000
variants:
  RBF on bitmaps: {}  # equations 7 and 8
  RBF with MAP loss: {loss: map}  # equation 9
  RBF on random codes: {prototypes: random}
  linear with MSE: {head: linear}
seeds: auto
max_seeds: 40
test_images: all
