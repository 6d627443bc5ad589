"""Plans made from inline text."""

from pathlib import Path
from textwrap import dedent

import pytest

from lenet_bench.data.sources import DataOptions
from lenet_bench.errors import InputError
from lenet_bench.studies.planning import plan_study


def plan_of(folder: Path, text, **options):
    path = folder / "study.yaml"
    path.write_bytes(dedent(text).lstrip("\n").encode() if isinstance(text, str) else text)
    data = DataOptions(data_dir=folder / "no-data", download=False)
    return plan_study(path, data=data, **options)


def refusal(folder: Path, text, **options) -> str:
    """The error's message, with the study's path cut to its name."""
    with pytest.raises(InputError) as caught:
        plan_of(folder, text, **options)
    return str(caught.value).replace(str(folder / "study.yaml"), "study.yaml")


def baselines(plan):
    return {variant.label: variant.baseline for variant in plan.variants}


def essence(plan):
    """All that a plan decides."""
    variants = [(v.label, v.baseline, v.run(0).id) for v in plan.variants]
    search = plan.search and vars(plan.search)
    return plan.name, plan.question, plan.seeds, plan.metric, plan.margin, variants, search
