"""What release 1.1 stored gives the same tables and scores, and nothing is trained for them."""

import io
import runpy

import numpy as np
import pandas as pd
import pytest
import torch

from lenet_bench import InputError, load_model, load_study
from lenet_bench.results.store import Store
from tests.cli.workspaces import stored
from tests.commands import invoke
from tests.released.workspace import unpack

TABLES = ("runs", "curves", "summary", "comparisons", "effects", "totals", "probes", "trials")


@pytest.fixture
def old(tmp_path):
    return unpack(tmp_path / "old")


def tables_in(report):
    return {name: pd.read_csv(report / f"{name}.csv") for name in TABLES}


def assert_hold(tables, released):
    """A later release may add columns."""
    for name, table in released.items():
        pd.testing.assert_frame_equal(
            tables[name][table.columns], table, check_dtype=False, obj=name
        )


@pytest.mark.parametrize("study", ["searched", "module"])
def test_a_report_and_load_study_give_its_tables_again_without_its_files(old, study):
    released, records = tables_in(old / "reports" / study), stored(old)
    for file in [*old.glob("*.yaml"), *old.glob("*.py")]:
        file.unlink()
    result = load_study(study, old)
    texts = {name: io.StringIO(getattr(result, name).to_csv(index=False)) for name in TABLES}
    assert_hold({name: pd.read_csv(text) for name, text in texts.items()}, released)
    for _ in range(2):  # the second time from what the first has written
        invoke("report", study, "--no-tracking", cwd=old)
        assert_hold(tables_in(old / "reports" / study), released)
    assert stored(old) == records


@pytest.mark.parametrize("study", ["searched", "module"])
def test_its_networks_give_their_recorded_scores(old, study):
    pixels = np.load(old / "shapes.npz")["x_test"]
    for run_id in tables_in(old / "reports" / study)["runs"].run_id:
        model = load_model(run_id, old, plugins=[old / "ideas.py"])
        with torch.no_grad():
            scores = model(model.prepare(pixels))
        np.testing.assert_allclose(
            scores, Store(old).get(run_id).arrays()["test_scores"], atol=1e-4
        )


def test_modules_open_as_the_networks_that_it_read_them_as_until_they_are_edited(tmp_path):
    old = unpack(tmp_path, "modules")
    released = pd.read_csv(old / "reports/nets/runs.csv")
    for study in (old / "reports/nets/study.yaml", old / "nets.yaml"):
        assert list(load_study(study, old).runs.run_id) == list(released.run_id)
    model = load_model(released.run_id[0], old)
    x = torch.rand(2, *model.input_shape)
    pooled = runpy.run_path(old / "nets.py")["Pooled"]()
    pooled[2] = torch.nn.Tanh()
    torch.testing.assert_close(model.into(pooled)(x), model(x))
    (old / "nets.py").write_text((old / "nets.py").read_text().replace("3, 3,", "3, 5,"))
    with pytest.raises(InputError):
        load_study(old / "nets.yaml", old)
