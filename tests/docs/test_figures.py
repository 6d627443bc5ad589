"""The figures that the manual quotes are those of the published reports, which are current."""

import re
from pathlib import Path

import pandas as pd
import pytest
from ruamel.yaml import YAML

from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.papers.catalogue import TABLES
from lenet_bench.papers.claims import Claim
from lenet_bench.papers.schedule import Schedule
from lenet_bench.studies.planning import plan_study
from lenet_bench.studies.shipped import shipped_studies

ROOT = Path(__file__).parents[2]
PUBLISHED = ROOT / "reports" / "published"


def text_of(page):
    return (ROOT / page).read_text("utf-8").replace("−", "-")


def errors(table):
    claims = pd.read_csv(PUBLISHED / table / "claims.csv")
    return claims.query("metric == 'test_error'").set_index("claim")


def test_the_readmes_paper_rows_are_the_scorecards():
    pattern = r"`([\w-]+)` `([\w-]+)` \| (\S+) \| (\S+) \| (\d+) \| (\w+) \|"
    rows = re.findall(pattern, text_of("README.md"))
    assert len(rows) > 5
    for table, claim, paper, *ours in rows:
        row = errors(table).loc[claim]
        claim = Claim("test_error", row.paper, "", row.tolerance)
        verdict = claim.verdict(row.measured, row.ci_low, row.ci_high)
        assert (float(paper), *ours) == (row.paper, f"{row.measured:.2f}", str(row.n), verdict)


@pytest.mark.parametrize("table", TABLES)
def test_every_missed_test_error_is_discussed_with_its_figure(table):
    page = text_of("docs/reproducing.md")
    for claim, row in errors(table).query("verdict == 'worse'").iterrows():
        assert re.search(rf"^\| `{claim}` \|.* {row.measured:.2f} \|", page, re.M), claim


@pytest.mark.parametrize("study", sorted(shipped_studies().keys() - {"search"}))
def test_a_findings_line_has_every_effect_of_its_report(study):
    (line,) = (line for line in text_of("docs/findings.md").splitlines() if f"/{study}/" in line)
    table = "effects" if "Shapley" in line else "comparisons"
    for row in pd.read_csv(PUBLISHED / study / f"{table}.csv").itertuples():
        interval = f"({row.wide_low:+.2f} to {row.wide_high:+.2f})"
        assert f"{row.difference:+.2f} {interval}, **{row.verdict}**" in line


@pytest.mark.parametrize("study", shipped_studies())
def test_a_published_study_is_the_shipped_one(study, real_data):
    overrides = {"dataset": "mnist"} if study == "pooling" else {}
    plan = plan_study(study, overrides=overrides, data=DataOptions(real_data))
    assert YAML(typ="safe").load(PUBLISHED / study / "study.yaml") == plan.resolved


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_published_table_has_all_the_runs_of_todays_recipes(table, real_data):
    schedule = Schedule(table, load_dataset(table.dataset, DataOptions(real_data)))
    published = pd.read_csv(PUBLISHED / table.name / "runs.csv", dtype=str)
    assert set(published.run_id) == {run.id for _, run in schedule.work(table.rows)}
