# yaml-language-server: $schema=study.schema.json
# The 1998 paper's central claim: shared weights and subsampling give some invariance to shifts,
# scale and distortion, which a fully connected net has to learn from examples.
question: What makes a net tolerate shifted, turned, noisy or foreign digits?
base: lenet5-modern
set:
  dataset: mnist
  train_size: 10000
  epochs: 15
  batch_size: 32
  schedule: cosine
variants:
  max pooling: {}
  subsampling: {pooling: subsample}  # the papers' trainable average
  striding: {pooling: stride}
  distortions: {augment: affine, distortion: 0.5}
  MLP: {layers: full 300}
probes:  # the same trained nets, on other test images
  shifted 2: {shift: 2}
  shifted 4: {shift: 4}
  turned: {rotate: 30}
  smaller: {scale: 0.7}
  noisy: {noise: 0.1}
  postal: {dataset: usps}
seeds: auto
max_seeds: 40
test_images: all
