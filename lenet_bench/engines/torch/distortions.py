"""The distortions that `data/distortions.py` defines, on a device and without leaving it."""

from math import pi, sqrt

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from lenet_bench.data.distortions import (
    CUTOUT,
    SCALE,
    SHEAR,
    SQUEEZE,
    affine_shift,
    elastic_sigma_alpha,
    steps_of,
)
from lenet_bench.randomness import NOISE_RANGE, noise


def distort(batch: Tensor, examples: Tensor, augment: str, strength: float, keys: Tensor) -> Tensor:
    """Distort (runs, n, channels, height, width) images, which are these (runs, n) `examples`.

    `keys` holds each run's noise key.
    """
    for name, offset in steps_of(augment):
        batch = _step(batch, examples, name, strength, keys + offset)
    return batch


def _step(batch: Tensor, examples: Tensor, augment: str, strength: float, keys: Tensor) -> Tensor:
    height, width = batch.shape[-2:]
    middle_x, middle_y = (width - 1) / 2, (height - 1) / 2
    x = torch.arange(width, device=batch.device, dtype=batch.dtype) - middle_x
    y = torch.arange(height, device=batch.device, dtype=batch.dtype)[:, None] - middle_y

    def draws(count: int, rows: int = 1, columns: int = 1) -> Tensor:
        """(count, runs × n, rows, columns), uniform in ±1."""
        elements = torch.arange(count * rows * columns, device=batch.device)
        odd = 2 * noise(keys[:, None, None], examples[:, :, None], elements) + 1 - NOISE_RANGE
        return (odd.float() / NOISE_RANGE).view(-1, count, rows, columns).transpose(0, 1)

    if augment == "flip":
        return torch.where(draws(1).view(*examples.shape, 1, 1, 1) > 0, batch.flip(-1), batch)
    if augment == "cutout":
        across, down = draws(2).to(batch.dtype)
        away = torch.maximum((x - across * width / 2).abs(), (y - down * height / 2).abs())
        kept = away > strength * CUTOUT * max(height, width) / 2
        return batch * kept.view(*examples.shape, 1, height, width)
    if augment == "shift":
        dx, dy = (draws(2) * (strength + 0.5)).round().to(batch.dtype)
        x, y = x + dx, y + dy
    elif augment == "affine":
        dx, dy, scale, squeeze, shear = strength * draws(5).to(batch.dtype)
        shift = affine_shift(max(height, width))
        x = x * (SCALE * scale + SQUEEZE * squeeze).exp() + SHEAR * shear * y + shift * dx
        y = y * (SCALE * scale - SQUEEZE * squeeze).exp() + shift * dy
    elif augment == "elastic":
        sigma, alpha = elastic_sigma_alpha(max(height, width))
        field = draws(2, height, width).to(batch.dtype)
        dx, dy = strength * alpha * (_blur(y[:, 0], sigma) @ field @ _blur(x, sigma))
        x, y = x + dx, y + dy
    else:
        raise NotImplementedError(f"augment {augment}")

    grid = torch.stack(torch.broadcast_tensors(x * (2 / width), y * (2 / height)), dim=-1)
    mode = "nearest" if augment == "shift" else "bilinear"
    return grid_sample(batch.flatten(0, 1), grid, mode, align_corners=False).view(batch.shape)


def _blur(positions: Tensor, sigma: float) -> Tensor:
    distance = positions[:, None] - positions
    return torch.exp(-0.5 * (distance / sigma) ** 2) / (sigma * sqrt(2 * pi))
