import shutil

import pytest

from lenet_bench.data.sources import DataOptions
from lenet_bench.reports.document import Code
from lenet_bench.reports.study.bundle import bundle
from lenet_bench.reports.study.recipes import rerun_blocks
from lenet_bench.studies.command import Command
from lenet_bench.studies.planning import plan_study

PLUGIN = """\
from lenet_bench import register
from constants import SLOPE

@register("activation")
def {name}(x):
    return SLOPE * x
"""


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def run_ids(study):
    return [run.id for run in plan_study(study, data=DataOptions()).runs()]


@pytest.mark.parametrize("far", ["../common/far.py", "{root}/common/far.py"])
def test_the_folder_alone_gives_the_same_runs_once_the_sender_is_gone(tmp_path, far):
    root = tmp_path / "private"
    write(
        root,
        {
            "work/study.yaml": f"plugins: [ideas/near.py, '{far.format(root=root)}']\n"
            "grid: {activation: [near, far]}\nseeds: 2\n",
            "work/ideas/near.py": PLUGIN.format(name="near"),
            "work/ideas/constants.py": "SLOPE = 2\n",
            "work/ideas/unrelated.py": "",
            "common/far.py": PLUGIN.format(name="far"),
            "common/constants.py": "SLOPE = 3\n",
        },
    )
    plan = plan_study(root / "work/study.yaml", data=DataOptions())
    expected = [run.id for run in plan.runs()]

    carried = bundle(plan)
    write(tmp_path / "received", carried.files)
    shutil.rmtree(root)

    assert run_ids(tmp_path / "received/study.yaml") == expected
    command = Command("work/study.yaml", flags={"seeds": 2, "engine": "torch"})
    assert Code("lenet-bench run study.yaml --engine torch") in rerun_blocks(carried, command, plan)
    assert len(carried.files) == 5 and not carried.lacking
    assert b"private" not in carried.files["study.yaml"]
