"""Figures 9 to 12 of the 1998 paper. `studies/tuning/` chose what it leaves open."""

from dataclasses import replace
from typing import Any

from lenet_bench.papers.claims import UNPUBLISHED, Claim, PaperTable, Row, amount, share
from lenet_bench.recipes.presets import PRESETS

MNIST = (60_000, 10_000)
STEP_SIZES = (7e-5, 0.016)
"""The smallest and largest step in LeNet-5's first pass, from Appendix C."""
UNCERTAINTY = 0.1
"""The paper's own, for the errors of Figure 9."""


def _figures(
    error: float, rejected: float | None = None, costs: tuple[float, float] | None = None
) -> tuple[Claim, ...]:
    """One row of Figures 9, 10, and 11 and 12."""
    claims = [Claim("test_error", error, "Figure 9", UNCERTAINTY)]
    if rejected:
        claims.append(share("rejected_for_0.5", rejected, "Figure 10", MNIST[1]))
    return (*claims, *(_costs(*costs) if costs else ()))


def _costs(
    multiply_adds: float, memory: float, unlike: tuple[str, str] = ("", "")
) -> tuple[Claim, ...]:
    """`unlike` says for each why our count does not compare, if so."""
    claims = (
        amount("multiply_adds", multiply_adds, "Figure 11", incomparable=unlike[0]),
        amount("memory", memory, "Figure 12", incomparable=unlike[1]),
    )
    # The figures are rounded to whole thousands.
    return tuple(replace(claim, tolerance=max(claim.tolerance or 0, 0.5)) for claim in claims)


def _method(name: str, *notes: str, **constants: Any) -> dict[str, Any]:
    """The fields of a row for a method that draws nothing at random."""
    return {"method": {"name": name, **constants}, "seeds": None, "notes": notes}


def _deslanted(row: Row, claims: tuple[Claim, ...], seconds: float) -> Row:
    note = "The deslanting formula: we shear by cov(x, y) / var(y) and crop to 20×20."
    return replace(
        row,
        id=f"{row.id}-deslanted",
        label=f"{row.label}, deslanted",
        claims=claims,
        seconds=seconds,
        rereads=row.rereads and f"{row.rereads}-deslanted",
        settings={**row.settings, "deslant": True, "crop": True},
        notes=(*row.notes, note),
    )


def _distorted(row: Row, claims: tuple[Claim, ...]) -> Row:
    notes = (
        "The distortions' sizes: we use those chosen for LeNet-5 on validation data.",
        "Every pattern is distorted afresh; the paper draws from 60,000 originals and 540,000 "
        "stored distortions.",
    )
    return replace(
        row,
        id=f"{row.id}-distorted",
        label=f"{row.label}, distortions",
        claims=claims,
        seconds=row.seconds * 1.2,
        rereads=row.rereads and f"{row.rereads}-distorted",
        settings={**row.settings, "augment": "affine", "distortion": 0.5},
        notes=(*row.notes, *notes),
    )


_LECUN_INIT = "Weights start with deviation 1/√F, which beat the printed ±2.4/F on validation data."
_FULLY_CONNECTED = {
    "optimizer": "sdlm",
    "init": "lecun",
    "lr": 2.5e-4,
    "schedule": "lenet5",
    "order": "shuffled-once",
    "epochs": 20,
}


def _mlp(hidden: tuple[int, ...], claims: tuple[Claim, ...], seconds: float) -> Row:
    sizes = "-".join(map(str, hidden))
    return Row(
        f"mlp-{sizes}",
        f"MLP {sizes}-10",
        claims,
        seconds,
        settings={**_FULLY_CONNECTED, "hidden": hidden},
        notes=(
            "The passes, given as 10 to 20, and the first η: we use 20 and 0.00025, chosen on "
            "validation data, with LeNet-5's schedule.",
            "Inputs and outputs: we use pixels in [0, 1], squashed outputs and ±1 targets.",
            _LECUN_INIT,
        ),
    )


_TUNED = "chosen on validation data"
_FIT = f"The fit: we use ridge regression on ±1 targets, with its constants {_TUNED}."
_SIXTEEN = "How the 16×16 digits were made: we area-resample the central 20×20."

_LINEAR = Row("linear", "Linear", _figures(12.0), 2, **_method("linear", _FIT, ridge=1000))
_SQUASHED = Row(
    "linear-squashed",
    "Linear, squashed units",
    _figures(12.0),
    5,
    settings={**_FULLY_CONNECTED, "hidden": ()},
    notes=(
        "The paper gives one figure for a direct solve and for sigmoid units trained by gradient "
        "descent, and calls them alike. This is the second, with the MLPs' recipe.",
    ),
    rereads="linear",
)
_KNN = Row(
    "knn",
    "K-NN, Euclidean",
    _figures(5.0),
    20,
    **_method("knn", "Ties, and k on regular data: we use k = 3, then the nearest neighbour.", k=3),
)

_SVM_GUESS = (
    "Scaling and the scheme: we use inputs of unit length and one class against the rest, with "
    f"C and the kernel's offset {_TUNED}."
)
_KERNELS = {
    degree: {"degree": degree, "offset": offset} for degree, offset in ((4, 0), (5, 0), (9, 1))
}


def _svm(name: str, degree: int, claims: tuple[Claim, ...]) -> Row:
    method = _method("svm", _SVM_GUESS, c=10, **_KERNELS[degree])
    return Row(name, f"SVM, degree {degree}", claims, 120, **method)


def _reduced(parent: Row, vectors: int, claims: tuple[Claim, ...]) -> Row:
    """`vectors` is as many as the paper's 650,000 multiply-adds allow."""
    note = f"All classes share {vectors:,} vectors, fitted together; the source has a set for each."
    method = _method("reduced-svm", note, vectors=vectors, steps=150, rate=0.01, **_KERNELS[5])
    name, label = parent.id.replace("-5", "-reduced"), f"Reduced-set {parent.label}"
    return Row(name, label, claims, 90, parent=parent, **method)


_SVM_4 = _svm("svm", 4, _figures(1.1, 1.8, (14_000, 14_000)))
_SVM_5 = _svm("svm-5", 5, UNPUBLISHED)
_SVM_5_DESLANTED = _deslanted(_SVM_5, UNPUBLISHED, 50)
_SVM_9 = _svm("svm-9", 9, UNPUBLISHED)

_MLP_300 = _mlp((300,), _figures(4.7), 12)
_MLP_300_DESLANTED = _deslanted(_MLP_300, _figures(1.6, 3.2, (123, 123)), 10)
_MLP_1000 = _mlp((1000,), _figures(4.5, costs=(795, 795)), 40)
_MLP_300_100 = _mlp((300, 100), _figures(3.05, costs=(267, 267)), 16)
_MLP_500_150 = _mlp((500, 150), _figures(2.95, costs=(469, 469)), 30)

LENET_1 = Row(
    "lenet1",
    "LeNet-1, 16×16",
    _figures(1.7, 3.7, (100, 3)),
    20,
    preset="lenet1",
    seeds=5,
    notes=(_SIXTEEN,),
)
_FITTED = "Costs: our wiring was fitted to the paper's figures."
_CONNECTIONS = (
    "Multiply-adds: we count connections. The paper's 401,000 exceed the 340,908 connections that "
    "it gives this same net, so it counts more than those."
)
_HIDDEN_STATES = (
    "Multiply-adds: we count a search of 120 hidden states, a number that is our guess.",
    "Memory: we count each training image's hidden states. The paper's figure is that of its "
    "K-NN, which stores 400 pixels.",
)
_TANGENTS = "Memory: we count seven tangents stored with each image, as well as the image."
_LENET_4 = Row(
    "lenet4",
    "LeNet-4",
    _figures(1.1, 1.8) + _costs(260, 17, (_FITTED, _FITTED)),
    45,
    preset="lenet4",
    seeds=10,
)
_LENET_4_DISTORTED = replace(_distorted(_LENET_4, UNPUBLISHED), seeds=5)
LENET_5 = Row(
    "lenet5",
    "LeNet-5",
    _figures(0.95) + _costs(401, 60, (_CONNECTIONS, "")),
    28,
    preset="lenet5",
    settings={"loss": "map", "map_j": 10},
    seeds=5,
    notes=(
        "Which loss gave the results: we use equation 9 with j = 10, which beats equation 8 on "
        "validation data. It was tried after equation 8 had missed the test figure. The lenet5 "
        "preset keeps equation 8, and is the row lenet5-mse.",
    ),
    overrules=("Which loss",),
)
_LENET_5_MSE = Row(
    "lenet5-mse",
    "LeNet-5, equation 8",
    _figures(0.95),
    28,
    preset="lenet5",
    seeds=5,
    rereads="lenet5",
)

_ROWS = (
    _LINEAR,
    _SQUASHED,
    _deslanted(_LINEAR, _figures(8.4, costs=(4, 4)), 2),
    _deslanted(_SQUASHED, _figures(8.4), 3),
    Row(
        "pairwise",
        "Pairwise linear",
        _figures(7.6, costs=(36, 35)),
        6,
        **_method("pairwise", _FIT, "Each unit is squashed before the sums.", ridge=100, gain=10),
    ),
    _KNN,
    _deslanted(_KNN, _figures(2.4, 8.1, (24_000, 24_000)), 12),
    Row(
        "pca-quadratic",
        "40 PCA + quadratic",
        _figures(3.3, costs=(39, 40)),
        3,
        **_method("pca-quadratic", _FIT, components=40, lowest_degree=2, ridge=10),
    ),
    Row(
        "pca-quadratic-full",
        "40 PCA + quadratic, with linear terms",
        UNPUBLISHED,
        3,
        **_method(
            "pca-quadratic",
            "The paper's 821 inputs leave no room for the 40 linear terms; this row adds them.",
            _FIT,
            components=40,
            lowest_degree=1,
            ridge=10,
        ),
    ),
    Row(
        "rbf-network",
        "1000 RBF + linear",
        _figures(3.6, costs=(794, 794)),
        10,
        method={"name": "rbf-network", "per_class": 100, "width": 4, "ridge": 1e-4},
        notes=(_FIT, "Adaptive K-means: we use the mini-batch kind, and one width for all units."),
    ),
    Row(
        "tangent-distance",
        "Tangent distance, 16×16",
        _figures(1.1, 1.9) + _costs(20_000, 25_000, ("", _TANGENTS)),
        35,
        settings={"crop": True, "image_size": 16, "resample": "area"},
        **_method(
            "tangent",
            _SIXTEEN,
            f"k and the smoothing: {_TUNED}.",
            "One Euclidean pass picks 300 candidates; the paper's prefilter has several "
            "resolutions.",
            k=3,
            smoothing=0.5,
            candidates=300,
        ),
    ),
    _SVM_4,
    _deslanted(_SVM_4, UNPUBLISHED, 40),
    _SVM_5,
    _reduced(
        _SVM_5,
        820,
        _figures(1.0)
        + _costs(650, 650, ("Costs: our number of vectors was set from the paper's.",) * 2),
    ),
    _SVM_5_DESLANTED,
    _reduced(_SVM_5_DESLANTED, 1585, UNPUBLISHED),
    _SVM_9,
    Row(
        "svm-virtual",
        "Virtual SVM, degree 9",
        _figures(0.8, costs=(28_000, 28_000)),
        600,
        parent=_SVM_9,
        **_method(
            "virtual-svm",
            "The virtual vectors: we shift the support vectors of all classes by one pixel, in "
            "four directions.",
            c=10,
            **_KERNELS[9],
        ),
    ),
    _MLP_300,
    _distorted(_MLP_300, _figures(3.6)),
    _MLP_300_DESLANTED,
    replace(
        _MLP_300_DESLANTED,
        id="mlp-300-deslanted-small-mu",
        label="MLP 300-10, deslanted, smaller μ",
        claims=UNPUBLISHED,
        settings={**_MLP_300_DESLANTED.settings, "lr": 5e-5, "mu": 5e-4},
        notes=(
            *_MLP_300_DESLANTED.notes[1:],
            f"μ is 0.0005, not the paper's 0.02, and the first η is 0.00005: both {_TUNED}.",
        ),
    ),
    _MLP_1000,
    _distorted(_MLP_1000, _figures(3.8)),
    _MLP_300_100,
    _distorted(_MLP_300_100, _figures(2.5)),
    _MLP_500_150,
    _distorted(_MLP_500_150, _figures(2.45)),
    LENET_1,
    _LENET_4,
    Row(
        "lenet4-local",
        "LeNet-4 / local",
        _figures(1.1, 1.4) + _costs(20_000, 24_000, _HIDDEN_STATES),
        8,
        method={"name": "local-head", "k": 200, "ridge": 10},
        parent=_LENET_4,
        seeds=_LENET_4.seeds,
        notes=("The local fit: we use ridge regression on the 200 nearest hidden states.",),
    ),
    Row(
        "lenet4-knn",
        "LeNet-4 / K-NN",
        _figures(1.1, 1.6) + _costs(10_000, 24_000, _HIDDEN_STATES),
        8,
        method={"name": "knn-head", "k": 3},
        parent=_LENET_4,
        seeds=_LENET_4.seeds,
        notes=("The neighbourhood: we use k = 3, on the 120 hidden states.",),
    ),
    LENET_5,
    _distorted(LENET_5, _figures(0.8)),
    _LENET_5_MSE,
    _distorted(_LENET_5_MSE, _figures(0.8)),
    Row(
        "lenet5-as-printed",
        "LeNet-5 as printed",
        _figures(0.95),
        28,
        preset="lenet5-as-printed",
        rereads="lenet5",
    ),
    _LENET_4_DISTORTED,
    Row(
        "lenet4-boosted",
        "Boosted LeNet-4, distortions",
        _figures(0.7, 0.5) + _costs(460, 51, (_FITTED, _FITTED)),
        250,
        method={"name": "boosting", "stream_passes": 60, "overruled": 0.99},
        parent=_LENET_4_DISTORTED,
        seeds=_LENET_4_DISTORTED.seeds,
        notes=(
            "The sets of nets 2 and 3: each has up to 60,000 patterns, filtered from at most 60 "
            "distorted copies of the training set.",
            "When they are skipped: above the lead of net 1 that covers 99% of the distorted "
            "training patterns on which they overrule it.",
        ),
    ),
)

LECUN_1998 = PaperTable(
    "lecun1998",
    "Figures 9 to 12: LeNet-5 and all its rivals on MNIST, with rejection and costs",
    PRESETS["lenet5"].source,
    "mnist",
    MNIST,
    _ROWS,
    pictured="lenet5",
)
