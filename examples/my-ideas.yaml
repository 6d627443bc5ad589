# lenet-bench run examples/my-ideas.yaml
question: Does any of my ideas help?
plugins: [my_ideas.py]
base: quick
set: {dataset: digits8}
ablate:
  activation: swish
  pooling: mixed
  init: signs
  optimizer: rmsprop
seeds: 5
