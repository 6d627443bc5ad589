"""`lenet-bench new`: a starter study, with the schema that gives editors completion."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from lenet_bench.errors import InputError, unknown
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
#   decay: {schedule: cosine}

# To judge each variant at its own best rate, tune it first, on validation data:
# search:
#   trials: 12
#   space:
#     lr: {low: 1e-4, high: 1e-1, log: true}
"""


def new(
    file: Annotated[Path, typer.Argument(help="The study file to write.")] = Path("study.yaml"),
    like: Annotated[
        str | None, typer.Option("--from", metavar="STUDY", help="Copy a shipped study instead.")
    ] = None,
) -> None:
    """Write a commented starter study, and beside it the JSON Schema for editors."""
    from lenet_bench.studies.naming import checked_name
    from lenet_bench.studies.schema import SCHEMA_FILE, study_schema

    if file.suffix.lower() not in (".yaml", ".yml"):
        file = Path(f"{file}.yaml")
    checked_name(file.stem)
    shipped = shipped_studies()
    if like is not None and like.lower() not in shipped:
        raise InputError(unknown("study", like, shipped))
    content = shipped[like.lower()].read_bytes() if like else STARTER.encode()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("xb") as stream:
            stream.write(content)
        file.with_name(SCHEMA_FILE).write_text(json.dumps(study_schema(), indent=1) + "\n")
    except OSError as error:
        raise InputError(f"cannot write {error.filename or file}: {error.strerror}") from None
    print(f"Wrote {file} and {SCHEMA_FILE}. Next: lenet-bench run {shlex.quote(str(file))}")
