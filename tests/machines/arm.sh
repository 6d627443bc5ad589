#!/usr/bin/env bash
# Builds a 64-bit ARM Python in the folder $1, and runs check.py on it under QEMU.
# Needs Debian 12 with the package qemu-user.
set -euo pipefail
checkout=$PWD
mkdir -p "$1" && cd "$1"

if [ ! -x python ]; then
  mkdir -p state/lists/partial cache/archives/partial root
  touch state/status
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::Cache=$PWD/cache"
    -o "Dir::State=$PWD/state" -o "Dir::State::status=$PWD/state/status")
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --no-install-recommends python3.11 libstdc++6 libgomp1
  for package in cache/archives/*.deb; do dpkg --extract "$package" root; done
  # With -0, Python takes this script for its own executable, and starts its workers with it.
  cat > python <<END
#!/bin/sh
export PYTHONHOME="$PWD/root/usr" PYTHONPATH="$PWD/site" NUMBA_CACHE_DIR="$PWD/compiled"
exec qemu-aarch64 -cpu neoverse-n1 -L "$PWD/root" -0 "$PWD/python" "$PWD/root/usr/bin/python3.11" "\$@"
END
  chmod +x python
fi

# Later builds of PyTorch for ARM bring CUDA with them.
uv pip install --quiet --target site --python-version 3.11 --python-platform aarch64-manylinux_2_28 \
  --reinstall-package lenet-bench "$checkout" "torch<2.10" \
  "$(uv pip freeze --quiet --python "$(command -v python)" | grep ^optuna==)"

python "$checkout/tests/machines/check.py" "$PWD/python"
