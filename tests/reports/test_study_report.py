import csv
import re
import shutil
import subprocess
from dataclasses import replace
from html import unescape
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from PIL import Image

from lenet_bench.analysis.tables import tabulate
from lenet_bench.data.sources import DataOptions
from lenet_bench.reports.booktabs import booktabs
from lenet_bench.reports.study.figures.context import FigureContext
from lenet_bench.reports.study.figures.curves import learning_curves
from lenet_bench.reports.study.figures.differences import forest, waterfall
from lenet_bench.reports.study.figures.examples import examples
from lenet_bench.reports.study.figures.grid import heat_map
from lenet_bench.reports.study.figures.variants import cost
from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.study.for_papers import paper_tables
from lenet_bench.reports.study.listings import difference_table
from lenet_bench.reports.study.page import notebook_html
from lenet_bench.reports.style import plot_style
from lenet_bench.studies.command import Command
from lenet_bench.studies.planning import plan_study
from tests.analysis.made_up import by_label, first, noisy, planned, record, records_of, tabulated
from tests.reports.reported import AWKWARD, QUESTION, report
from tests.studies.tuned import Trainer, tune

ALWAYS = {"differences", "seeds", "curves", "confusion", "rejection", "disagreements"}
ALWAYS |= {"training-images"}


def figures(folder):
    names = {path.stem for path in (folder / "figures").iterdir()}
    for name in names:
        assert (folder / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert np.asarray(Image.open(folder / f"figures/{name}.png").convert("L")).std() > 10
    return names


def text(path):
    return path.read_text(encoding="utf-8")


def test_the_folder_has_the_documented_tables_and_figures(awkward):
    comparison = "baseline n difference ci_low ci_high wide_low wide_high p_holm verdict"
    columns = {
        "runs": "run_id variant seed status engine test_error train_error validation_error "
        "test_loss parameters updates samples train_seconds pooling lr",
        "curves": "run_id variant seed epoch samples test_error test_loss",
        "summary": "variant n mean median sd ci_low ci_high diverged at_chance",
        "comparisons": f"variant {comparison}",
        "effects": f"effect {comparison}",
        "trials": "variant trial state validation_error",
    }

    for name, expected in columns.items():
        assert set(expected.split()) <= set(pd.read_csv(awkward / f"{name}.csv")), name
    assert figures(awkward) == ALWAYS
    assert set(re.findall(r"\(figures/(.+)\.png\)", text(awkward / "report.md"))) == ALWAYS


def test_both_pages_name_every_run_and_the_command(awkward):
    ids = pd.read_csv(awkward / "runs.csv", dtype=str)["run_id"]

    assert len(ids) == 3 * len(AWKWARD)
    for page in ("index.html", "report.md"):
        assert all(word in text(awkward / page) for word in [*ids, "lenet-bench run made-up.yaml"])


def test_the_page_links_every_file_that_holds_anything(awkward):
    linked = set(re.findall(r'href="([^#"]+)"', text(awkward / "index.html"))) - {"data:,"}

    files = {path.relative_to(awkward).as_posix() for path in awkward.rglob("*.*")}
    empty = {f"{name}.csv" for name in ("effects", "totals", "trials", "importances", "probes")}
    assert linked == files - empty - {"index.html", "report.md", "lenet-bench.json"}


def test_nothing_is_cut_off_at_the_edge_of_a_figure(awkward):
    for path in (awkward / "figures").glob("*.png"):
        pixels = np.asarray(Image.open(path).convert("L"))
        assert min(pixels[[0, -1]].min(), pixels[:, [0, -1]].min()) > 250, path.name


@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="pdftoppm is not on PATH")
def test_nothing_is_cut_off_at_the_edge_of_a_pdf(awkward):
    for path in (awkward / "figures").glob("*.pdf"):
        page = subprocess.check_output(["pdftoppm", "-gray", path])
        pixels = np.asarray(Image.open(BytesIO(page)))
        assert min(pixels[[0, -1]].min(), pixels[:, [0, -1]].min()) > 250, path.name


def test_the_saved_study_gives_the_same_runs(awkward):
    plan = plan_study(awkward / "study.yaml", data=DataOptions())

    ids = [variant.run(seed).id for variant in plan.variants for seed in plan.seeds]
    assert ids == list(pd.read_csv(awkward / "runs.csv", dtype=str)["run_id"])


def test_labels_stay_text_in_markdown(awkward):
    html = MarkdownIt().enable(["table", "strikethrough"]).render(text(awkward / "report.md"))

    cells = {unescape(cell) for cell in re.findall("<td[^>]*>([^<]*)</td>", html)}
    assert set(AWKWARD) <= cells
    assert unescape(re.search("<h1>([^<]*)</h1>", html)[1]) == QUESTION
    assert "<script" not in html


def test_no_csv_cell_is_a_formula(awkward):
    with (awkward / "summary.csv").open(encoding="utf-8", newline="") as file:
        labels = [row["variant"] for row in csv.DictReader(file)]

    assert labels == [label.replace("=1+1", "'=1+1") for label in AWKWARD]


def test_a_search_over_an_attribution_in_a_grid_gets_every_figure(tmp_path):
    def make(_, run):
        recipe = run.recipe
        if recipe.batch_size == 8 and recipe.activation == "tanh" and run.seed == 1:
            return record(run, first(1000), status="diverged", curve=[100])
        error = 3 + abs(np.log10(recipe.lr) + 3) + 3 * (recipe.activation == "tanh")
        return record(run, noisy(error, run), parameters=1000 * recipe.batch_size)

    space = {"lr": {"low": 1e-4, "high": 1, "log": True}, "hidden": [[30], [30, 10]]}
    plan = planned(
        set={"epochs": 2, "architecture": "mlp"},
        attribute={"tanh": {"activation": "tanh"}},
        grid={"batch_size": [2, 4, 8]},
        search={"trials": 8, "sampler": "random", "once": True, "space": space},
        seeds=3,
    )
    trainer = Trainer(lambda run: make(None, run))
    plan, trials = tune(plan, trainer)

    folder = report(tmp_path / "all", plan, make, trials, trainer.records)

    searched = {"search-history", "search-slices", "search-importances"}
    designed = {"waterfall", "heat-map", "interaction", "effects", "cost"}
    assert figures(folder) == ALWAYS | searched | designed
    assert pd.read_csv(folder / "trials.csv").groupby("variant")["best"].sum().eq(1).all()
    assert "1 seed of “tanh, batch_size=8” diverged" in text(folder / "index.html")
    assert "validation: 0 for the seeds' runs, 0.1 for the search's" in text(folder / "report.md")
    assert "single search for each variant made 8 trials by random sampling" in text(
        folder / "methods.md"
    )


def test_a_width_study_says_how_small_the_net_can_be_and_names_unlike_engines():
    def make(variant, run):
        width = variant.recipe.width
        made = record(run, first(20 + 60 * (width < 0.5) + run.seed), parameters=60_000 * width)
        return replace(
            made, provenance=made.provenance | {"engine": ["native", "torch"][width < 1]}
        )

    findings = Findings(*tabulated(make, grid={"width": [1, 0.5, 0.25]}, margin=1, seeds=3))
    with plot_style():
        _, sentence = cost(FigureContext(findings))
        (curves,) = learning_curves(FigureContext(findings))

    assert "“width=1” is “width=0.5”, with 50% of its parameters" in sentence
    assert "the times do not compare" in curves.caption
    assert [row[1] for row in paper_tables(findings)["table.tex"].rows] == ["60k", "30k", "15k"]


def test_losses_that_do_not_compare_have_no_best_and_need_no_differences():
    grid = {"loss_scale": [1, 2, 4], "pooling": ["max", "average"]}
    plan = planned(grid=grid, metric="test_loss", seeds=3, set={"epochs": 2})
    records = records_of(plan, lambda variant, run: 3 * variant.recipe.loss_scale)
    tables = tabulate(plan, records)
    unknown = ["difference", "ci_low", "ci_high", "wide_low", "wide_high", "p", "p_holm"]
    for table in (tables.comparisons, tables.effects):
        table[unknown], table["verdict"] = np.nan, None
    findings = Findings(plan, tables, records)

    papers = paper_tables(findings)
    with plot_style():
        context = FigureContext(findings)
        drawn = [*forest(context, tables.comparisons, ""), *waterfall(context), *heat_map(context)]
        drawn += examples(context)

    assert [name for name, _ in papers["table.tex"].columns] == [*grid, "Test loss"]
    assert not any("textbf" in booktabs(x) or "bold" in x.caption for x in papers.values())
    assert drawn[0].name == "heat-map" and "lowest" not in drawn[0].caption
    assert len(difference_table(findings, tables.comparisons, "").rows) == 5


def test_a_notebook_gets_the_answer_with_labels_as_text_and_no_links():
    make, variants = by_label({"<b>": 3, "other": 9})

    html = notebook_html(Findings(*tabulated(make, variants=variants, seeds=3)), Command("a.yaml"))

    assert "“other” is worse" in html and "&lt;b&gt;" in html
    assert "<b>" not in html and "href" not in html


def test_a_new_report_takes_away_old_figures_and_leaves_the_users_files(awkward, tmp_path):
    folder = shutil.copytree(awkward, tmp_path / "report")
    (folder / "notes.txt").write_text("mine")

    report(folder, planned(grid={"pooling": ["max", "average"]}), lambda *_: None)

    assert figures(folder) == {"training-images"}
    assert "no run has finished" in text(folder / "index.html")
    assert "<pre>lenet-bench run study.yaml</pre>\n</details>" in text(folder / "index.html")
    assert text(folder / "notes.txt") == "mine"


def test_no_file_holds_an_absolute_path(tmp_path):
    plan = planned(seeds=1)
    path = str(tmp_path / "private" / "digits.npz")
    (variant,) = plan.variants
    plan = replace(
        plan,
        variants=(replace(variant, recipe=variant.recipe.with_settings({"dataset": path})),),
        resolved={"set": {"dataset": path}},
        warnings=(f"{tmp_path / 'private' / 'study.yaml'}:3: this excludes nothing",),
    )

    folder = report(
        tmp_path / "report", plan, lambda _, run: record(run, first(0), status="failed")
    )

    everything = "".join(text(file) for file in folder.glob("*.*"))
    assert "digits.npz" in everything and "study.yaml:3: this excludes nothing" in everything
    assert "private" not in everything
