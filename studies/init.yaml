# yaml-language-server: $schema=study.schema.json
# The papers draw weights in ±2.4/F for fan-in F. Later schemes scale with 1/√F, so start larger.
question: Does the weight initialisation matter in the 1989 net?
base: lenet1989
set:
  dataset: mnist
  train_size: 10000
  optimizer: sgd  # an adaptive step would hide a poor start
grid:
  init: [paper, lecun, xavier, he]
seeds: auto
max_seeds: 40
test_images: all
