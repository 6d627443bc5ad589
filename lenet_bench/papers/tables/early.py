"""The tables of 1989 and 1990."""

from lenet_bench.papers.claims import Claim, PaperTable, Row, amount, share
from lenet_bench.recipes.presets import PRESETS

_TRAIN, _TEST = _USPS = (7291, 2007)
_RESULTS = "results section"
_BOTH_FORMS = "Whether the MSE has a factor of one half: we report both forms."

LECUN_1989 = PaperTable(
    "lecun1989",
    "The zip-code net and a fully connected one, on the original USPS digits",
    PRESETS["lenet1989"].source,
    "usps",
    _USPS,
    (
        Row(
            "lenet1989",
            "The 1989 net",
            (
                share("test_error", 5.0, _RESULTS, _TEST),
                share("train_error", 0.14, _RESULTS, _TRAIN),
                share("rejected_for_1", 12.1, _RESULTS, _TEST),
                amount("test_mse", 1.8e-2, _RESULTS),
                amount("test_half_mse", 1.8e-2, _RESULTS),
                amount("train_mse", 2.5e-3, _RESULTS),
                amount("train_half_mse", 2.5e-3, _RESULTS),
            ),
            seconds=1.5,
            preset="lenet1989",
            seeds=10,
            notes=(_BOTH_FORMS,),
        ),
        Row(
            "mlp-40",
            "256-40-10, fully connected",
            (
                share("test_error", 8.1, _RESULTS, _TEST),
                share("train_error", 1.6, _RESULTS, _TRAIN),
                share("rejected_for_1", 19.4, _RESULTS, _TEST),
            ),
            seconds=0.3,
            settings={**PRESETS["lenet1989"].settings, "architecture": "mlp", "hidden": (40,)},
            seeds=10,
            notes=("Its training: we use the recipe of lenet1989, unchanged.",),
        ),
    ),
    pictured="lenet1989",
)

_PRINTED = "The paper's figure includes printed digits."

LECUN_1990 = PaperTable(
    "lecun1990",
    "LeNet-1 on the handwritten USPS digits, with rejection by three thresholds",
    PRESETS["lenet1"].source,
    "usps",
    _USPS,
    (
        Row(
            "lenet1",
            "LeNet-1",
            (
                share("test_error", 4.6, "derived: 3.4% of 2,707, none of them printed", _TEST),
                share("rejected_for_1_by_three", 9.0, f"{_RESULTS}, handwritten part", _TEST),
                Claim("train_error", 1.1, _RESULTS, incomparable=_PRINTED),
                Claim("test_mse", 0.024, _RESULTS, incomparable=_PRINTED),
                Claim("test_half_mse", 0.024, _RESULTS, incomparable=_PRINTED),
            ),
            seconds=2.5,
            preset="lenet1",
            seeds=10,
            notes=(_BOTH_FORMS,),
        ),
    ),
    pictured="lenet1",
)

_ESL = "The Elements of Statistical Learning, table 11.1"

NET_1_TO_5 = PaperTable(
    "net1-5",
    "Net-1 to Net-5 on a stand-in for their lost data; the claim is their ranking",
    PRESETS["net1"].source,
    "shifted-digits",
    (320, 160),
    tuple(
        Row(
            f"net{number}",
            f"Net-{number}",
            (Claim("test_error", error, _ESL, incomparable="The data is a stand-in."),),
            seconds=0.2,
            preset=f"net{number}",
            seeds=10,
        )
        for number, error in enumerate((20.0, 13.0, 11.5, 6.0, 1.6), 1)
    ),
    notes=(
        "The source's 480 images, horizontal shifts of hand-drawn digits, are lost. We make ours "
        "alike, from 120 binarised MNIST digits at four offsets each. Those are by many writers, "
        "and the source's by one.",
        "As in the source, shifts of one drawing fall in both the training and the test set.",
        "The source gives the best test score along training; we give the last.",
    ),
    ranking=_ESL,
    pictured="net5",
)
