"""The `lenet-bench run` command of a study, as data from which others can be made."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lenet_bench.studies.changes import Change
from lenet_bench.studies.naming import inside_word, with_suffix
from lenet_bench.studies.plan import Plan
from lenet_bench.studies.values import show

STORED_STUDY = "study.yaml"
NEXT_STUDY = "next.yaml"
"""The files in a report's folder that hold its study, and a next step that no flags can take."""

_OF_THE_STUDY = ("seeds", "test_images", "tune", "name")
_OF_THE_MACHINE = ("data_dir", "scheduler", "tracking_uri", "tracking")


@dataclass(frozen=True)
class Command:
    """It works in the current folder."""

    study: str
    overrides: Mapping[str, Any] = field(default_factory=dict)
    flags: Mapping[str, Any] = field(default_factory=dict)
    """By their names in Python, such as `test_images`. One that is None is left out."""

    def words(self) -> list[str]:
        words = ["lenet-bench", "run", self.study]
        for setting, value in self.overrides.items():
            words += ["--set", f"{setting}={show(value)}"]
        return words + flag_words(self.flags)

    def __str__(self) -> str:
        return shlex.join(self.words())

    def of_stored(self, name: str, file: str = STORED_STUDY) -> "Command":
        """The command that runs a file in the folder of the report `name`."""
        path = Path(self.flags.get("out") or "", "reports", name, file)
        return Command(path.as_posix(), {}, _without(self.flags, *_OF_THE_STUDY))

    def with_change(self, change: Change, plan: Plan) -> "Command":
        if not change.fits_flags(plan):
            return self.of_stored(plan.name, NEXT_STUDY)
        own = {"seeds": change.seeds, "test_images": change.test_images, "tune": change.tune}
        if name := self.flags.get("name"):
            own["name"] = with_suffix(name, change.settings)
        flags = {**self.flags, **{flag: value for flag, value in own.items() if value}}
        return Command(self.study, {**self.overrides, **change.settings}, flags)

    def portable(self, name: str) -> "Command":
        """For the report `name`, which gets shared and so holds none of this machine's paths.

        Where a path leads out of the current folder, it runs the stored study from the workspace.
        """
        study, out = inside_word(self.study), inside_word(self.flags.get("out") or "")
        overrides = {setting: inside_word(show(x)) for setting, x in self.overrides.items()}
        command = replace(self, flags=_without(self.flags, *_OF_THE_MACHINE) | {"out": out or None})
        if None in (study, out, *overrides.values()):
            return command.of_stored(name)
        return replace(command, study=str(study), overrides=overrides)


def flag_words(flags: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in flags.items():
        flag = f"--{'no-' * (value is False)}{name.replace('_', '-')}"
        if value is not None:
            words += [flag] if isinstance(value, bool) else [flag, str(value)]
    return words


def _without(flags: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if name not in names}
