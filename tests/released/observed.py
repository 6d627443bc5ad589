"""What a release fixes for all later ones, as plain data.

The JSON files beside this one hold what the released code gave. A release adds to them, and only
`trainings.json` is ever made again: when `NUMERICS_REVISION` rises, by running this module.
"""

import hashlib
import inspect
import json
from pathlib import Path

import numpy as np
import typer

import lenet_bench
from lenet_bench.cli import app
from lenet_bench.data.dataset import take
from lenet_bench.data.prepare import prepare
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.data.splits import Splits
from lenet_bench.networks.build import build_network
from lenet_bench.networks.weights import initial_weights
from lenet_bench.recipes.choices import CHOICES
from lenet_bench.recipes.presets import PRESETS, make_recipe
from lenet_bench.results.run import Run
from lenet_bench.studies.keys import RangeKeys, SearchKeys, Study
from lenet_bench.training.loop import train
from lenet_bench.training.outcome import NUMERICS_REVISION

HERE = Path(__file__).parent
ENGINES = ("native", "torch")


def released(name):
    return json.loads((HERE / f"{name}.json").read_text("utf-8"))


def missing_columns(kind, report):
    """The released columns that a report's folder lacks, by file."""
    found = {name: (report / name).read_text("utf-8") for name in released("columns")[kind]}
    lacking = {
        name: set(columns) - set(found[name].partition("\n")[0].split(","))
        for name, columns in released("columns")[kind].items()
    }
    return {name: columns for name, columns in lacking.items() if columns}


def net(recipe):
    """A recipe's run id, and the network that the id stands for."""
    network = build_network(recipe)
    weights = initial_weights(network, recipe, seed=0)
    wiring = hashlib.sha256()
    for name, values in weights.items():
        wiring.update(f"{name}{values.shape}".encode() + np.sign(values).astype("i1").tobytes())
    return {
        "id": Run(recipe, 0, "data").id,
        "layers": [
            f"{x.name} {x.output} {x.activation} {x.parameters} {x.connections}"
            for x in network.layers
        ],
        "wiring": wiring.hexdigest()[:16],
    }


def training(preset, engine):
    """The losses of two epochs on 40 digits, and how far the weights moved."""
    batch_size = min(make_recipe(preset).batch_size, 8)
    recipe = make_recipe(preset, dataset="mnist-5k", train_size=40, epochs=2, batch_size=batch_size)
    data = prepare(load_dataset("mnist-5k", DataOptions()), recipe)
    data = Splits(data.train, None, take(data.test, np.arange(40)), data.classes)
    (outcome,) = train([(recipe, 0)], data, engine=engine)
    start = initial_weights(build_network(recipe, data.train.images.shape[1:]), recipe, 0)
    moved = sum(float(np.square(outcome.weights[name] - w).sum()) for name, w in start.items())
    return [outcome.metrics["train_loss"], outcome.metrics["test_loss"], moved**0.5]


def surface():
    """The names that a user's program can depend on, by where they are used."""
    names = {"lenet_bench": list(lenet_bench.__all__)}
    group = typer.main.get_command(app)
    for name, command in {"": group, **group.commands}.items():
        names[f"lenet-bench {name}".strip()] = [
            word if word.startswith("-") else f"argument {place}"
            for place, parameter in enumerate(command.params)
            for word in (*parameter.opts, *parameter.secondary_opts)
        ]
    model = lenet_bench.LeNet
    functions = [getattr(lenet_bench, name) for name in lenet_bench.__all__]
    functions += [model.__init__, model.forward, model.maps, model.loss, model.prepare]
    for function in filter(inspect.isfunction, functions):
        names[f"{function.__qualname__}()"] = [
            _parameter(place, parameter)
            for place, parameter in enumerate(inspect.signature(function).parameters.values())
        ]
    result = lenet_bench.StudyResult
    fields = (*result.__dataclass_fields__, *vars(result))
    names["StudyResult"] = [name for name in fields if not name.startswith("_")]
    names |= {keys.__name__: list(keys.model_fields) for keys in (Study, SearchKeys, RangeKeys)}
    return names | {f"{setting}:": list(values) for setting, values in CHOICES.items()}


def _parameter(place, parameter):
    bare = parameter.replace(annotation=parameter.empty)
    return str(bare) if parameter.kind >= parameter.KEYWORD_ONLY else f"{place}: {bare}"


if __name__ == "__main__":
    figures = {p: {engine: training(p, engine) for engine in ENGINES} for p in PRESETS}
    text = json.dumps({"revision": NUMERICS_REVISION, "presets": figures}, indent=1)
    (HERE / "trainings.json").write_text(text + "\n")
