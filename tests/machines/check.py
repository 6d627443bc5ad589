"""Runs a grid, a search and `predict` with another machine's Python, and compares with this one.

    python tests/machines/check.py [--alone] COMMAND...

COMMAND starts the other Python. With `--alone` the studies need only work there: other versions of
the libraries may draw other trials.
"""

import csv
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from PIL import Image, ImageDraw

STUDIES = {
    "grid": """
base: lenet5
set: {train_size: 300, epochs: 1, lr: 1e-3}
grid: {pooling: [subsample, max]}
seeds: 2
""",
    "search": """
base: net2
set: {train_size: 500, epochs: 2}
search: {trials: 3, space: {lr: {low: 1e-4, high: 1e-2, log: true}}}
seeds: 2
""",
}
MLFLOW_RUNS = (2 + 4) + (2 + 3 + 2)
"""Of each study, the parents and their children."""
ERROR_TOLERANCE = 0.2
"""In points, so two of 1,000 test images: vectors of another width add in another order."""
WORKSPACE = "work é 50%"


def observe(python, folder):
    """Each run's test error by its id, and what one run makes of a drawn digit."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()

    def lenet_bench(*words):
        print(f"{folder}: lenet-bench {' '.join(words)}", flush=True)
        done = subprocess.run(
            [*python, "-m", "lenet_bench", *words],
            cwd=folder,
            input="",  # under Wine, all three streams must be pipes
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert "cannot log" not in done.stderr, done.stderr
        return done.stdout

    assert "×" in (described := lenet_bench("describe", "lenet5")) and "η" in described, described
    errors = {}
    for name, study in STUDIES.items():
        (folder / f"{name}.yaml").write_text(study)
        lenet_bench("run", f"{name}.yaml", "--workers", "2", "--device", "cpu", "--out", WORKSPACE)
        report = folder / WORKSPACE / "reports" / name
        assert "<svg" in (page := (report / "index.html").read_text("utf-8")) or "<img" in page
        with (report / "runs.csv").open(encoding="utf-8-sig") as table:
            errors |= {row["run_id"]: float(row["test_error"]) for row in csv.DictReader(table)}
    with closing(sqlite3.connect(folder / WORKSPACE / "mlflow.db")) as database:
        statuses = [status for (status,) in database.execute("SELECT status FROM runs")]
    assert len(statuses) == MLFLOW_RUNS and "RUNNING" not in statuses, statuses

    picture = Image.new("L", (100, 100), "white")
    ImageDraw.Draw(picture).line([(30, 20), (70, 20), (45, 85)], "black", 8)
    picture.save(folder / "seven.png")
    answer = lenet_bench("predict", next(iter(errors)), "seven.png", "--json", "--out", WORKSPACE)
    return errors, json.loads(answer)[0]


def main(arguments):
    alone = arguments[0] == "--alone"
    their_errors, their_answer = observe(arguments[alone:], Path("there"))
    if alone:
        return print(f"Test errors: {list(their_errors.values())}")
    errors, answer = observe([sys.executable], Path("here"))
    assert errors.keys() == their_errors.keys(), "the two machines give their runs other ids"
    for run, error in errors.items():
        print(f"{run}: test error {their_errors[run]:.1f}% there, {error:.1f}% here")
    for where, seen in (("there", their_answer), ("here", answer)):
        print(f"predict: {seen['label']} at {seen['confidence']:.2%} {where}")
    assert all(abs(error - their_errors[run]) <= ERROR_TOLERANCE for run, error in errors.items())
    assert answer["label"] == their_answer["label"]
    assert abs(answer["confidence"] - their_answer["confidence"]) < 0.01


if __name__ == "__main__":
    main(sys.argv[1:])
