import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import lenet_bench

SCRIPT = """
import sys
import lenet_bench

print("started", sorted({"torch", "pandas", "mlflow"} & sys.modules.keys()))

@lenet_bench.register("init")
def still(rng, shape, fan_in, fan_out):
    return SCALE * rng.uniform(-1, 1, shape)

SCALE = 0
study = {
    "base": "net2",
    "set": {"train_size": 100, "epochs": 1},
    "grid": {"init": ["lush", "still"]},
    "search": {"trials": 2, "space": {"lr": [1e-12, 2e-12]}},
}
result = lenet_bench.run_study(study, seeds=1, tracking=False, out="a folder")
print(list(result.summary.variant), len(result.runs), len(result.trials), result.crashed)
print(result.report.is_file(), [len(s.trials) for s in result.optuna_studies().values()])
print(round(result.runs.test_loss[1], 3))
"""


def test_a_script_with_no_main_guard_runs_once_and_its_own_plugin_reaches_the_workers(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    # With no weights every output is 0, so against ten targets of ±1 the loss is 10 / 2.
    assert done.stdout.splitlines() == [
        "started []",
        "['init=lush', 'init=still'] 2 4 {}",
        "True [2, 2]",
        "5.0",
    ]


def test_every_public_name_is_there_and_no_other():
    assert all(callable(getattr(lenet_bench, name)) for name in lenet_bench.__all__)
    assert not hasattr(lenet_bench, "run_plan")


def test_no_two_classes_have_one_name():
    sources = (p.read_text("utf-8") for p in Path(lenet_bench.__file__).parent.rglob("*.py"))
    names = Counter(re.findall(r"^class ([A-Z]\w+)", "\n".join(sources), re.M))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []


def test_bad_input_raises_the_public_error(tmp_path):
    with pytest.raises(lenet_bench.InputError, match='did you mean "pooling"'):
        lenet_bench.run_study({"grid": {"poolin": ["max"]}}, out=tmp_path)
