import random
import re
import subprocess

import pytest

from lenet_bench.analysis.tables import tabulate
from lenet_bench.reports.booktabs import MARKS, booktabs, marked
from lenet_bench.reports.document import Best, Table
from lenet_bench.reports.escaping import latex
from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.study.for_papers import paper_tables
from tests.analysis.made_up import evaluated, first, planned, record, records_of, tabulated
from tests.reports.typeset import needs_latex, typeset

POOLINGS = {"max": 30, "average": 90, "subsample": 5, "stride": 30}


def tables_of(make, **study):
    return paper_tables(Findings(*tabulated(make, set={"epochs": 1}, **study)))


def by_pooling(variant, run):
    return first(POOLINGS[variant.recipe.pooling] + run.seed % 2)


def test_special_characters_are_escaped():
    assert (
        latex("50%_x & <a|b> {#1}") == r"50\%\_x \& \textless{}a\textbar{}b\textgreater{} \{\#1\}"
    )


@needs_latex
def test_a_studys_table_fits_a_column_with_whole_labels_the_best_in_bold_and_marks(tmp_path):
    table = booktabs(tables_of(by_pooling, grid={"pooling": list(POOLINGS)}, margin=1)["table.tex"])

    lines = typeset(tmp_path, table).splitlines()

    rows = {line.split()[0]: line.split()[-1] for line in lines if line.startswith("pooling=")}
    assert list(rows) == [f"pooling={name}" for name in POOLINGS]
    assert list(rows.values())[1:] == ["↑", "↓", "≈"]
    assert re.findall(r"\\textbf{([\d.]+)", table) == ["0.55"]


@needs_latex
def test_means_line_up_whatever_follows_them(tmp_path):
    cells = ["1.11", "2.22±0.10", "3.33 [0.00, 9.00]", "4.44*"]
    typeset(
        tmp_path, booktabs(Table([("Net", "text"), ("Error", "number")], [("a", x) for x in cells]))
    )

    words = subprocess.check_output(["pdftotext", "-bbox", "paper.pdf", "-"], cwd=tmp_path).decode()

    starts = [
        float(x) for x in re.findall(r'xMin="([\d.]+)"[^>]*>(?:1\.11|2\.22|3\.33|4\.44)', words)
    ]
    assert starts == pytest.approx(starts[:1] * 4, abs=0.05)


def test_an_interval_that_reaches_past_0_or_100_is_given_by_its_ends():
    table = tables_of(lambda _, run: first(100 + 800 * run.seed), seeds=2)["table.tex"]

    assert table.rows[0][1].startswith("50.00 [0.00, 100.00]")


def test_a_grid_of_two_axes_gives_each_a_column():
    grid = {"activation": ["relu", "tanh"], "pooling": ["max", "stride"]}

    table = tables_of(by_pooling, grid=grid, seeds=3)["table.tex"]

    assert [name for name, _ in table.columns[:3]] == [*grid, "Test error (%)"]
    assert table.rows[-1][:2] == ("tanh", "stride")


def test_a_grid_over_data_sets_gives_methods_by_data_sets():
    def make(variant, run):
        easy = (variant.recipe.dataset == "mnist-5k") == (variant.recipe.pooling == "max")
        return first((20 if easy else 80) + 2 * run.seed)

    grid = {"dataset": ["mnist-5k", "shifted-digits"], "pooling": ["max", "average"]}
    tables = tables_of(make, grid=grid, seeds=3)

    table = tables["table.tex"]
    assert [name for name, _ in table.columns] == ["Method", *grid["dataset"]]
    assert [[cell.strip() for cell in row] for row in table.rows] == [
        ["pooling=max", "2.20±0.50", "8.20±0.50"],
        ["pooling=average", "8.20±0.50 ↑", "2.20±0.50 ↓"],
    ]
    bold = [[isinstance(cell, Best) for cell in row[1:]] for row in table.rows]
    assert bold == [[True, False], [False, True]]
    assert len(tables["comparisons.tex"].rows) == 4


@needs_latex
def test_awkward_labels_and_the_methods_compile_and_fit(awkward, tmp_path):
    texts = [(awkward / name).read_text("utf-8") for name in ("table.tex", "methods.tex")]

    assert "<script>" in typeset(tmp_path, *texts).replace("\n", "")


@needs_latex
def test_tables_of_any_width_and_length_fit_and_lose_no_row(tmp_path):
    rng = random.Random(0)
    words = ["pooling=subsample,", "batch_size=128,", "MMWW", "ReLU", "a" * 40, "lr=0.003", "+"]
    tables = []
    for rows, columns in [(70, 3), (3, 12), *((4, rng.randint(1, 6)) for _ in range(30))]:
        most = 10 ** rng.randint(1, 6)
        cells = [
            [" ".join(["Row", *rng.choices(words, k=rng.randint(0, 4))])]
            + [
                marked(rng.choice([str, Best])(f"{rng.random() * most:,.2f}±1.00"), verdict)
                for verdict in rng.choices(list(MARKS), k=columns)
            ]
            for _ in range(rows)
        ]
        names = [("Variant", "text"), *[("Test error (%)", "number")] * columns]
        tables.append(Table(names, cells, "A note."))

    text = typeset(tmp_path, *map(booktabs, tables))

    assert text.count("±") == sum(len(t.rows) * (len(t.columns) - 1) for t in tables)
    assert text.count("subsample") >= sum(r[0].count("subsample") for t in tables for r in t.rows)


def test_the_methods_cite_their_sources(awkward):
    methods = (awkward / "methods.tex").read_text("utf-8")

    assert r"\cite{satterthwaite1946approximate-" in methods and "(@" not in methods


@needs_latex
def test_a_long_table_repeats_its_headings_and_never_leaves_its_last_row_alone(tmp_path):
    columns = [("Variant", "text"), ("Error", "number")]
    counts = range(44, 56)
    tables = [Table(columns, [("Row", "1.00")] * count, "A note.") for count in counts]

    parts = typeset(tmp_path, *map(booktabs, tables)).split("Variant")[1:]

    rows = [part.count("Row") for part in parts]
    assert len(counts) < len(parts) < 2 * len(counts)
    assert sum(rows) == sum(counts) and min(rows) == 3


@needs_latex
@pytest.mark.parametrize(("float_", "parts"), [("table", 2), ("table*", 1)])
def test_probes_keep_their_whole_names_and_are_split_only_if_too_wide(tmp_path, float_, parts):
    probes = {f"shifted by {pixels} pixels": {"shift": pixels} for pixels in range(1, 8)}
    plan = planned(grid={"pooling": ["max", "average"]}, seeds=2, probes=probes)
    records = records_of(plan, by_pooling) | evaluated(plan, lambda *_: first(300))
    table = booktabs(paper_tables(Findings(plan, tabulate(plan, records)))["probes.tex"])

    text = typeset(tmp_path, rf"\begin{{{float_}}}{table}\caption{{Probes.}}\end{{{float_}}}")

    assert all(name in " ".join(text.split()) for name in probes)
    assert text.count("Variant") == parts


@needs_latex
@pytest.mark.parametrize(("float_", "shown"), [("table", False), ("table*", True)])
def test_parameters_are_shown_only_if_the_table_stays_in_one_piece(tmp_path, float_, shown):
    def make(variant, run):
        width = variant.recipe.width
        return record(run, first(100 * width + 9 * run.seed), parameters=60_000 * width)

    variants = {"the net as it was first built": {"width": 1}, "a wider net": {"width": 4}}
    table = booktabs(tables_of(make, variants=variants, seeds=3)["table.tex"])

    text = typeset(tmp_path, rf"\begin{{{float_}}}{table}\end{{{float_}}}")

    assert text.count("Variant") == 1 and ("240k" in text) == shown


@needs_latex
def test_three_axes_of_long_values_fit_beside_wide_numbers(tmp_path):
    grid = {
        "pooling": ["max", "subsample"],
        "optimizer": ["adam", "rmsprop"],
        "batch_size": [8, 128],
    }
    tables = tables_of(lambda _, run: first(100 + 800 * run.seed), grid=grid, seeds=2)

    text = typeset(tmp_path, *map(booktabs, tables.values()))

    assert text.count("50.00") == 8


@needs_latex
def test_every_character_of_the_european_scripts_compiles(tmp_path):
    characters = "".join(map(chr, [*range(0x460), *range(0x2010, 0x2030)])) + "√→≤≥∞−🙂"
    rows = [[characters[i : i + 10]] for i in range(0, len(characters), 10)]

    assert "FGHIJKLMNO" in typeset(tmp_path, booktabs(Table([("All", "text")], rows)))
