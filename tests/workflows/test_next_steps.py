"""Every next step plans, and asks the study's own question again."""

import json
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lenet_bench.analysis.tables import tabulate
from lenet_bench.cli import run as run_command
from lenet_bench.reports.study.advice import advice
from lenet_bench.reports.study.bundle import bundle
from lenet_bench.reports.study.findings import Findings
from lenet_bench.reports.study.recipes import in_folder
from lenet_bench.workflows.request import Options, Request, plan_request
from tests.analysis.made_up import evaluated, first, records_of
from tests.commands import invoke

DESIGNS = [
    {"grid": {"lr": [0.01, 0.02]}},
    {"grid": {"lr": [0.01, 0.02], "order": ["shuffled", "stored"]}},
    {"grid": {"lr": [0.01, 0.02], "dataset": ["mnist-5k"]}},
    {"grid": {"train_size": [2000, 4000]}, "set": {"lr": 0.01}},
    {"grid": {"train_size": [2000, None]}},
    {"ablate": {"lr": [0.0101], "train_size": [2000]}},
    {"variants": {"all": {"dataset": "mnist-5k"}, "few": {"train_size": 100}}},
    {"ladder": {"faster": {"lr": 0.02}, "fewer": {"train_size": 2000}}},
    {"attribute": {"faster": {"lr": 0.02}, "stored": {"order": "stored"}}},
]
SEEDS = [1, 3, 12, [7], [100, 101, 102], [2, 0], "auto"]
FLAGS = [{}, {"name": "mine"}, {"seeds": 4}, {"test_images": "all"}, {"overrides": {"epochs": 2}}]
MISTAKES = {
    "too few images": lambda place, seed: 50 + 2 * place,
    "too few seeds": lambda place, seed: 100 - 20 * (seed % 3) * bool(place),
}


def steps_of(design, seeds, flags, out, lacking):
    """The study's plan, and those of the next commands that the terminal and the page give.

    The last is for whoever receives the folder.
    """
    Path("a study.yaml").write_text(json.dumps({"base": "net1", "seeds": seeds, **design}))
    plan, command, _ = plan_request(Request("a study.yaml", **flags), Options(Path(out)))

    def make(variant, run, *_):
        return first(MISTAKES[lacking](plan.variants.index(variant), run.seed))

    findings = Findings(plan, tabulate(plan, records_of(plan, make) | evaluated(plan, make)))
    for name, content in bundle(plan, findings.next_step).files.items():
        (report := Path(out, "reports", plan.name)).mkdir(parents=True, exist_ok=True)
        (report / name).write_bytes(content)
    forms = command, command.portable(plan.name), command.of_stored(plan.name)
    steps = filter(None, (advice(findings, form).command for form in forms))
    plans = [planned(step) for step in steps]
    if findings.next_step:
        with chdir(report):
            plans.append(planned(in_folder(command, plan, findings.next_step)))
    return plan, plans


def planned(command):
    previews = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(run_command.__globals__, "_print_preview", lambda p, _: previews.append(p))
        patch.setitem(run_command.__globals__, "_print_time", lambda *_: None)
        invoke(*command.words()[1:], "--dry-run", cwd=".")
    return previews[0].plan


def question(plan):
    def sizes(recipe):
        whole = {"mnist-5k": 4000, "mnist": 60_000}[recipe.dataset]
        data = {"dataset": None, "train_size": recipe.train_size or whole, "seed_validation": 0}
        return recipe.settings() | data

    return [sizes(variant.recipe) for variant in plan.variants]


def assert_same_question(plan, steps):
    for step in steps:
        assert question(step) == question(plan)
        assert set(step.seeds) >= set(plan.seeds)
        other_data = step.variants[0].recipe.dataset != plan.variants[0].recipe.dataset
        assert (step.name != plan.name) == other_data
        more = len(step.seeds) > len(plan.seeds) or step.test_images != plan.test_images
        assert more or other_data or step.walks > plan.walks


@settings(max_examples=20)
@given(*map(st.sampled_from, (DESIGNS, SEEDS, FLAGS, [".", "work"], list(MISTAKES))))
def test_every_next_step_plans_and_keeps_the_variants_sizes_and_seeds(
    design, seeds, flags, out, lacking
):
    with TemporaryDirectory() as folder, chdir(folder):
        assert_same_question(*steps_of(design, seeds, flags, out, lacking))


@pytest.mark.parametrize(
    ("design", "seeds", "flags", "lacking"),
    [
        (DESIGNS[5], 3, {}, "too few images"),
        (DESIGNS[2], 3, {}, "too few images"),
        (DESIGNS[0], 3, {"name": "mine"}, "too few images"),
        (DESIGNS[0], [100, 101, 102], {}, "too few images"),
        (DESIGNS[0], [100, 101, 102], {}, "too few seeds"),
        (DESIGNS[0], [7], {}, "too few seeds"),
    ],
)
def test_there_is_a_step_though_flags_alone_would_change_the_study(
    design, seeds, flags, lacking, tmp_path
):
    with chdir(tmp_path):
        plan, steps = steps_of(design, seeds, flags, "work", lacking)
    assert len(steps) == 4
    assert_same_question(plan, steps)
