#!/usr/bin/env bash
# Installs the lowest version that pyproject.toml allows of each dependency, in the folder $1, and
# runs a study there with a search, MLflow and a report.
set -euo pipefail
checkout=$PWD
mkdir -p "$1" && cd "$1"

uv venv --quiet --allow-existing --python python3.11 venv
uv pip compile --quiet --python venv --resolution lowest-direct "$checkout/pyproject.toml" > lowest.txt
uv pip install --quiet --python venv --exact --requirement lowest.txt \
  --reinstall-package lenet-bench "$checkout"

python "$checkout/tests/machines/check.py" --alone "$PWD/venv/bin/python"
