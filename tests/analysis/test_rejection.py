import numpy as np
import pytest

from lenet_bench.analysis.rejection import rejection_curve, rejection_for_error


def test_the_curve_is_what_trying_every_threshold_gives():
    rng = np.random.default_rng(0)
    scores = rng.integers(0, 12, (200, 4)).astype(np.float32)  # many equal gaps
    labels = rng.integers(0, 4, 200)
    gaps = np.array([max(row) - sorted(row)[-2] for row in scores])
    wrong = scores.argmax(axis=1) != labels

    refused, errors = rejection_curve(scores, labels)

    assert refused == pytest.approx([100 * np.mean(gaps < t) for t in sorted(set(gaps))])
    assert errors == pytest.approx([100 * np.mean(wrong[gaps >= t]) for t in sorted(set(gaps))])


def test_examples_with_no_answer_are_refused_first():
    scores = np.array([[np.nan, 0], [1, 0.9], [1, 0.5], [1, 0]])
    labels = np.array([0, 1, 0, 0])

    assert rejection_for_error(scores, labels, 50) == 0
    assert rejection_for_error(scores, labels, 34) == 25
    assert rejection_for_error(scores, labels, 0) == 50


def test_a_classifier_that_is_always_wrong_must_refuse_everything():
    assert rejection_for_error(np.array([[1.0, 0], [2, 0]]), np.array([1, 1]), 1) == 100
