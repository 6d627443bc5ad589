"""Named recipes. Each knows its source, the gaps in it, and where we depart from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lenet_bench.errors import SettingError, unknown
from lenet_bench.recipes.recipe import Recipe, default_recipe
from lenet_bench.recipes.registry import NO_PLUGINS, Registry

if TYPE_CHECKING:
    from lenet_bench.inference.readings import Followed


@dataclass(frozen=True)
class Preset:
    """A set of settings. None names a data set: a study does, or gets the embedded one."""

    description: str
    source: str
    settings: Mapping[str, Any]
    unspecified: tuple[str, ...] = ()
    departures: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    # Only the reading of a user's module has the rest.
    input: tuple[int, int, int] | None = None
    """The shape of the images that the module was read on."""
    outputs: int | None = None
    fault: str = ""
    """Why the module cannot be made or called, if so."""
    module: "Followed | None" = None


_PAPER_1998 = (
    "LeCun, Bottou, Bengio and Haffner 1998, Gradient-Based Learning Applied to Document "
    "Recognition"
)
_KARPATHY = "Karpathy 2022, Deep Neural Nets: 33 years ago and 33 years from now"

_EARLY = {
    "head": "squashed",
    "init": "paper",
    "optimizer": "sdlm",
    "schedule": "linear",
    "order": "shuffled-once",
    "background": -1,
}
_EARLY_GAPS = (
    "The squashing constants: we use 1.7159 tanh(2a/3), with zero initial biases.",
    "The second-order method's constants: we use the 1998 method, with a rate that falls "
    "linearly to zero and η and μ chosen on validation data.",
)
_LENET1989 = {"architecture": "lenet1989", "pooling": "stride", "biases": "per-unit", "epochs": 23}
_H2_GAP = "Which 8 of the 12 H1 maps feed each H2 map: we use Karpathy's three blocks."

_LENET5 = {
    "optimizer": "sdlm",
    "schedule": "lenet5",
    "order": "shuffled-once",
    "background": -0.1,
    "ink": 1.175,
}
_LENET5_GAPS = (
    "Which loss gave the results: we use equation 8 with fixed prototypes; equation 9 is "
    "`loss: map`.",
    "Initial biases and subsampling coefficients: we use zero and a constant.",
    "Which 500 patterns estimate the curvature: we draw them anew before each pass.",
)

_MODERN = {
    "pooling": "max",
    "activation": "relu",
    "connections": "dense",
    "head": "linear",
    "loss": "cross-entropy",
    "init": "torch",
    "optimizer": "adam",
    "batch_size": 128,
}
_TUTORIAL = {**_MODERN, "activation": "none", "lr": 1e-4, "epochs": 10}
_BORROWED = (
    "All of training: loss, optimizer, rate, batch size, epochs and the [0, 1] inputs are "
    "borrowed from tutorial-tensorflow."
)

_KARPATHY_1989 = {
    **_LENET1989,
    "activation": "tanh",
    "head": "squashed",
    "loss_scale": 0.2,
    "init": "paper-sqrt",
    "output_bias": -1,
    "lr": 0.03,
    "order": "stored",
    "background": -1,
}
_KARPATHY_RESIZE = "Images are resized with antialiasing; the source's resize has none."


def _net(number: int, lr: float, description: str) -> Preset:
    return Preset(
        f"Net-{number}: {description}",
        "LeCun 1989, Generalization and Network Design Strategies, as told in The Elements of "
        "Statistical Learning, section 11.7",
        {
            **_EARLY,
            "architecture": f"net{number}",
            "pooling": "stride",
            "biases": "per-unit",
            "lr": lr,
            "mu": 0.2,
            "epochs": 30,
        },
        (*_EARLY_GAPS, "Padding, pixels and targets: we use a −1 background and ±1 targets."),
    )


PRESETS: dict[str, Preset] = {
    "lenet1989": Preset(
        "The 1989 zip-code net: strided convolutions, per-unit biases",
        "LeCun et al. 1989, Backpropagation Applied to Handwritten Zip Code Recognition",
        {**_EARLY, **_LENET1989, "lr": 1.5e-3, "mu": 0.2},
        (*_EARLY_GAPS, _H2_GAP, "Targets and alignment: we use ±1, and pad 2 on every side."),
    ),
    "lenet1": Preset(
        "LeNet-1: trainable subsampling, 16×16 digits in a 28×28 plane",
        "LeCun et al. 1990, Handwritten Digit Recognition with a Back-Propagation Network",
        {
            **_EARLY,
            "architecture": "lenet1",
            "lr": 1e-2,
            "mu": 1,
            "epochs": 30,
            "crop": True,
            "image_size": 16,
            "resample": "area",
        },
        (*_EARLY_GAPS, "Init, order and border: we use the 1989 net's."),
        ("On USPS, the printed digits that the paper adds are not public, so are left out.",),
    ),
    "lenet4": Preset(
        "LeNet-4, reconstructed: the paper's description cannot meet its own totals",
        _PAPER_1998,
        {**_LENET5, "architecture": "lenet4", "head": "squashed", "lr": 2e-4},
        (
            "Sizes, connection table and outputs: we use 32×32, 5×5 kernels, 60 kernels in C3 "
            "and squashed outputs with ±1 targets.",
            "Training: we use lenet5's recipe, with its init of ±1/√F and its first η of 0.0002.",
        ),
        ("Each hidden unit reads 4 or 5 of the 16 maps: a guess, fitted to the totals.",),
    ),
    "lenet5": Preset(
        "LeNet-5: Table I, trainable subsampling, RBF head, per-sample SDLM",
        _PAPER_1998,
        {**_LENET5, "lr": 2e-4},
        _LENET5_GAPS,
        (
            "Weights start in ±1/√F; the printed ±2.4/F collapses to chance at the printed rate.",
            "The loss is half the printed one, which equals doubling μ.",
            "The schedule starts from η = 0.0002, not 0.0005.",
        ),
    ),
    "lenet5-as-printed": Preset(
        "LeNet-5 with the printed init and rate, which collapse to chance",
        _PAPER_1998,
        {**_LENET5, "init": "paper", "subsample_init": 0.6, "loss_scale": 2, "lr": 5e-4},
        _LENET5_GAPS,
    ),
    "lenet5-modern": Preset(
        "LeNet-5 as usually taught: ReLU, max pooling, dense C3, cross-entropy, Adam",
        "Common practice; no single source",
        _MODERN,
    ),
    "net1": _net(1, 5e-4, "no hidden layer"),
    "net2": _net(2, 1.5e-3, "12 hidden units"),
    "net3": _net(3, 5e-3, "local connections"),
    "net4": _net(4, 5e-3, "one layer of shared weights"),
    "net5": _net(5, 5e-3, "two layers of shared weights"),
    "tutorial-1989": Preset(
        "A tutorial's 1989 net: dense H2, shared biases, zero padding, plain SGD",
        "A PyTorch tutorial on the 1989 paper",
        {
            "architecture": "lenet1989",
            "pooling": "stride",
            "connections": "dense",
            "padding_value": 0,
            "head": "squashed",
            "targets": "one-hot",
            "loss_scale": 0.2,
            "init": "paper",
            "bias_init": "torch",
            "epochs": 40,
            "order": "stored",
            "background": -1,
        },
    ),
    "tutorial-tensorflow": Preset(
        "A tutorial's LeNet-5 with max pooling and no activations at all",
        "A TensorFlow tutorial on LeNet-5",
        {**_TUTORIAL, "init": "truncated-normal", "bias_init": "like-weights"},
        departures=(
            "C3's biases start with deviation 0.1 like the rest; the source uses 1.0.",
            "An epoch's last, short batch is used; the source carries it into the next epoch.",
        ),
    ),
    "tutorial-relu": Preset(
        "A tutorial's LeNet-5 with ReLU after the convolutions only",
        "A PyTorch tutorial on LeNet-5",
        {**_TUTORIAL, "activation": "relu", "dense_activation": "none"},
        (_BORROWED,),
    ),
    "tutorial-linear": Preset(
        "A tutorial's LeNet-5 whose only non-linearity is max pooling",
        "A PyTorch tutorial on LeNet",
        _TUTORIAL,
        (_BORROWED, "How digits become 32×32: we pad them."),
    ),
    "karpathy-1989": Preset(
        "Karpathy's 1989 net: plain tanh and per-sample SGD",
        _KARPATHY,
        _KARPATHY_1989,
        departures=(_KARPATHY_RESIZE,),
    ),
    "karpathy-modern": Preset(
        "The same after his four steps: cross-entropy, AdamW, shifts, ReLU and dropout",
        _KARPATHY,
        {
            **_KARPATHY_1989,
            "activation": "relu",
            "head": "linear",
            "loss": "cross-entropy",
            "loss_scale": 1,
            "output_bias": 0,
            "optimizer": "adamw",
            "weight_decay": 0.01,
            "lr": 3e-4,
            "schedule": "linear",
            "final_lr_ratio": 1 / 3,
            "augment": "shift",
            "dropout": 0.25,
            "epochs": 80,
        },
        ("The weight decay: we use PyTorch's default for AdamW.",),
        (_KARPATHY_RESIZE, "Shifts bring in background; the source's wrap round."),
    ),
    "caffe": Preset(
        "Caffe's LeNet: 20 and 50 maps, 500 units with the only ReLU",
        "Caffe's MNIST example",
        {
            **_MODERN,
            "architecture": "caffe",
            "activation": "none",
            "dense_activation": "relu",
            "init": "lecun",
            "optimizer": "momentum",
            "lr": 0.01,
            "weight_decay": 5e-4,
            "schedule": "inverse",
            "batch_size": 64,
            "epochs": 11,
            "order": "stored",
            "ink": 255 / 256,
        },
        departures=(
            "Biases learn at the weights' rate; the source doubles it.",
            "11 epochs of MNIST are 10,318 updates; the source stops at 10,000.",
        ),
    ),
    "simard": Preset(
        "Simard's strided net, trained on elastic distortions",
        "Simard, Steinkraus and Platt 2003, Best Practices for Convolutional Neural Networks "
        "Applied to Visual Document Analysis",
        {
            "architecture": "simard",
            "pooling": "stride",
            "head": "linear",
            "loss": "cross-entropy",
            "init": "truncated-normal",
            "init_sd": 0.05,
            "lr": 0.005,
            "schedule": "step",
            "epochs": 60,
            "augment": "elastic",
        },
        ("The activation and pixel range: we use scaled tanh and [0, 1].",),
        (
            "60 epochs, with the rate times 0.3 every 20; the source drops it every 100.",
            "The initial weights' normal is cut at two deviations.",
        ),
    ),
}


def preset_named(name: str, registry: Registry = NO_PLUGINS) -> Preset:
    """The preset of that name, in any letter case. Raises `SettingError` on "base"."""
    presets = PRESETS | registry.presets
    preset = presets.get(str(name)) or presets.get(str(name).strip().lower())
    if preset is None:
        raise SettingError(unknown("preset", name, presets), "base")
    return preset


def make_recipe(preset: str, registry: Registry = NO_PLUGINS, /, **settings: Any) -> Recipe:
    """A preset's recipe with `settings` changed. Raises `SettingError`."""
    entry = preset_named(preset, registry)
    recipe = default_recipe(registry).with_settings(entry.settings).following(entry.module)
    return recipe.with_settings(settings)
