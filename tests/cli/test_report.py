import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from lenet_bench import load_study
from lenet_bench.results.store import Store
from tests.cli.workspaces import SEEDS, assert_same_tables, files, stored, table
from tests.commands import invoke

pytestmark = pytest.mark.usefixtures("no_figures")

FORMAT_1 = Path(__file__).parent / "format_1"
"""A workspace as release 1.0 wrote it. Never make it again: every later release must open it."""


def test_a_report_comes_back_from_the_records_alone(unbroken, fresh):
    shutil.copytree(unbroken.folder / "runs", fresh / "runs")
    result = invoke("report", "small.yaml", "--no-tracking", cwd=fresh)
    assert_same_tables(fresh, unbroken.folder)
    assert result.stdout.partition("Next")[0] == unbroken.stdout.partition("Next")[0]


def test_a_half_finished_study_is_reported_and_nothing_is_trained(finished):
    before = stored(finished)
    invoke("report", "small.yaml", "--seeds", 2 * SEEDS, "--no-tracking", cwd=finished)
    assert list(table(finished, "summary").n) == [SEEDS, SEEDS]
    assert stored(finished) == before


def test_with_no_records_it_says_what_to_run_and_leaves_the_old_report(finished):
    before = files(finished)
    flags = ("--set", "epochs=2", "--name", "small")
    result = invoke("report", "small.yaml", *flags, cwd=finished, status=2)
    assert "lenet-bench run small.yaml --set epochs=2 --name small" in result.stderr
    assert files(finished) == before


def test_a_report_comes_back_by_its_name_with_no_study_file(unbroken, finished):
    (finished / "small.yaml").unlink()
    result = load_study("small", finished)
    assert list(result.runs.run_id) == list(table(finished).run_id.astype(str))
    assert result.comparisons.verdict[0] in result._repr_html_()
    assert len(result.predictions()) == 2 * SEEDS * 1000
    (finished / "reports/small/runs.csv").unlink()
    invoke("report", "small", "--no-tracking", cwd=finished)
    assert_same_tables(finished, unbroken.folder)
    assert 'did you mean "small"' in invoke("report", "smal", cwd=finished, status=2).stderr


def test_a_script_gets_the_tables_as_json_and_a_verdict_as_the_exit_status(finished):
    expected = table(finished, "comparisons").iloc[0]
    command = ("report", "small.yaml", "--no-tracking", "--json", "--fail-on")
    printed = json.loads(invoke(*command, "identical", cwd=finished).stdout)
    assert printed["comparisons"][0]["difference"] == pytest.approx(expected.difference)
    assert (printed["runs"][0]["validation_error"], len(printed["runs"])) == (None, 2 * SEEDS)
    failed = invoke(*command, f"identical,{expected.verdict}", cwd=finished, status=3)
    assert json.loads(failed.stdout) == printed
    assert 'did you mean "worse"' in invoke(*command, "wrose", cwd=finished, status=2).stderr


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "old")


def test_every_record_of_format_1_opens(old):
    store = Store(old)
    records = [store.find(run_id) for run_id in stored(old)]
    assert {(record.kind, record.status) for record in records} == {
        ("network", "finished"),
        ("network", "diverged"),
        ("trial", "finished"),
    }
    for record in records:
        part = "validation" if record.kind == "trial" else "test"
        arrays = record.arrays()
        wrong = arrays[f"{part}_predictions"] != arrays[f"{part}_labels"]
        assert record.metrics[f"{part}_error"] == pytest.approx(100 * wrong.mean())


def test_the_studies_of_format_1_still_find_their_runs(old):
    for study, runs in (("shapes", 4), ("tuned", 1)):
        flags = "--no-tune", "--set", "group_by=none"  # its shapes differ only by noise
        result = invoke("run", f"{study}.yaml", *flags, "--dry-run", cwd=old)
        assert f"{runs} cached, 0 to train" in result.stdout
    invoke("report", "shapes.yaml", "--no-tracking", cwd=old)
    written = {run_id: json.loads(text) for run_id, text in stored(old).items()}
    for row in table(old, study="shapes").itertuples():
        assert row.test_error == pytest.approx(written[row.run_id]["metrics"]["test_error"])


def test_a_network_of_format_1_still_gives_its_recorded_scores(old):
    import torch

    from lenet_bench import load_model

    records = map(Store(old).find, stored(old))
    record = next(r for r in records if (r.kind, r.status) == ("network", "finished"))
    images = torch.from_numpy(np.load(old / "shapes.npz")["x_test"])[:, None] / 255
    scores = load_model(record.id, out=old)(images).detach().numpy()
    np.testing.assert_allclose(scores, record.arrays()["test_scores"], atol=1e-4)
