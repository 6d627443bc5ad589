# yaml-language-server: $schema=study.schema.json
# The papers draw weights in ±2.4/F for fan-in F. Later schemes scale with 1/√F, so start larger.
question: Does the weight initialisation matter in the 1989 net?
base: lenet1989
set:
  dataset: usps
  optimizer: sgd  # an adaptive step would hide a poor start
grid:
  init: [paper, lecun, xavier, he]
