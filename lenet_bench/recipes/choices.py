"""The built-in values of each categorical setting, with their descriptions."""

CHOICES = {
    "architecture": {
        "net1": "Net-1: no hidden layer",
        "net2": "Net-2: 12 hidden units",
        "net3": "Net-3: two locally connected layers",
        "net4": "Net-4: one convolution, then a locally connected layer",
        "net5": "Net-5: two convolutions",
        "lenet1989": "the 1989 zip-code net, on 16×16",
        "lenet1": "LeNet-1, on 28×28",
        "lenet4": "LeNet-4, on 32×32; a reconstruction fitted to the paper's totals",
        "lenet5": "LeNet-5, on 32×32",
        "caffe": "Caffe's LeNet, on 28×28",
        "simard": "Simard, Steinkraus and Platt's net, on 29×29",
        "mlp": "fully connected layers of the sizes in `hidden`",
    },
    "pooling": {
        "subsample": "the papers' layer: f(c × sum of a 2×2 block + b), with c and b trained",
        "average": "the mean of a 2×2 block",
        "max": "the largest of a 2×2 block; ties go to the first",
        "stride": "no pooling layer: the convolution takes stride 2",
    },
    "activation": {
        "scaled-tanh": "1.7159 tanh(2a/3)",
        "tanh": "tanh(a)",
        "sigmoid": "1 / (1 + exp(−a))",
        "relu": "max(a, 0)",
        "leaky-relu": "max(a, 0.01 a)",
        "elu": "a above zero, and exp(a) − 1 below",
        "gelu": "a Φ(a), where Φ is the normal distribution function",
        "silu": "a / (1 + exp(−a))",
        "none": "the identity",
    },
    "connections": {
        "table": "each map reads the maps that the paper's table gives it",
        "dense": "each map reads every map below",
    },
    "biases": {"shared": "one bias a map", "per-unit": "one bias a unit of a convolution"},
    "head": {
        "rbf": "squared distances to one prototype a class; the smallest wins",
        "linear": "a fully connected layer",
        "squashed": "the same, squashed by the activation if sigmoidal, else by scaled-tanh",
    },
    "prototypes": {
        "bitmap": "the 1998 paper's 7×12 digits, fixed",
        "random": "random ±1 codes, fixed",
        "learned": "trained, from the bitmaps where they fit and else from random codes",
    },
    "targets": {"plus-minus": "+1 for the class, −1 elsewhere", "one-hot": "1 and 0"},
    "loss": {
        "mse": "half the sum of squared errors; under rbf, half of equation 8",
        "map": "half of equation 9, which also pushes the wrong classes away",
        "cross-entropy": "of the softmax of the outputs, or of the negated distances",
    },
    "init": {
        "paper": "uniform in ±2.4/F, for fan-in F",
        "paper-sqrt": "uniform in ±2.4/√F",
        "lush": "uniform in ±1/√F",
        "lecun": "uniform with deviation 1/√F",
        "xavier": "uniform with variance 2/(fan-in + fan-out)",
        "he": "normal with variance 2/F",
        "truncated-normal": "normal with deviation `init_sd`, cut at two deviations",
        "torch": "PyTorch's default: weights and biases uniform in ±1/√F",
    },
    "bias_init": {
        "zero": "zero",
        "torch": "uniform in ±1/√F",
        "like-weights": "drawn as the weights are",
    },
    "optimizer": {
        "sgd": "plain gradient descent",
        "momentum": "gradient descent with heavy-ball momentum",
        "adam": "Adam, with `adam_beta1`, `adam_beta2` and `adam_epsilon`",
        "adamw": "Adam with decoupled weight decay",
        "rmsprop": "RMSprop, with PyTorch's decay of 0.99 and ε of 1e-8",
        "sdlm": "stochastic diagonal Levenberg-Marquardt: each step is lr / (mu + curvature)",
    },
    "schedule": {
        "constant": "`lr` throughout",
        "lenet5": "the 1998 paper's five steps, relative to `lr` and stretched over `epochs`",
        "linear": "a straight line from `lr` to `final_lr_ratio` × `lr`",
        "cosine": "half a cosine from `lr` to `final_lr_ratio` × `lr`",
        "step": "times `step_factor` every `step_epochs`",
        "inverse": "Caffe's: `lr` × (1 + 0.0001 × updates)^−0.75",
    },
    "order": {
        "stored": "as the data set has them",
        "shuffled-once": "one random order for every epoch",
        "shuffled": "a new random order each epoch",
    },
    "dataset": {
        "mnist-5k": "5,000 MNIST digits, split 4,000 / 1,000; embedded, so no download",
        "mnist": "60,000 / 10,000 digits, 28×28",
        "usps": "7,291 / 2,007 zip-code digits, 16×16: the data of the 1989 papers",
        "fashion-mnist": "60,000 / 10,000 garments, 28×28",
        "kmnist": "60,000 / 10,000 cursive Japanese characters, 28×28",
        "qmnist": "MNIST rebuilt from its sources: 60,000 / 60,000 digits",
        "shifted-digits": "320 / 160 binary 16×16 digits for Net-1 to Net-5; embedded",
    },
    "resample": {
        "bilinear": "bilinear with antialiasing, as torchvision resizes",
        "area": "the mean over each new pixel's area",
    },
    "augment": {
        "none": "no distortion",
        "shift": "whole-pixel shifts",
        "affine": "the 1998 paper's shifts, scaling, squeezing and shear",
        "elastic": "Simard's smoothed random displacements",
    },
}
CHOICES["dense_activation"] = CHOICES["activation"]

SIGMOIDAL = frozenset({"scaled-tanh", "tanh", "sigmoid"})
