"""LaTeX files, set in a two-column article."""

import shutil
import subprocess

import pytest

needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")),
    reason="pdflatex or pdftotext is not on PATH",
)


def typeset(folder, *parts):
    """The text of the pages. Fails on an error or an overfull box."""
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}"
    source = "\n".join([preamble, *parts, r"\end{document}"])
    (folder / "paper.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    result = subprocess.run(command, cwd=folder, capture_output=True, timeout=300)
    log = result.stdout.decode(errors="replace")
    assert result.returncode == 0 and "Overfull" not in log, log
    command = ["pdftotext", "-raw", "-enc", "UTF-8", "paper.pdf", "-"]
    return subprocess.check_output(command, cwd=folder, encoding="utf-8")
