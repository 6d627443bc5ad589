"""`lenet-bench new`: a starter study, with the schema that gives editors completion."""

import json
import os
import re
import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

from lenet_bench.errors import InputError, unknown
from lenet_bench.notices import note, warn
from lenet_bench.studies.shipped import shipped_studies

STARTER = """\
# yaml-language-server: $schema=study.schema.json
# `lenet-bench list` shows every preset, setting and value.
question: Does the activation matter in LeNet-5?

base: lenet5-modern      # the preset that every variant starts from

set:                     # settings for every variant
  dataset: mnist-5k      # embedded; or mnist, usps, ..., or a path to your own
  epochs: 5
  batch_size: 32
  schedule: cosine       # the rate ends at zero, so that the last epoch is not a lucky one

grid:                    # every combination of these values
  activation: [relu, scaled-tanh]

seeds: 5                 # more seeds give narrower intervals

# Instead of the grid, or crossed with it, use one of these designs:
# variants:              # just these
#   modern: {}
#   original: {base: lenet5}
# ablate:                # the base, then one change at a time
#   pooling: [average, stride]
#   dropout: 0.25
# ladder:                # changes piled up in order; attribute: runs every subset of them instead
#   shifts: {augment: shift}
#   wider: {width: 2}

# Every seed finds its own learning rate, on validation images, unless you set lr.
"""

ABLATION = """\
# yaml-language-server: $schema=study.schema.json
{reading}
question: {question}

base: {base}

set:                     # for every variant; `lenet-bench list` shows the other settings
  dataset: {dataset:13} # embedded; or mnist, usps, ..., or a path to your own
  epochs: {epochs}
  batch_size: {batch_size}
  schedule: {schedule:12} # the rate ends at zero, so that the last epoch is not a lucky one

variants:                # each is compared with the first
{variants}

seeds: {seeds:<17} # more seeds give narrower intervals
"""


def new(
    file: Annotated[Path, typer.Argument(help="The study file to write.")] = Path("study.yaml"),
    like: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="STUDY|FILE.py:CLASS",
            help="Copy a shipped study instead, or ablate each choice in your own module.",
        ),
    ] = None,
) -> None:
    """Write a commented starter study, and beside it the JSON Schema for editors."""
    from lenet_bench.processes import command_line
    from lenet_bench.results.report_folder import free_name
    from lenet_bench.studies.naming import checked_name
    from lenet_bench.studies.schema import SCHEMA_FILE, study_schema

    if file.suffix.lower() not in (".yaml", ".yml"):
        file = Path(f"{file}.yaml")
    checked_name(file.stem)
    schema = json.dumps(study_schema(), indent=1).encode() + b"\n"
    shipped = shipped_studies()
    if like is None:
        content = STARTER.encode()
    elif like.lower() in shipped:
        content = shipped[like.lower()].read_bytes()
    elif ":" in like or like.lower().endswith(".py"):
        content = _ablation(like, file.parent).encode()
    else:
        raise InputError(unknown("study", like, shipped))
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("xb") as stream:
            stream.write(content)
        beside = file.with_name(SCHEMA_FILE)
        if beside.exists() and beside.read_bytes() != schema:
            note(f"Moved the other {beside} to {beside.rename(free_name(beside, '.json'))}")
        beside.write_bytes(schema)
    except OSError as error:
        raise InputError(f"cannot write {error.filename or file}: {error.strerror}") from None
    command = command_line(["lenet-bench", "run", str(file)])
    print(f"Wrote {file} and {SCHEMA_FILE}. Next: {command}")


def _ablation(reference: str, folder: Path) -> str:
    """The study of a module, which is named from the current folder, for a file in `folder`."""
    from lenet_bench.inference.ablation import ablation_of
    from lenet_bench.inference.modules import resolve_base
    from lenet_bench.recipes.registry import Registry

    registry = Registry()
    base = resolve_base(reference, Path.cwd(), registry)
    preset, study = registry.presets[base], ablation_of(base, registry)
    note(f"{base}: {preset.description}")
    for warning in preset.warnings:
        warn(warning)
    if preset.input and preset.input[0] == 3:
        warn(f"{base} takes colour images, so set dataset: to such images of your own")
    place, _, name = base.rpartition(":")
    if place.lower().endswith(".py"):
        place = Path(
            os.path.relpath(Path(place).expanduser().resolve(), folder.resolve())
        ).as_posix()
    variants = []
    for label, settings in study["variants"].items():
        pairs = ", ".join(f"{setting}: {_yaml(value)}" for setting, value in settings.items())
        variants.append(f"  {label}: {{{pairs}}}")
    sentences = " ".join((f"{preset.description}.", *preset.departures))
    if own := ", ".join(f"{name}: {_yaml(x)}" for name, x in registry.arguments.items()):
        sentences += f" Its constructor's arguments are settings too: {own}."
    return ABLATION.format(
        reading=textwrap.indent(textwrap.fill(sentences, 98, break_on_hyphens=False), "# "),
        question=_yaml(study["question"].replace(base, name)),
        base=_yaml(f"{place}:{name}"),
        variants="\n".join(variants),
        seeds=study["seeds"],
        **study["set"],
    )


def _yaml(value: Any) -> str:
    plain = isinstance(value, str) and re.fullmatch(r"[\w.][\w./? -]*(:\w+)?", value)
    return value if plain else json.dumps(value, ensure_ascii=False)
