import numpy as np
import pytest
from scipy import stats

from lenet_bench.analysis.intervals import estimate
from lenet_bench.analysis.stopping import open_comparisons, settled
from lenet_bench.analysis.verdicts import seeds_needed, supported_margin
from tests.analysis.made_up import by_label, first, planned, record, records_of
from tests.analysis.simulated import MARGIN, drawn, judged

STUDIES = 400
AT_MOST = stats.binom.ppf(0.99, STUDIES, 0.05)


def still_open(mistakes, **study):
    """`mistakes` gives each variant's count of them, as a function of the seed."""
    plan = planned(variants=by_label(mistakes)[1], **study)

    def make(variant, run):
        count = mistakes[variant.label](run.seed)
        return None if count is None else first(count)

    return open_comparisons(plan, records_of(plan, make))


def spread(mean, error, n=10):
    values = np.linspace(-1, 1, n)
    return estimate(mean + values * error / stats.sem(values))


def test_with_no_effect_the_rule_names_a_winner_at_most_once_in_twenty():
    rng = np.random.default_rng(0)

    studies = [judged(drawn(rng, [0, 0, 0], 0.015, examples=40)) for _ in range(STUDIES)]

    assert sum(bool({"better", "worse"} & set(found)) for _, found in studies) <= AT_MOST
    assert sum(found == ["equivalent"] * 3 for _, found in studies) > 0.85 * STUDIES
    assert len({family[0].n for family, _ in studies}) > 2


def test_an_effect_of_exactly_the_margin_is_called_equivalent_at_most_once_in_twenty():
    rng = np.random.default_rng(1)

    found = [judged(drawn(rng, [MARGIN], 0.025, examples=40))[1][0] for _ in range(STUDIES)]

    assert 0 < found.count("equivalent") <= AT_MOST
    assert found.count("worse") > 0.8 * STUDIES


@pytest.mark.parametrize(
    ("mean", "error", "done"),
    [
        (0.47, 0.1, False),  # a winner at 0.05, but t at 0.001 is 4.78
        (0.48, 0.1, True),
        (0.05, 0.025, False),
        (0.05, 0.024, True),  # below 0.1 / 4.1
    ],
)
def test_a_comparison_closes_when_it_is_clear_or_precise(mean, error, done):
    assert settled([spread(mean, error)], MARGIN) == [done]


def test_a_comparison_closes_when_its_widest_interval_lies_within_the_margin():
    assert settled([spread(0, 0.03, 160), spread(0.01, 0.03, 160)], MARGIN) == [True, False]


def test_only_the_comparisons_that_more_seeds_could_help_stay_open():
    mistakes = {
        "base": lambda _: 50,
        "clear": lambda seed: 150 + seed,
        "noisy": lambda seed: 30 + 5 * seed,
        "limited by the images": lambda seed: 53 + (seed == 0),
    }

    assert still_open(mistakes) == ["noisy"]


def test_a_comparison_that_the_images_cannot_decide_is_given_up_and_few_verdicts_are_lost():
    rng = np.random.default_rng(3)
    nulls = [drawn(rng, [0], 0.15, 0.7, examples=40) for _ in range(200)]
    ours, patient = ([judged(t, patient=x) for t in nulls] for x in (False, True))
    assert np.median([family[0].n for family, _ in ours]) <= 20
    assert np.median([family[0].n for family, _ in patient]) == 160
    assert sum(found != ["inconclusive"] for _, found in ours) <= stats.binom.ppf(0.99, 200, 0.05)

    effects = [table + 0.45 for table in nulls]
    ours, patient = (sum(judged(t, patient=x)[1] == ["worse"] for t in effects) for x in (0, 1))
    assert ours > 0.9 * patient > 100


def test_a_round_that_lacks_a_run_is_not_over():
    assert still_open({"base": lambda _: 50, "a": lambda seed: 150 if seed else None}) == ["a"]


def test_crashes_one_recipe_and_an_unreachable_target_call_for_no_more_seeds():
    def left(make, **study):
        plan = planned(**{"grid": {"pooling": ["max", "average"]}} | study)
        return open_comparisons(plan, records_of(plan, make))

    assert not left(lambda _, run: record(run, first(0), status="failed"))
    assert not left(lambda *_: 3, grid={"targets": ["plus-minus", "one-hot"]})
    assert not left(lambda *_: 5, metric="samples_to_target", target=1)


def test_the_seeds_said_to_be_needed_settle_most_comparisons():
    rng = np.random.default_rng(2)
    outcomes = []
    while len(outcomes) < 60:
        tables = drawn(rng, [rng.uniform(-0.15, 0.15)], 0.015, 0.2, examples=40)
        (result,), (found,) = judged(tables, [10])
        if found == "inconclusive" and (seeds := seeds_needed(result, 0.05, MARGIN)) <= 160:
            outcomes.append(judged(tables, [seeds])[1][0])

    assert outcomes.count("inconclusive") <= len(outcomes) / 3


def test_where_the_images_are_the_limit_no_seeds_would_do_but_a_wider_margin_would():
    row = np.repeat([100.0, -100.0, 0.0], [20, 20, 960])
    result = estimate(np.zeros(10), [np.tile(row, (10, 1))])

    assert np.isnan(seeds_needed(result, 0.05, MARGIN))
    assert supported_margin(result, 0.05) == pytest.approx((1.96 + 1.645) * stats.sem(row), 0.01)
