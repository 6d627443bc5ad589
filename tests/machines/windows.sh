#!/usr/bin/env bash
# Builds a Windows Python in the folder $1, and runs check.py on it under Wine.
# Needs micromamba, and Debian's packages wine, wine64 and gcc-mingw-w64-x86-64-win32.
set -euo pipefail
checkout=$PWD
mkdir -p "$1" && cd "$1"
export WINEPREFIX=$PWD/prefix WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml=;ucrtbase=n,b"
export WINEPATH="Z:$PWD/py;Z:$PWD/py/Library/bin"
export KMP_AFFINITY=disabled  # else PyTorch asks Wine 8 about NUMA nodes, which it cannot answer
trap 'wineserver --kill || true' EXIT  # it fails if the server has already left

if [ ! -f py/bcryptprimitives.dll ]; then
  micromamba create --quiet --yes --prefix "$PWD/py" --platform win-64 -c conda-forge python=3.12
  wine winecfg -v win10
  # Wine 8 lacks what Python's WMI module and its copying of files call, and the source of
  # randomness of wheels in Rust.
  rm py/DLLs/_wmi.pyd
  echo "import _winapi; del _winapi.CopyFile2" > py/Lib/sitecustomize.py
  x86_64-w64-mingw32-gcc -shared -o py/bcryptprimitives.dll -x c - -ladvapi32 <<END
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) {
    return SystemFunction036(data, size);
}
END
fi

uv pip install --quiet --target py/Lib/site-packages --python-version 3.12 --python-platform windows \
  --reinstall-package lenet-bench "$checkout" \
  "$(uv pip freeze --quiet --python "$(command -v python)" | grep ^optuna==)"

python "$checkout/tests/machines/check.py" wine "$PWD/py/python.exe"
