from types import SimpleNamespace

import numpy as np
import pytest

from lenet_bench.analysis.claim_measures import measure, rejection_by_three_thresholds
from lenet_bench.analysis.rejection import rejection_for_error
from lenet_bench.papers.claims import Claim


def test_the_mse_per_output_undoes_the_loss_and_its_scale():
    # Ten outputs, each 0.1 from its target: half their summed squares is 0.05.
    record = SimpleNamespace(
        metrics={"test_loss": 3 * 0.05}, settings={"loss_scale": 3}, classes="0123456789"
    )
    assert measure(Claim("test_mse", 0, ""), record) == pytest.approx(0.01)
    assert measure(Claim("test_half_mse", 0, ""), record) == pytest.approx(0.005)


def test_a_claim_on_a_pass_reads_that_pass_and_has_no_value_after_the_run_stopped():
    record = SimpleNamespace(curves=[{"test_error": 3.0}, {"test_error": 2.0}])
    assert measure(Claim("test_error", 0, "", epoch=1), record) == 3
    assert np.isnan(measure(Claim("test_error", 0, "", epoch=3), record))


@pytest.mark.parametrize("mistake", [(-0.2, -2.2), (2.5, 0.5)], ids=["weak top", "strong second"])
def test_three_thresholds_refuse_mistakes_that_the_gap_alone_cannot_find(mistake):
    scores = np.array([(1.0, 0.0)] * 95 + [mistake] * 5)
    labels = np.array([0] * 95 + [1] * 5)
    assert rejection_for_error(scores, labels, 1) == 100
    assert rejection_by_three_thresholds(scores, labels, 1) == pytest.approx(5)
