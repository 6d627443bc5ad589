"""A study found again by its report's name, with no study file."""

import json
from pathlib import Path
from typing import Any

from lenet_bench.data.sources import DataOptions
from lenet_bench.errors import InputError, unknown
from lenet_bench.results.store import Store
from lenet_bench.studies.naming import recorded_command
from lenet_bench.studies.plan import Plan
from lenet_bench.studies.planning import plan_study
from lenet_bench.studies.shipped import shipped_studies

_STUDY = "study.yaml"


def remember(store: Store, plan: Plan, command: str) -> None:
    """Note what a report leaves out because it gets shared: where its data is."""
    paths = [Path(v.recipe.dataset) for v in plan.variants]
    data = next((path.parent for path in paths if path.is_absolute()), plan.data.base.absolute())
    if data.is_relative_to(store.workspace):
        data = data.relative_to(store.workspace)
    memo = {"data": str(data), "command": command}
    (store.memos / f"{plan.name}.json").write_text(json.dumps(memo))


def recall(
    study: Path | str, store: Store, data: DataOptions, overrides: dict[str, Any], **flags: Any
) -> tuple[Plan, str]:
    """The plan and the command of a study file, or else of the workspace's report of that name.

    A shipped study's name means its report, as last run, unless options say what to report on.
    """
    name, folder = str(study), store.reports / str(study)
    reports = {path.parent.name: path for path in sorted(store.reports.glob(f"*/{_STUDY}"))}
    shipped = name.lower() in shipped_studies()
    is_file = Path(name[:255]).is_file() or Path(f"{name[:250]}.yaml").is_file()
    if not (is_file or shipped or name in reports or Path(name).suffix or Path(name).parent.name):
        if (store.reports / name[:255] / "claims.csv").is_file():
            raise InputError(
                f"{name} is a paper's table: lenet-bench reproduce {name} --no-training"
            )
        raise InputError(unknown("study", name, {*reports, *shipped_studies()}))
    if is_file or name not in reports or (shipped and (overrides or any(flags.values()))):
        plan = plan_study(study, overrides=overrides, data=data, **flags)
        return plan, recorded_command(["run", name], overrides, **flags)

    file = store.memos / f"{name}.json"
    memo = json.loads(file.read_bytes()) if file.is_file() else {}
    place = store.workspace / memo.get("data", "")
    code = folder if any(folder.rglob("*.py")) else place  # release 1.0's reports carry none
    plan = plan_study(reports[name], overrides=overrides, data=data, folders=(code, place), **flags)
    if memo and not overrides and not any(flags.values()):
        return plan, memo["command"]
    return plan, recorded_command(["run", f"reports/{name}/{_STUDY}"], overrides, **flags)
