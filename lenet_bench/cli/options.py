"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from lenet_bench.errors import InputError, unknown

_VERDICTS = ("better", "worse", "equivalent", "inconclusive", "identical")
_WHERE = "Data and workspace"
_HOW = "Computing"
_TRACKING = "MLflow"


def _studies(incomplete: str) -> list[str]:
    from lenet_bench.studies.shipped import shipped_studies

    # With no suggestion, the shell completes file names.
    return [name for name in shipped_studies() if incomplete and name.startswith(incomplete)]


def _settings(incomplete: str) -> list[str]:
    from lenet_bench.recipes.recipe import Recipe

    return [f"{name}=" for name in Recipe.model_fields if name.startswith(incomplete)]


def _word(value: str) -> str:
    return value.strip().lower()


def _verdicts(given: list[str] | None) -> list[str]:
    words = [_word(word) for text in given or () for word in text.split(",")]
    for word in words:
        if word not in _VERDICTS:
            raise InputError(f"--fail-on: {unknown('verdict', word, _VERDICTS)}")
    return words


Study = Annotated[
    str,
    typer.Argument(
        metavar="STUDY", help="A study file, or a shipped study's name.", autocompletion=_studies
    ),
]
Set = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.", autocompletion=_settings
    ),
]
Seeds = Annotated[int | None, typer.Option("--seeds", metavar="N", help="Use seeds 0 to N-1.")]
StudySeeds = Annotated[
    str | None,
    typer.Option(
        "--seeds",
        metavar="N",
        help="Use seeds 0 to N-1, or with auto as many as the verdicts need.",
        autocompletion=lambda: ["auto"],
    ),
]
TestImages = Annotated[
    str | None,
    typer.Option(
        "--test-images",
        metavar="SET",
        help="Judge on the official test set, or on all images that a net has not trained on.",
        autocompletion=lambda: ["official", "all"],
    ),
]
Tune = Annotated[
    bool | None,
    typer.Option(
        "--tune/--no-tune",
        help="Let every seed find its own learning rate.",
        show_default="in a comparison that has no search and sets no lr",
    ),
]
Name = Annotated[
    str | None,
    typer.Option("--name", metavar="NAME", help="Name the report's folder and the experiment."),
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE", help="Load a plugin file. Repeatable."),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show what would be trained, and write nothing.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result's tables as JSON.")]
FailOn = Annotated[
    list[str] | None,
    typer.Option(
        "--fail-on",
        metavar="VERDICT",
        help="Exit with status 3 if a comparison has this verdict. Repeatable.",
        callback=_verdicts,
        autocompletion=lambda: list(_VERDICTS),
    ),
]

Out = Annotated[
    Path,
    typer.Option(
        "--out",
        metavar="DIR",
        help="The workspace, which holds runs/, reports/ and mlflow.db.",
        show_default="the current folder",
        callback=lambda path: path.expanduser(),
        rich_help_panel=_WHERE,
    ),
]
DataDir = Annotated[
    Path | None,
    typer.Option(
        "--data-dir",
        metavar="DIR",
        help="A torchvision root, which may be read-only.",
        show_default="LENET_BENCH_DATA, or your cache folder",
        rich_help_panel=_WHERE,
    ),
]
Mirror = Annotated[
    str | None,
    typer.Option(
        "--mirror",
        metavar="URL",
        help="Download missing data sets from here.",
        show_default="LENET_BENCH_MIRROR, or their publishers",
        rich_help_panel=_WHERE,
    ),
]

Force = Annotated[
    bool, typer.Option("--force", help="Train again what has a record.", rich_help_panel=_HOW)
]
Workers = Annotated[
    int | None,
    typer.Option(
        "--workers",
        metavar="N",
        help="How many runs to train at once on the CPU.",
        show_default="one a core",
        rich_help_panel=_HOW,
    ),
]
Engine = Annotated[
    str,
    typer.Option(
        "--engine",
        metavar="NAME",
        help="auto, native (fused CPU kernels) or torch.",
        callback=_word,
        autocompletion=lambda: ["auto", "native", "torch"],
        rich_help_panel=_HOW,
    ),
]
Device = Annotated[
    str,
    typer.Option(
        "--device",
        metavar="NAME",
        help="auto, cpu, cuda (every GPU), or one PyTorch device such as cuda:1.",
        callback=_word,
        autocompletion=lambda: ["auto", "cpu", "cuda"],
        rich_help_panel=_HOW,
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        "--scheduler",
        metavar="ADDRESS",
        help="Train on a Dask cluster, such as tcp://head:8786.",
        rich_help_panel=_HOW,
    ),
]

TrackingUri = Annotated[
    str | None,
    typer.Option(
        "--tracking-uri",
        metavar="URI",
        help="Log to this MLflow server or database.",
        show_default="mlflow.db in the workspace",
        rich_help_panel=_TRACKING,
    ),
]
NoTracking = Annotated[
    bool, typer.Option("--no-tracking", help="Do not log to MLflow.", rich_help_panel=_TRACKING)
]
LogModels = Annotated[
    bool,
    typer.Option(
        "--log-models", help="Log each network as an MLflow model.", rich_help_panel=_TRACKING
    ),
]
