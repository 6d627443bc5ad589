"""Drives the real command, in a process of its own or, much faster, in this one."""

import os
import socket
import subprocess
import sys
import time
from contextlib import chdir

from typer.testing import CliRunner

COMMAND = [sys.executable, "-m", "lenet_bench"]


def start(*arguments, cwd, env=None, **options):
    """The command as a running process, with its output piped as text."""
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process, status=0):
    """Wait for a started command, and check its exit status unless that is None."""
    try:
        stdout, stderr = process.communicate(timeout=900)
    finally:
        process.kill()
    return _checked(process.args, process.returncode, stdout, stderr, status)


def lenet_bench(*arguments, cwd, status=0, env=None, **options):
    """Run the command to its end. The result has `stdout`, `stderr` and `returncode`."""
    return finish(start(*arguments, cwd=cwd, env=env, **options), status)


def invoke(*arguments, cwd, status=0, env=None):
    """The same in this process, which saves the imports. Plugins that it loads stay loaded."""
    from lenet_bench.cli import app

    words = list(map(str, arguments))
    with chdir(cwd):
        result = CliRunner().invoke(
            app, words, env=env, catch_exceptions=False, prog_name="lenet-bench"
        )
    return _checked(words, result.exit_code, result.stdout, result.stderr, status)


def _checked(arguments, returncode, stdout, stderr, status):
    assert status in (None, returncode), f"exit status {returncode}\n{stdout}\n{stderr}"
    assert "Traceback (most recent call last)" not in stderr, stderr
    return subprocess.CompletedProcess(arguments, returncode, stdout, stderr)


def wait_until(condition, *processes):
    """Return once `condition()` holds. Fails if one of `processes` ends first."""
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        for process in processes:
            assert process.poll() is None or condition(), process.communicate()
        time.sleep(0.02)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
