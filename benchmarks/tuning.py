"""Verdicts from real training, where the truth is known: the last part of `benchmarks.verdicts`.

Under plain SGD `loss_scale` only multiplies the rate, so two variants that differ in it are one
design, and any winner is false. Every study draws its two scales and has seeds of its own.

python -m benchmarks.tuning [STUDIES]      It needs MNIST.
"""

import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from dataclasses import replace
from io import StringIO
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from lenet_bench.analysis.tables import tabulate
from lenet_bench.data.sources import DataOptions
from lenet_bench.execution.options import RunnerOptions
from lenet_bench.execution.runner import Runner
from lenet_bench.studies.planning import plan_study
from lenet_bench.studies.tuning import Tuning
from lenet_bench.workflows.rounds import follow_rounds

NET = {
    **{"dataset": "mnist", "train_size": 1000, "crop": True, "image_size": 8},
    **{"architecture": "mlp", "hidden": 32, "activation": "tanh"},
    **{"optimizer": "sgd", "epochs": 3, "batch_size": 8, "schedule": "cosine"},
}
PLANTED = {"hidden": 24}
SCALES = (10, 1000)
