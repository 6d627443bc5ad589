"""Modules as people write them: a line for the layers, and a line for `forward`."""

import textwrap

HEADER = """\
import random
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
"""
SMALL = "s.c = nn.Conv2d(1, 4, 5, 3); s.f = nn.Linear(64, 10)"
"""On 28×28 images its maps are 8×8, and `f` takes them once they are pooled."""


def source(forward, layers=SMALL, arguments=""):
    """`forward` is on line 11."""
    return (
        f"{HEADER}class Net(nn.Module):\n    def __init__(s{arguments}):\n"
        f"        super().__init__()\n        {layers}\n    def forward(s, x):\n"
        f"{textwrap.indent(forward, 8 * ' ')}\n"
    )


def class_of(text):
    namespace = {"__name__": "__main__"}
    exec(text, namespace)
    return namespace["Net"]
