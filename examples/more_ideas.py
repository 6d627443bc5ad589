"""Plugins with parameters, an activation that learns, and the kinds that `my_ideas.py` lacks."""

import torch
import torch.nn.functional as F

from lenet_bench import register

register("activation", "prelu")(torch.nn.PReLU)


@register("loss")
def focal(scores, labels, gamma=2.0):
    """Cross-entropy that cares less for easy examples"""
    losses = F.cross_entropy(scores, labels, reduction="none")
    return (1 - torch.exp(-losses)) ** gamma * losses


@register("schedule")
def triangle(progress, peak=0.3):
    """Up to `lr` and down again"""
    return min(progress / peak, (1 - progress) / (1 - peak))


@register("augment")
def fade(images, most=0.5):
    """Dims each image by a random share"""
    return images * (1 - most * torch.rand(()))


@register("metric")
def top2_error(scores, labels):
    """Whether the right class is missing from the two best, in percent"""
    right = scores[range(len(labels)), labels]
    return 100.0 * ((scores > right[:, None]).sum(axis=1) >= 2)
