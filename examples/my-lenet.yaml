# lenet-bench run examples/my-lenet.yaml        Add `--set dataset=mnist` for the full study.
question: How does my tutorial LeNet compare with the real LeNet-5?
plugins: [my_lenet.py]
variants:
  # The 1998 network and its training: Table I, subsampling, RBF head, per-sample SDLM.
  LeNet-5: {base: lenet5}
  # Your module in place of the preset's network, with the preset's cross-entropy and Adam.
  mine: {base: lenet5-modern, architecture: my-lenet}
seeds: 5
