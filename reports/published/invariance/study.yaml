name: invariance
question: What makes a net tolerate shifted, turned, noisy or foreign digits?
base: lenet5-modern
set: {dataset: mnist, train_size: 10000, epochs: 15, batch_size: 32, schedule: cosine}
variants:
  max pooling: {}
  subsampling: {pooling: subsample}
  striding: {pooling: stride}
  distortions: {augment: affine, distortion: 0.5}
  MLP: {layers: full 300}
tune: true
seeds: auto
max_seeds: 40
test_images: all
probes:
  shifted 2: {shift: 2.0}
  shifted 4: {shift: 4.0}
  turned: {rotate: 30.0}
  smaller: {scale: 0.7}
  noisy: {noise: 0.1}
  postal: {dataset: usps}
