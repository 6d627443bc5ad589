"""Figures 5 and 6 of the 1998 paper."""

from dataclasses import replace

from lenet_bench.papers.claims import Claim, PaperTable, share
from lenet_bench.papers.tables.lecun1998 import LENET_5, MNIST, UNCERTAINTY
from lenet_bench.recipes.presets import PRESETS

_FIGURE_5 = (2.65, 2.25, 1.5, 1.45, 1.45, 1.1, 1.05, 1.05, 1.0, 0.95)
_FIGURE_6 = {15_000: (1.68, 0.05), 30_000: (1.14, 0.31), 60_000: (0.94, 0.35)}
_SEEDS = 10
"""The first passes and the smallest set vary most."""

LECUN_1998_CURVES = PaperTable(
    "lecun1998-curves",
    "Figures 5 and 6: LeNet-5's error by pass and by training size",
    PRESETS["lenet5"].source,
    "mnist",
    MNIST,
    (
        *(
            replace(
                LENET_5,
                id=f"pass-{epoch}",
                label=f"After pass {epoch}",
                claims=(Claim("test_error", error, "Figure 5", UNCERTAINTY, epoch),),
                seeds=_SEEDS,
            )
            for epoch, error in enumerate(_FIGURE_5, 1)
        ),
        *(
            replace(
                LENET_5,
                id=f"size-{size}",
                label=f"{size:,} training images",
                claims=(
                    Claim("test_error", test, "Figure 6", UNCERTAINTY),
                    share("running_error", train, "Figure 6", size),
                ),
                seconds=LENET_5.seconds * size / MNIST[0],
                settings={**LENET_5.settings, "train_size": size if size < MNIST[0] else None},
                seeds=_SEEDS,
                notes=(
                    "The subsets: we use nested, stratified ones, and 20 passes over each.",
                    *LENET_5.notes,
                ),
            )
            for size, (test, train) in _FIGURE_6.items()
        ),
    ),
    notes=("The paper's figures are read from its plots.",),
)
