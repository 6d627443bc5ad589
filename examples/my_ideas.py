"""One plugin of each smaller kind. `my_lenet.py` has a whole module."""

import numpy as np
import torch
import torch.nn.functional as F

from lenet_bench import register


@register("activation")
def swish(x):
    """x times its sigmoid"""
    return x * torch.sigmoid(x)


@register("pooling")
def mixed(x):
    """Halfway between max and average pooling"""
    return (F.max_pool2d(x, 2) + F.avg_pool2d(x, 2)) / 2


@register("init")
def signs(rng, shape, fan_in, fan_out):
    """±1/√F, with nothing in between"""
    return rng.choice([-1, 1], shape) / np.sqrt(fan_in)


@register("optimizer")
def rmsprop(parameters, lr):
    """RMSprop with a short memory"""
    return torch.optim.RMSprop(parameters, lr, alpha=0.9)


@register("dataset")
def digits8():
    """scikit-learn's 1,797 digits of 8×8"""
    from sklearn.datasets import load_digits

    digits = load_digits()
    return digits.images / 16, digits.target


@register("preset")
def quick():
    """lenet5-modern in small batches, for a few epochs"""
    return {"base": "lenet5-modern", "batch_size": 32, "epochs": 5}
