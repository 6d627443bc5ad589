"""The losses, as `engines.protocol` defines them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lenet_bench.engines.protocol import OFF_TARGETS
from lenet_bench.engines.torch.user_code import called, plugin_function
from lenet_bench.networks.layers import RBF, Layer
from lenet_bench.recipes.recipe import Recipe


def example_losses(recipe: Recipe, head: Layer, scores: Tensor, labels: Tensor) -> Tensor:
    """(runs, examples), from scores (runs, examples, classes) and labels (runs, examples)."""
    scale = recipe.loss_scale
    label = labels.unsqueeze(2)
    if (function := plugin_function(recipe, "loss", recipe.loss)) is not None:
        if isinstance(function, nn.Module):
            function.to(scores.device, scores.dtype).reduction = "none"  # type: ignore[assignment]
        whose = f'loss "{recipe.loss}", which gives one loss an example and not their mean,'
        return scale * called(function, whose, (), scores, labels)
    if recipe.loss == "cross-entropy":
        logs = scores.log_softmax(2)
        right = logs.gather(2, label).squeeze(2)
        if recipe.label_smoothing:
            right = right.lerp(logs.mean(2), recipe.label_smoothing)
        return -scale * right
    if recipe.loss == "map":
        # Equation 9 is the cross-entropy with one more class, rubbish, at distance j.
        with_rubbish = F.pad(scores, [0, 1], value=-recipe.map_j)
        return -scale / 2 * with_rubbish.log_softmax(2).gather(2, label).squeeze(2)
    if recipe.loss != "mse":
        raise NotImplementedError(f"loss {recipe.loss}")
    if isinstance(head, RBF):
        return -scale / 2 * scores.gather(2, label).squeeze(2)  # equation 8
    targets = torch.full_like(scores, OFF_TARGETS[recipe.targets])
    errors = F.mse_loss(scores, targets.scatter_(2, label, 1), reduction="none")
    return scale / 2 * errors.sum(2)
