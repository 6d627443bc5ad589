"""How much accuracy a photograph costs: `python -m benchmarks.photos`.

One network labels the first test digits of mnist-5k, clean and then rendered in each of the
ways in `tests/data/photographs.py`. A picture is wrong unless all its digits are right.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.errors import InputError
from lenet_bench.execution.runner import Runner, RunnerOptions
from lenet_bench.inference.prediction import Predictor
from lenet_bench.studies.planning import plan_study
from tests.data.photographs import WAYS, WAYS_OF_SEVERAL

DIGITS = 300
CODE = 5


def _read(predictor: Predictor, path: Path) -> str:
    try:
        return predictor.predict(path).label
    except InputError:
        return ""


def _row(name: str, answers: list[str], truth: list[str]) -> None:
    error = 100 * np.mean(np.array(answers) != truth)
    miscounted = sum(len(answer) not in (0, len(truth[0])) for answer in answers)
    print(f"| {name} | {error:.1f} | {miscounted} | {answers.count('')} |", flush=True)


def main() -> None:
    plan = plan_study({"name": "photos", "base": "lenet5", "seeds": 1}, data=DataOptions())
    run = plan.variants[0].run(0)
    test = load_dataset("mnist-5k", plan.data).test
    images, labels = test.images[:DIGITS, 0], test.labels[:DIGITS].astype(str)
    with TemporaryDirectory() as folder:
        with Runner(Path(folder), RunnerOptions(plan.data, workers=1, device="cpu")) as runner:
            record = runner.run([run], "lenet5")[run.id]
        clean = record.arrays()["test_predictions"][:DIGITS].astype(str)
        predictor, path = Predictor(record), Path(folder, "picture")
        for ways, count in ((WAYS, 1), (WAYS_OF_SEVERAL, CODE)):
            truth = ["".join(code) for code in labels.reshape(-1, count)]
            print(
                f"\n| {count} in a picture | Error (%) | Miscounted | Refused |\n|---|--:|--:|--:|"
            )
            _row("clean", ["".join(code) for code in clean.reshape(-1, count)], truth)
            for way in ways:
                rng, answers = np.random.default_rng(0), []
                for digits in images.reshape(-1, count, 28, 28):
                    way(digits if count > 1 else digits[0], rng, path)
                    answers.append(_read(predictor, path))
                _row(way.__name__.replace("_", " "), answers, truth)


if __name__ == "__main__":
    main()
