"""The example notebook runs in a real kernel, and shows what its text promises."""

import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[2] / "examples" / "tour.ipynb"


def test_the_tour_shows_an_answer_and_gives_the_class_its_runs_error(tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, timeout=300).execute(cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output.get("data", {}) for output in outputs]
    assert any("Does my net need max pooling?" in data.get("text/html", "") for data in shown)
    assert any("image/png" in data for data in shown)
    in_class, in_study = map(float, re.findall(r"([\d.]+)%", outputs[-1].text))
    assert in_class == in_study < 10
