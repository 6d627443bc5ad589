"""The figures that the manual quotes are those of the published reports, which are current."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.papers.catalogue import TABLES
from lenet_bench.papers.schedule import Schedule
from lenet_bench.results.run import Run
from lenet_bench.studies.planning import plan_study
from lenet_bench.studies.shipped import shipped_studies

ROOT = Path(__file__).parents[2]
PUBLISHED = ROOT / "reports" / "published"
FRESH = "lenet5-fresh-seeds"
STUDIES = sorted({path.parent.name for path in PUBLISHED.glob("*/study.yaml")} - {FRESH})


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
        assert (float(paper), *ours) == (row.paper, f"{row.measured:.2f}", str(row.n), row.verdict)


@pytest.mark.parametrize("table", TABLES)
def test_every_missed_test_error_is_discussed_with_its_figure(table):
    page = text_of("docs/reproducing.md")
    for claim, row in errors(table).query("verdict == 'worse'").iterrows():
        assert re.search(rf"^\| `{claim}` \|.* {row.measured:.2f} \|", page, re.M), claim


def test_the_training_error_that_explains_simards_miss_is_that_of_its_runs():
    runs = pd.read_csv(PUBLISHED / "modern" / "runs.csv").query("claim == 'simard-elastic'")
    assert f"underfits, with {runs.train_error.mean():.2f}% error" in text_of("docs/reproducing.md")


def test_the_fresh_seeds_repeat_the_claims_recipe_and_are_quoted(real_data):
    table = TABLES["lecun1998"]
    (row,) = (row for row in table.rows if row.id == "lenet5")
    runs = Schedule(table, load_dataset("mnist", DataOptions(real_data)), seeds=110).runs(row)
    assert row.seeds <= 100
    published = pd.read_csv(PUBLISHED / FRESH / "runs.csv", dtype=str)
    assert list(published.run_id) == [run.id for run in runs[100:]]
    (ours,) = pd.read_csv(PUBLISHED / FRESH / "summary.csv").itertuples()
    for page in ("README.md", "docs/reproducing.md"):
        assert f"{ours.mean:.2f} ({ours.ci_low:.2f} to {ours.ci_high:.2f})" in text_of(page)


def test_every_shipped_study_is_published():
    assert {re.sub("-(again|fashion)$", "", study) for study in STUDIES} == shipped_studies().keys()


@pytest.mark.parametrize("study", [study for study in STUDIES if study.endswith("-fashion")])
def test_a_repeat_on_clothes_changes_nothing_but_the_data(study):
    repeat = text_of(PUBLISHED / study / "study.yaml")
    first = text_of(PUBLISHED / study.removesuffix("-fashion") / "study.yaml")
    assert "fashion-mnist" in repeat
    assert repeat.replace("fashion-mnist", "mnist").replace("-fashion", "") == first


@pytest.mark.parametrize("study", [study for study in STUDIES if study != "search"])
def test_a_findings_line_has_every_effect_of_its_report(study):
    rows = re.findall(r"^\|.*", text_of("docs/findings.md"), re.M)
    (line,) = (row for row in rows if f"/{study}/" in row)
    table = "effects" if "on average" in line else "comparisons"
    for row in pd.read_csv(PUBLISHED / study / f"{table}.csv").itertuples():
        interval = f"({row.wide_low:+.2f} to {row.wide_high:+.2f})"
        effect = f"{row.difference:+.2f} {interval}, **{row.verdict}**"
        assert re.sub(r"[+-]0\.00\b", "0.00", effect) in line


def test_the_count_of_decided_effects_is_the_tables():
    section = text_of("docs/findings.md").split("\n## ")[1]
    verdicts = re.findall(r"\*\*(\w+)\*\*", "".join(re.findall(r"^\|.*", section, re.M)))
    decided = len(verdicts) - verdicts.count("inconclusive")
    assert f"Of the {len(verdicts)} effects, {decided} are decided." in section


def test_the_repeats_share_no_seed_and_their_agreement_is_counted():
    again = [study for study in STUDIES if study.endswith("-again")]
    sides = [study.removesuffix("-again") for study in again], again

    def tables(name):
        return [pd.concat(pd.read_csv(PUBLISHED / s / f"{name}.csv") for s in x) for x in sides]

    first, second = tables("runs")
    assert set(first.seed).isdisjoint(second.seed)
    first, second = (table.set_index("variant") for table in tables("comparisons"))
    reach = np.hypot(first.ci_high - first.ci_low, second.ci_high - second.ci_low) / 2
    agree = ((first.difference - second.difference).abs() <= reach).sum()
    same = (first.verdict == second.verdict).sum()
    sentence = f"Of the {len(first)} effects, {same} got the same verdict, and {agree} agree"
    assert sentence in text_of("docs/findings.md")


@pytest.mark.parametrize("study", STUDIES)
def test_a_published_studys_file_plans_the_runs_of_its_report(study, real_data):
    plan = plan_study(PUBLISHED / study / "study.yaml", data=DataOptions(real_data))
    runs = pd.read_csv(PUBLISHED / study / "runs.csv")
    for variant in plan.variants:
        row = runs[runs["variant"].eq(variant.label)].to_dict("records")[0]
        chosen = (*variant.space, *plan.chosen_by_seed(variant), "validation")
        recipe = variant.recipe.with_settings({x: row[x] for x in chosen})
        assert Run(recipe, row["seed"], variant.fingerprint).id == row["run_id"]


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_published_table_has_all_the_runs_of_todays_recipes(table, real_data):
    schedule = Schedule(table, load_dataset(table.dataset, DataOptions(real_data)))
    published = pd.read_csv(PUBLISHED / table.name / "runs.csv", dtype=str)
    assert set(published.run_id) == {run.id for _, run in schedule.work(table.rows)}
