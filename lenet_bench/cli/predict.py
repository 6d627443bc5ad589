"""`lenet-bench predict`"""

import json
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lenet_bench.cli import options
from lenet_bench.errors import InputError
from lenet_bench.notices import note

if TYPE_CHECKING:
    from lenet_bench.inference.prediction import Prediction


def predict(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run id, or a unique prefix.")],
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Photos or drawings.")],
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a list of {file, label, confidence, digits}.")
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
    from lenet_bench.results.store import Store

    record = Store(out).find(run)

    from lenet_bench.inference.models import plugins_for
    from lenet_bench.inference.prediction import Predictor

    predictor = Predictor(record, plugins_for(record, plugins or []))
    if maps:
        _make_folder(maps)
    answers: list[dict[str, Any]] = []
    width = max(len(_shown(image)) for image in images)
    for image in images:
        answers.append({"file": str(image), "label": None, "confidence": None, "digits": []})
        try:
            prediction = predictor.predict(image)
        except InputError as error:
            note(f"error: {error}")
            answers[-1]["error"] = str(error)
            continue
        digits = prediction.digits
        answers[-1] |= _answer(prediction) | {"digits": [_answer(digit) for digit in digits]}
        if not as_json:
            line = f"{_shown(image):{width}}  {prediction.label}  {prediction.confidence:.1%}"
            each = ", ".join(f"{digit.label}: {digit.confidence:.0%}" for digit in digits)
            typer.echo(f"{line}  ({each})" if len(digits) > 1 else line)
        if maps:
            from lenet_bench.reports.layer_maps import draw_layer_maps

            for number, digit in enumerate(digits, 1):
                which = f"-digit{number}" if len(digits) > 1 else ""
                title = _shown(Path(image.name)) + which.replace("-digit", ", digit ")
                shown = digit.seen, predictor.maps(digit), digit.probabilities, digit.label
                figure = _save(maps, f"{image.stem}{which}-maps", draw_layer_maps(title, *shown))
                note(f"Saved {figure}")
    if as_json:
        typer.echo(json.dumps(answers, indent=2))
    if any("error" in answer for answer in answers):
        raise typer.Exit(2)


def _shown(path: Path) -> str:
    return typer.format_filename(path)


def _answer(prediction: "Prediction") -> dict[str, Any]:
    return {"label": prediction.label, "confidence": round(prediction.confidence, 4)}


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--maps needs a folder, and {folder} gave: {error.strerror}") from None


def _save(folder: Path, stem: str, png: bytes) -> Path:
    """Under a numbered name if another file has its own."""
    paths = (folder / f"{stem}{f'-{n}' if n > 1 else ''}.png" for n in count(1))
    path = next(path for path in paths if not path.exists() or path.read_bytes() == png)
    path.write_bytes(png)
    return path
