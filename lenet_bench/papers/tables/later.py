"""What was built on the papers: tutorials, and modern references."""

from dataclasses import replace
from typing import Any

from lenet_bench.papers.claims import UNPUBLISHED, Claim, PaperTable, Row, amount, share
from lenet_bench.papers.tables.lecun1998 import LENET_1, LENET_5, MNIST, UNCERTAINTY
from lenet_bench.recipes.presets import PRESETS

TUTORIALS = PaperTable(
    "tutorials",
    "What popular tutorials build under the LeNet name, beside the real networks",
    "The tutorials that lenet-bench describe names, and LeCun et al. 1998",
    "mnist",
    MNIST,
    (
        Row(
            "tutorial-1989",
            "The 1989 tutorial",
            (
                share("test_error", 4.24, "the tutorial's log", MNIST[1]),
                amount("train_mse", 0.010078, "the tutorial's log"),
            ),
            seconds=15,
            preset="tutorial-1989",
        ),
        replace(LENET_5, claims=(Claim("test_error", 0.95, "1998, Figure 9", UNCERTAINTY),)),
        Row(
            "tutorial-tensorflow",
            "LeNet-5 with no activations (TensorFlow tutorial)",
            UNPUBLISHED,
            seconds=10,
            preset="tutorial-tensorflow",
            settings={"train_size": 55_000},
            notes=(
                "Our 55,000 training images are a stratified subset; the source's are the last.",
            ),
        ),
        Row(
            "tutorial-relu",
            "LeNet-5 with linear full layers (ReLU tutorial)",
            UNPUBLISHED,
            seconds=10,
            preset="tutorial-relu",
        ),
        Row(
            "tutorial-linear",
            "LeNet-5 with no activations (linear tutorial)",
            UNPUBLISHED,
            seconds=10,
            preset="tutorial-linear",
        ),
        replace(LENET_1, claims=(Claim("test_error", 1.7, "1998, Figure 9", UNCERTAINTY),)),
        replace(
            LENET_1,
            id="lenet1-max-pooling",
            label="LeNet-1 with max pooling",
            claims=UNPUBLISHED,
            settings={"pooling": "max"},
            seeds=3,
            notes=(
                *LENET_1.notes,
                "The linear tutorial describes this net and trains none: we use lenet1's recipe.",
            ),
        ),
    ),
    pictured="tutorial-1989",
)

_KARPATHY_TRAIN, _KARPATHY_TEST = 7291, 2007


def _rung(
    name: str, label: str, errors: tuple[float, float], seconds: float, preset: str, **settings: Any
) -> Row:
    test, train = errors
    where = "Karpathy 2022"
    return Row(
        f"karpathy-{name}",
        f"Karpathy: {label}",
        (
            share("test_error", test, where, _KARPATHY_TEST),
            share("train_error", train, where, _KARPATHY_TRAIN),
        ),
        seconds,
        preset=preset,
        settings={"train_size": _KARPATHY_TRAIN, **settings},
        seeds=10,
        notes=(
            "We draw our own 7,291 MNIST digits, and test on all 10,000, not on 2,007 of them.",
        ),
    )


def _simard(augment: str, error: float, seconds: float, seeds: int, *notes: str) -> Row:
    """The `simard` preset at the source's own pace, which takes five times as long."""
    return Row(
        f"simard-{augment}",
        f"Simard, {augment} distortions",
        (share("test_error", error, "Simard, Steinkraus and Platt 2003", MNIST[1]),),
        seconds,
        preset="simard",
        settings={"augment": augment, "step_epochs": 100, "epochs": 300},
        seeds=seeds,
        notes=(
            *notes,
            "The length of training: we run three of the source's stages of 100 epochs.",
        ),
        overrules=("60 epochs",),
    )


_CROSS_ENTROPY = {"head": "linear", "loss": "cross-entropy", "loss_scale": 1, "output_bias": 0}
_UNTIL_SHIFTS = {"activation": "tanh", "dropout": 0}
_AFFINE = "The affine distortions: we use those of the 1998 paper, as we guess them."

MODERN = PaperTable(
    "modern",
    "Karpathy's five rungs, Caffe's LeNet, and Simard's net with distortions",
    "; ".join(PRESETS[name].source for name in ("karpathy-1989", "caffe", "simard")),
    "mnist",
    MNIST,
    (
        _rung("1989", "the 1989 net", (4.09, 0.62), 2, "karpathy-1989"),
        _rung(
            "cross-entropy",
            "+ cross-entropy",
            (4.38, 0),
            2,
            "karpathy-1989",
            **_CROSS_ENTROPY,
            lr=0.01,
        ),
        _rung(
            "adamw",
            "+ AdamW",
            (3.59, 0),
            5,
            "karpathy-modern",
            **_UNTIL_SHIFTS,
            augment="none",
            epochs=46,
        ),
        _rung("shifts", "+ shifts", (2.19, 1.70), 6, "karpathy-modern", **_UNTIL_SHIFTS, epochs=60),
        _rung("modern", "+ ReLU and dropout", (1.59, 1.47), 9, "karpathy-modern"),
        Row(
            "caffe",
            "Caffe's LeNet",
            (share("test_error", 1.03, "the log in Caffe's tutorial", MNIST[1]),),
            seconds=110,
            preset="caffe",
        ),
        _simard("affine", 0.6, 950, 5, _AFFINE),
        _simard("elastic", 0.4, 1150, 3),
    ),
    pictured="simard-elastic",
)
