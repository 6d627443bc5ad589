"""What a report's folder carries so that whoever receives it can run the study again."""

import os
from contextlib import suppress
from io import StringIO
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML

from lenet_bench.analysis.tables import portable
from lenet_bench.inference.modules import REFERENCE, is_module
from lenet_bench.recipes.registry import plain_name
from lenet_bench.studies.changes import Change
from lenet_bench.studies.command import NEXT_STUDY, STORED_STUDY
from lenet_bench.studies.plan import Plan


class Bundle(NamedTuple):
    files: dict[str, bytes]
    """The study and its code, by path within the folder."""
    lacking: list[str]
    """Sentences on what the study needs and the folder cannot carry."""


def bundle(plan: Plan, next_step: Change | None = None) -> Bundle:
    """With the study of the next step too, if no flags can take that."""
    code = _Code(plan.folders)
    study = code.carried(plan.resolved)
    files = {STORED_STUDY: _yaml(study)}
    if next_step and not next_step.fits_flags(plan):
        files[NEXT_STUDY] = _yaml(code.carried(next_step.applied_to(plan)))
    return Bundle(files | code.files, _lacking(plan, study))


def _yaml(study: dict[str, Any]) -> bytes:
    yaml, text = YAML(), StringIO()
    yaml.default_flow_style = None
    yaml.width = 4096  # a label folded over two lines would no longer be a key
    yaml.dump(portable(study), text)
    return text.getvalue().encode()


class _Code:
    """The Python files that a study names, and those beside them that they import."""

    def __init__(self, folders: tuple[Path, ...]) -> None:
        self.files: dict[str, bytes] = {}
        self._folders = folders
        self._homes: dict[Path, Path] = {}

    def carried(self, value: Any, key: str = "") -> Any:
        """The study, with each file named by its place in the report's folder."""
        if isinstance(value, dict):
            return {name: self.carried(x, name) for name, x in value.items()}
        if isinstance(value, list | tuple):
            return [self.carried(x, key) for x in value]
        if key == "plugins" and isinstance(value, str):
            return self._take(value)
        found = key == "base" and REFERENCE.fullmatch(str(value))
        return f"{self._take(found[1])}:{found[2]}" if found else value

    def _take(self, name: str) -> str:
        """A file from outside the study's folder goes into a numbered folder under `code/`."""
        path = next(filter(Path.is_file, (folder / name for folder in self._folders)), None)
        if path is None:  # an installed package
            return name
        home, source = Path(os.path.normpath(name)).parent, path.resolve().parent
        if home.anchor or ".." in home.parts or self._homes.get(home, source) != source:
            known = (place for place, other in self._homes.items() if other == source)
            home = next(known, Path("code", str(len(self._homes) + 1)))
        self._homes[home] = source
        finder = ModuleFinder([str(source)])
        with suppress(SyntaxError, ImportError):
            finder.run_script(str(source / path.resolve().name))
        beside = (module.__file__ for module in finder.modules.values())  # type: ignore[attr-defined]
        for file in map(Path, filter(None, beside)):
            if file.suffix == ".py":
                self.files[(home / file.relative_to(source)).as_posix()] = file.read_bytes()
        self.files[(home / path.name).as_posix()] = path.read_bytes()
        return (home / path.name).as_posix()


def _lacking(plan: Plan, study: dict[str, Any]) -> list[str]:
    data = {portable(v.recipe.dataset): v.fingerprint for v in plan.variants}
    lines = [
        f"The data is not copied: put {name} (fingerprint {fingerprint}) at that path from here."
        for name, fingerprint in data.items()
        if plain_name(name) not in plan.registry.names("dataset")
    ]
    chosen = (
        item for v in plan.variants for item in v.recipe.plugin_choices() if not is_module(v.preset)
    )
    objects = any("()" in variant.preset for variant in plan.variants)
    if objects or (any(chosen) and not study.get("plugins")):
        lines.append(
            "It also needs code that no file of the study holds: an installed package's, or that "
            "of the program that ran it."
        )
    return lines
