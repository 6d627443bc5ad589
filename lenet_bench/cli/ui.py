"""`lenet-bench ui`"""

import signal
import sys
from pathlib import Path
from threading import Thread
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

    from lenet_bench.tracking.server import entrance, listen, open_experiments, serve

    try:
        with listen(port) as listener:
            ids = open_experiments(out.absolute())
            if name is not None and name not in ids:
                raise InputError(unknown("study", name, ids))
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            address = entrance(listener, ids[name or next(iter(ids))])
            typer.echo(address)
            note("Ctrl-C stops it")
            if browser and sys.stdout.isatty():
                # A browser in the terminal does not return until it is closed.
                Thread(target=webbrowser.open, args=[address], daemon=True).start()
            serve(listener)
    except KeyboardInterrupt:
        raise typer.Exit(130) from None
