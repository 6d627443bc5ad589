"""`lenet-bench ui`"""

import signal
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from lenet_bench.cli import options
from lenet_bench.errors import InputError, unknown
from lenet_bench.notices import note


def ui(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="The study to show.", show_default="the latest"),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, metavar="N", show_default="5000, or a free one"),
    ] = None,
    browser: Annotated[bool, typer.Option(help="In a terminal, open the page.")] = True,
    out: options.Out = Path(),
) -> None:
    """Show the workspace's runs in the MLflow UI, served to this machine only."""
    import webbrowser

    from lenet_bench.results.server import experiments, runs_page, serve

    workspace = out.absolute()
    ids = experiments(workspace)
    if name is not None and name not in ids:
        raise InputError(unknown("study", name, ids))
    shown = ids[name or next(iter(ids))]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the server stops with us
    note("starting MLflow")
    try:
        with serve(workspace, port) as (address, server):
            page = runs_page(address, shown)
            typer.echo(page)
            note("Ctrl-C stops it")
            if browser and sys.stdout.isatty():
                webbrowser.open(page)
            while server.poll() is None:
                time.sleep(0.2)  # on Windows, Ctrl-C cannot interrupt a wait
            raise typer.Exit(1 if server.returncode else 0)
    except KeyboardInterrupt:
        raise typer.Exit(130) from None
