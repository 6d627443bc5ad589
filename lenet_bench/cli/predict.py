"""`lenet-bench predict`"""

import json
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from lenet_bench.cli import options
from lenet_bench.errors import InputError
from lenet_bench.notices import note


def predict(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run id, or a unique prefix.")],
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Photos or drawings.")],
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a list of {file, label, confidence}.")
    ] = False,
    maps: Annotated[
        Path | None,
        typer.Option(
            "--maps", metavar="DIR", help="Save what the network saw, and each layer's maps, here."
        ),
    ] = None,
    plugins: options.Plugins = None,
    out: options.Out = Path(),
) -> None:
    """Label your own pictures with a trained run."""
    from lenet_bench.recipes.plugins import load_entry_points, load_plugin
    from lenet_bench.results.store import Store

    record = Store(out).find(run)
    load_entry_points()
    for plugin in plugins or []:
        load_plugin(plugin)

    from lenet_bench.inference.prediction import Predictor

    predictor = Predictor(record)
    figures = _figure_paths(maps, images) if maps else {}
    answers: list[dict[str, Any]] = []
    width = max(len(_shown(image)) for image in images)
    for image in images:
        answers.append({"file": str(image), "label": None, "confidence": None})
        try:
            prediction = predictor.predict(image)
        except InputError as error:
            note(f"error: {error}")
            answers[-1]["error"] = str(error)
            continue
        answers[-1] |= {"label": prediction.label, "confidence": round(prediction.confidence, 4)}
        if not as_json:
            typer.echo(f"{_shown(image):{width}}  {prediction.label}  {prediction.confidence:.1%}")
        if maps:
            from lenet_bench.reports.layer_maps import draw_layer_maps

            title, layers = _shown(Path(image.name)), predictor.maps(prediction)
            shares, label = prediction.probabilities, prediction.label
            figures[image].write_bytes(
                draw_layer_maps(title, prediction.seen, layers, shares, label)
            )
            note(f"Saved {figures[image]}")
    if as_json:
        typer.echo(json.dumps(answers, indent=2))
    if any("error" in answer for answer in answers):
        raise typer.Exit(2)


def _shown(path: Path) -> str:
    return typer.format_filename(path)


def _figure_paths(folder: Path, images: list[Path]) -> dict[Path, Path]:
    """A name for each image's figure, numbered if an image or another figure has it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--maps needs a folder, and {folder} gave: {error.strerror}") from None
    taken = {str(image.absolute()).casefold() for image in images}
    paths = {}
    for image in dict.fromkeys(images):
        names = (f"{image.stem}-maps{f'-{n}' if n > 1 else ''}.png" for n in count(1))
        free = (folder / n for n in names if str((folder / n).absolute()).casefold() not in taken)
        paths[image] = next(free)
        taken.add(str(paths[image].absolute()).casefold())
    return paths
