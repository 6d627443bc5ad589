"""`lenet-bench runs`"""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from lenet_bench.cli import options
from lenet_bench.errors import InputError, unknown
from lenet_bench.notices import counted

if TYPE_CHECKING:
    from lenet_bench.results.store import Store
    from lenet_bench.results.usage import Footprint

_SHOWN = 20


def runs(
    report: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="List the runs of this report.")
    ] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Delete the records that no report uses, if you agree.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="With --prune, do not ask.")] = False,
    out: options.Out = Path(),
) -> None:
    """List the workspace's studies and runs with their size, or delete the unused runs."""
    from lenet_bench.results import usage
    from lenet_bench.results.store import Store

    store = Store(out)
    if not store.folder.is_dir():
        raise InputError(f"there are no runs in {store.workspace}; --out names the workspace")
    if (report and prune) or (yes and not prune):
        raise InputError("--prune takes no report's name, and --yes needs --prune")
    if prune:
        _prune(store, yes)
        return
    found = usage.usage(store)
    if report:
        if report not in found.reports:
            raise InputError(unknown("report", report, found.reports))
        _print_entries(found.reports[report])
    else:
        rows = [*found.reports.items(), ("(in no report)", found.unused)]
        _print(("report", "size", "records"), ((n, _size(own), _kinds(own)) for n, own in rows))
        typer.echo("\nList a report's runs with: lenet-bench runs NAME")


def _prune(store: "Store", agreed: bool) -> None:
    from lenet_bench.results.usage import prunable, prune

    if not (unused := prunable(store)):
        typer.echo("There is no unused record to delete.")
        return
    _print_entries(unused[:_SHOWN])
    if len(unused) > _SHOWN:
        typer.echo(f"and {len(unused) - _SHOWN:,} more")
    typer.echo(
        f"\nNo report uses {_kinds(unused)}, of {_size(unused)}. That includes those of a study "
        "that is running or was interrupted. Their weights will be lost."
    )
    gone = prune(store, unused) if agreed or typer.confirm("Delete them?") else []
    typer.echo(f"Deleted {counted(len(gone), 'record')}, of {_size(gone)}.")


def _print_entries(entries: Sequence["Footprint"]) -> None:
    rows = ((e.id, _size([e]), e.kind, e.status, e.dataset, e.seed) for e in entries)
    _print(("run", "size", "kind", "status", "data", "seed"), rows)


def _print(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*header, box=None, pad_edge=False)
    table.columns[0].overflow, table.columns[1].justify = "fold", "right"
    for row in rows:
        table.add_row(*(Text("" if cell is None else str(cell)) for cell in row))
    Console(highlight=False).print(table)


def _size(entries: Iterable["Footprint"]) -> str:
    return decimal(sum(entry.size for entry in entries))


def _kinds(entries: Iterable["Footprint"]) -> str:
    counts = Counter(entry.kind for entry in entries)
    return ", ".join(counted(count, kind) for kind, count in counts.most_common()) or "none"
