name: residual-fashion
question: Does a deeper net need skips and batch norm?
base: lenet5-modern
set: {dataset: fashion-mnist, train_size: 10000, image_size: 28, init: he, epochs: 10, batch_size: 32, schedule: cosine}
grid:
  skips: [true, false]
  norms: [true, false]
variants:
  shallow: {layers: 'conv 16 5x5 pad 2 stride 2, pool, add(conv 16 3x3 pad 1 no-bias, norm, conv 16 3x3 pad 1 no-bias, norm none | same), pool global average'}
  deep: {layers: 'conv 16 5x5 pad 2 stride 2, pool, add(conv 16 3x3 pad 1 no-bias, norm, conv 16 3x3 pad 1 no-bias, norm none | same), add(conv 16 3x3 pad 1 no-bias, norm, conv 16 3x3 pad 1 no-bias, norm none | same), add(conv 16 3x3 pad 1 no-bias, norm, conv 16 3x3 pad 1 no-bias, norm none | same), add(conv 16 3x3 pad 1 no-bias, norm, conv 16 3x3 pad 1 no-bias, norm none | same), pool global average'}
tune: true
seeds: auto
max_seeds: 40
test_images: all
