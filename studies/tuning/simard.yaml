name: tuning-simard
question: What keeps Simard's net from his 0.4% in 60 epochs?
base: simard
set: {dataset: mnist, validation: 0.2}
tune: false  # at the rate that the other studies here chose
metric: validation_error
seeds: 1
variants:
  the preset: {}
  half the distortion: {distortion: 0.5}
  a rate that falls to zero: {schedule: cosine}
  180 epochs: {epochs: 180}
