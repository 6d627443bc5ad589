"""The manual's examples run, its links lead somewhere, and its generated page is current.

On each page, in order and in an empty folder: a block that opens with a comment naming a file is
saved as that file, `$` lines of console blocks are run, and neighbouring Python blocks are run as
one script. To save seconds, our own commands run in this process, with no figures and no MLflow.
"""

import os
import re
import shlex
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest

from tests.commands import invoke

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(console|python|yaml)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def named(text):
    return (match := re.match(r"# ([\w./-]+\.\w+)\n", text)) and match[1]


def steps(page):
    """(file name, text) to save, or (None, shell command) to run."""
    for is_script, group in groupby(blocks(page), lambda b: b[0] == "python" and not named(b[1])):
        if is_script:
            yield None, shlex.join(["python", "-c", "\n".join(text for _, text in group)])
            continue
        for language, text in group:
            if name := named(text):
                yield name, text
            elif language == "console":
                yield from ((None, x) for x in re.findall(r"^\$ ((?:.*\\\n)*.*)", text, re.M))


RUNNABLE = [page for page in PAGES if any(name is None for name, _ in steps(page))]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_a_pages_examples_run(page, tmp_path, monkeypatch, no_figures):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.delenv("LENET_BENCH_DATA", raising=False)
    for name, text in steps(page):
        if name:
            (tmp_path / name).write_text(text, "utf-8")
        elif re.fullmatch(r"lenet-bench [^$|>]*", text):
            _, *words = shlex.split(text.replace("\\\n", ""))
            invoke(*words, *["--no-tracking"] * (words[0] in ("run", "report")), cwd=tmp_path)
        else:
            done = subprocess.run(
                ["bash", "-ec", text], cwd=tmp_path, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{text}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_settings_page_is_what_the_registry_gives():
    code = "import sys, write_settings; sys.stdout.buffer.write(write_settings.page().encode())"
    page = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT / "docs")
    assert page.decode() == (ROOT / "docs" / "settings.md").read_text("utf-8")
