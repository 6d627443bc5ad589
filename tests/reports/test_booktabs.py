import shutil
import subprocess

import pytest

from lenet_bench.reports.booktabs import booktabs
from lenet_bench.reports.document import Table
from lenet_bench.reports.escaping import latex
from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.study.for_papers import paper_tables
from tests.analysis.made_up import tabulated

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")


def compiled(folder, table):
    """The log of a plain article that holds the table."""
    (folder / "table.tex").write_text(table, encoding="utf-8")
    (folder / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    result = subprocess.run(command, cwd=folder, capture_output=True, timeout=300)
    log = result.stdout.decode(errors="replace")
    assert result.returncode == 0, log
    return log


def test_special_characters_are_escaped():
    assert (
        latex("50%_x & <a|b> {#1}") == r"50\%\_x \& \textless{}a\textbar{}b\textgreater{} \{\#1\}"
    )


@needs_latex
def test_a_table_of_awkward_labels_compiles_and_fits_the_page(awkward, tmp_path):
    assert "Overfull" not in compiled(tmp_path, (awkward / "table.tex").read_text(encoding="utf-8"))


@needs_latex
def test_a_table_of_sixty_variants_compiles_and_fits_its_pages(tmp_path):
    grid = {"batch_size": list(range(1, 21)), "pooling": ["max", "average", "subsample"]}
    plan, tables = tabulated(lambda *_: 3, grid=grid, seeds=2, set={"epochs": 1})

    table = booktabs(paper_tables(Findings(plan, tables))["table.tex"])

    assert table.count(r"\tabularnewline") % 60 == 0
    assert "Overfull" not in compiled(tmp_path, table)


@needs_latex
def test_every_character_of_the_european_scripts_compiles(tmp_path):
    characters = "".join(map(chr, [*range(0x460), *range(0x2010, 0x2030)])) + "√→≤≥∞−🙂"
    rows = [[characters[i : i + 20]] for i in range(0, len(characters), 20)]

    assert "Output written" in compiled(tmp_path, booktabs(Table([("All", "text")], rows)))
