"""A trained network as an MLflow model. This module is the model's flavour, which MLflow calls.

`mlflow.pytorch` gives back the module itself, and `mlflow.pyfunc` a predictor of raw pixels. It is
pickled, because an exported graph has no `.eval()` and cannot hold the preparation of images.
"""

import sys
from importlib.metadata import version
from inspect import signature
from pathlib import Path
from typing import Any

import mlflow
import numpy as np
import torch
from numpy.typing import NDArray

FLAVOR_NAME = "lenet_bench"


def log_model(experiment_id: str, run_id: str, model: torch.nn.Module) -> str:
    """Add the model to a finished run, and return its URI."""
    mlflow.set_experiment(experiment_id=experiment_id)
    flavor = sys.modules[__name__]
    logged = mlflow.models.Model.log(None, flavor, run_id=run_id, name="model", model=model)
    return logged.model_uri


def save_model(model: torch.nn.Module, path: str, mlflow_model: Any) -> None:
    # An MLflow that has no such parameter always pickles.
    has_formats = "serialization_format" in signature(mlflow.pytorch.save_model).parameters
    mlflow.pytorch.save_model(
        model,
        path,
        mlflow_model=mlflow_model,
        pip_requirements=[f"{p}=={version(p).partition('+')[0]}" for p in ("lenet-bench", "torch")],
        **({"serialization_format": "pickle"} if has_formats else {}),
    )
    mlflow_model.flavors["python_function"]["loader_module"] = __name__
    mlflow_model.save(Path(path, "MLmodel"))


class _Pixels:
    def __init__(self, model: Any) -> None:
        self._model = model

    def predict(self, data: Any, params: Any = None) -> NDArray:
        """(n, classes) scores for (n, height, width) or (n, channels, height, width) pixels.

        Pixels are in 0..255. Floats in 0..1 of the network's input shape are taken as prepared.
        """
        images = np.asarray(data)
        unit = images.dtype.kind == "f" and images.max() <= 1
        if unit and images.shape[1:] == self._model.input_shape:
            inputs = torch.tensor(images, dtype=torch.float32)
        elif images.min() >= 0 and images.max() <= 255:
            inputs = self._model.prepare((images * (255.0 if unit else 1)).round().astype(np.uint8))
        else:
            raise ValueError(f"pixels are in 0..255, not {images.min():g}..{images.max():g}")
        with torch.no_grad():
            return self._model(inputs).numpy()


def _load_pyfunc(path: str, model_config: Any = None) -> _Pixels:
    return _Pixels(mlflow.pytorch.load_model(str(Path(path).parent)))
