"""A workspace as release 1.1 wrote it, under Optuna 4.5 and MLflow 3.19.

Never make it again: every later release must open it. It has two studies. `searched` has a plugin,
a search with a run-off, `test_images: all` and a probe, and `module` has a module that was read.
To keep it small, the pages and all figures but one were left out.

`modules` is a second workspace, with the study `nets`, whose modules later releases read otherwise.
"""

import shutil
from pathlib import Path


def unpack(folder, name="workspace"):
    shutil.unpack_archive(Path(__file__).with_name(f"{name}-1.1.tar.xz"), folder, filter="data")
    return folder
