# lenet-bench run examples/more-ideas.yaml
question: Does any of these put the right class among the best two more often?
plugins: [more_ideas.py]
set: {batch_size: 32, epochs: 5}
variants:
  plain: {}
  PReLU: {activation: prelu}
  focal: {loss: focal, focal.gamma: 1}
  triangle: {schedule: triangle}
  faded: {augment: fade}
metric: top2_error
seeds: 5
