"""The commands: parse, call, print. Each imports what it needs only once it is called."""

import _thread
import sys
import threading
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from lenet_bench.cli.describe import describe
from lenet_bench.cli.listing import list_all
from lenet_bench.cli.new import new
from lenet_bench.cli.predict import predict
from lenet_bench.cli.report import report
from lenet_bench.cli.reproduce import reproduce
from lenet_bench.cli.run import run
from lenet_bench.cli.runs import runs
from lenet_bench.cli.ui import ui
from lenet_bench.errors import InputError
from lenet_bench.notices import note, prepare_streams


class _Commands(TyperGroup):
    """Turns what is not a bug into one message and an exit status."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            note(f"error: {error}")
            raise typer.Exit(2) from None
        except KeyboardInterrupt:
            note(f"\nInterrupted.{_reassurance(ctx)}")
            raise typer.Exit(130) from None
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            note(f"error: {place}{error.strerror or error}.{_reassurance(ctx)}")
            raise typer.Exit(1) from None


def _reassurance(ctx: Any) -> str:
    trains = ctx.invoked_subcommand in ("run", "reproduce")
    return " Finished runs are kept, and the same command carries on from them." if trains else ""


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"lenet-bench {version('lenet-bench')}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """Does this design choice in a LeNet matter, by how much, and how sure can you be?

    Start with: lenet-bench run pooling
    """


app.command()(new)
app.command()(run)
app.command()(report)
app.command()(reproduce)
app.command()(runs)
app.command()(describe)
app.command("list")(list_all)
app.command()(predict)
app.command()(ui)


def _repeat_a_lost_interrupt(ignored: Any) -> None:
    """Python drops a Ctrl-C that arrives while it is finalising an object."""
    if isinstance(ignored.exc_value, KeyboardInterrupt):
        threading.Timer(0.01, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(ignored)


def main() -> None:
    sys.unraisablehook = _repeat_a_lost_interrupt
    prepare_streams()
    app(prog_name="lenet-bench")
