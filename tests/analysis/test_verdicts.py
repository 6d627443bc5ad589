import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from statsmodels.stats.multitest import multipletests

from lenet_bench.analysis.intervals import estimate
from lenet_bench.analysis.verdicts import holm, verdict

EXAMPLES = 300


def simulated(rng, seeds, *, taste, luck, handicap=0.0):
    """The verdict and p-value over seeds alone, for two recipes on a newly drawn test set.

    Examples differ in hardness. Each recipe has its own `taste` in examples, and each run its own
    `luck`. With no `handicap`, the recipes are equally good over all possible test sets.
    """
    odds = rng.normal(-3, 2, EXAMPLES) + rng.normal(0, taste, (2, 1, EXAMPLES))
    odds = odds + rng.normal(0, luck, (2, seeds, 1)) + np.reshape([handicap, 0], (2, 1, 1))
    first, second = 100.0 * (rng.random(odds.shape) < expit(odds))
    by_seed = (first - second).mean(axis=1)
    result = estimate(by_seed, [first - second], step=100)
    return verdict(result, result.p, 0.1), estimate(by_seed).p


@pytest.mark.parametrize(("seeds", "taste", "luck"), [(3, 0, 0), (10, 1, 0), (5, 1, 0.3)])
def test_equally_good_recipes_get_a_winner_at_most_about_once_in_twenty(seeds, taste, luck):
    rng = np.random.default_rng(seeds)
    studies = 1000

    verdicts = [simulated(rng, seeds, taste=taste, luck=luck)[0] for _ in range(studies)]

    winners = verdicts.count("better") + verdicts.count("worse")
    assert winners <= stats.binom.ppf(0.99, studies, 0.05)


@pytest.mark.parametrize(
    ("seeds", "spoilt", "mended"), [(2, 1, 0), (3, 4, 0), (5, 8, 0), (2, 6, 2)]
)
def test_the_wide_interval_covers_the_truth_with_few_disagreements(seeds, spoilt, mended):
    rng = np.random.default_rng(seeds)
    shares = np.array([spoilt, mended, EXAMPLES - spoilt - mended]) / EXAMPLES
    covered = 0

    for row in rng.choice([100.0, -100.0, 0.0], (600, EXAMPLES), p=shares):
        result = estimate([row.mean()] * seeds, [np.tile(row, (seeds, 1))], step=100)
        low, high = result.wide_interval()
        covered += low <= 100 * (shares[0] - shares[1]) <= high

    assert covered >= 0.94 * 600


def test_seeds_alone_would_name_false_winners_far_more_often():
    rng = np.random.default_rng(0)

    p = [simulated(rng, 30, taste=1, luck=0)[1] for _ in range(200)]

    assert np.mean(np.less(p, 0.05)) > 0.3


@pytest.mark.parametrize(("seeds", "handicap"), [(3, 2.5), (10, 0.8), (30, 0.6)])
def test_a_planted_effect_is_found_and_in_the_right_direction(seeds, handicap):
    rng = np.random.default_rng(seeds)

    found = [simulated(rng, seeds, taste=0.5, luck=0.1, handicap=handicap)[0] for _ in range(100)]

    assert found.count("worse") >= 90
    assert "better" not in found


def test_holms_correction_is_statsmodels():
    p = np.append(np.random.default_rng(0).random(20) ** 3, [0.01, 0.01, 1])

    assert holm(p) == pytest.approx(multipletests(p, method="holm")[1])


def test_a_row_with_no_test_costs_the_others_nothing():
    assert holm([0.01, np.nan, 0.04]) == pytest.approx([0.02, np.nan, 0.04], nan_ok=True)


@pytest.mark.parametrize(
    ("differences", "expected"),
    [
        ([-1.0, -1.1, -0.9], "better"),
        ([1.0, 1.1, 0.9], "worse"),
        ([0.050, 0.051, 0.049], "worse"),  # inside the margin too, but this applies first
        ([0.05, 0.0, -0.05], "equivalent"),  # ±0.084 at 90%, though ±0.124 at 95%
        ([0.07, 0.0, -0.07], "inconclusive"),
        ([0.0, 0.0, 0.0], "equivalent"),
        ([np.inf] * 6, "worse"),
        ([np.inf, 0.1, -0.1], "inconclusive"),
        ([5.0], None),
    ],
)
def test_the_first_verdict_that_applies_is_given(differences, expected):
    result = estimate(differences)

    assert verdict(result, result.p, margin=0.1) == expected
