name: tuning-lenet5
question: Which of the small changes to the printed LeNet-5 recipe trains best?
base: lenet5-as-printed
set: {dataset: mnist, validation: 0.2}
metric: validation_error
seeds: 1
variants:
  lush-half-loss-2e-4: {init: lush, subsample_init: 0.5, loss_scale: 1, lr: 2e-4}
  lecun-init: {init: lecun, subsample_init: 0.5}
  lecun-init-half-loss: {init: lecun, subsample_init: 0.5, loss_scale: 1}
  lecun-init-2e-4: {init: lecun, subsample_init: 0.5, lr: 2e-4}
  printed-init-5e-5: {lr: 5e-5}
  lecun-init-mu-0.2: {init: lecun, subsample_init: 0.5, mu: 0.2}
  lush-half-loss-mu-0.1: {init: lush, subsample_init: 0.5, loss_scale: 1, mu: 0.1}
  lecun-init-2e-4-gentle-subsampling: {init: lecun, subsample_init: 0.25, lr: 2e-4}
  lush-half-loss-2e-4-map: {init: lush, subsample_init: 0.5, loss_scale: 1, lr: 2e-4, loss: map, map_j: 10}
