"""How much accuracy a photograph costs: `python -m benchmarks.photos`.

One network labels the first test digits of mnist-5k, clean and then rendered in each of the
ways in `tests/data/photographs.py`. A refused picture counts as an error.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.errors import InputError
from lenet_bench.execution.runner import Runner, RunnerOptions
from lenet_bench.inference.prediction import Predictor
from lenet_bench.studies.planning import plan_study
from tests.data.photographs import WAYS

DIGITS = 300


def _label(predictor: Predictor, path: Path) -> int:
    try:
        return int(predictor.predict(path).label)
    except InputError:
        return -1


def main() -> None:
    plan = plan_study({"name": "photos", "base": "lenet5", "seeds": 1}, data=DataOptions())
    run = plan.variants[0].run(0)
    test = load_dataset("mnist-5k", plan.data).test
    labels = test.labels[:DIGITS]
    with TemporaryDirectory() as folder:
        with Runner(Path(folder), RunnerOptions(plan.data, workers=1, device="cpu")) as runner:
            record = runner.run([run], "lenet5")[run.id]
        clean = record.arrays()["test_predictions"][:DIGITS]
        print("| Picture | Error (%) | Refused |\n|---|---|---|")
        print(f"| clean | {100 * np.mean(clean != labels):.2f} | 0 |")
        predictor, path = Predictor(record), Path(folder, "picture")
        for way in WAYS:
            rng, answers = np.random.default_rng(0), []
            for digit in test.images[:DIGITS, 0]:
                way(digit, rng, path)
                answers.append(_label(predictor, path))
            error, name = 100 * np.mean(answers != labels), way.__name__.replace("_", " ")
            print(f"| {name} | {error:.2f} | {answers.count(-1)} |", flush=True)


if __name__ == "__main__":
    main()
