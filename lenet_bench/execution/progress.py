"""Progress with the time left: a live bar on a terminal, and a line a minute elsewhere."""

from datetime import timedelta
from time import monotonic
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from lenet_bench.notices import note

_PLAIN_INTERVAL = 60


class ProgressDisplay:
    def __init__(self, title: str) -> None:
        self._title = title
        self._began = self._printed = monotonic()
        console = Console(stderr=True)
        self._live = console.is_interactive or console.is_jupyter
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[status]}"),
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(title, status="")

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._bar.stop()

    def show(self, finished: int, under_way: float, known: int, to_come: float) -> None:
        """`under_way` adds up the shares of their epochs that unfinished runs have done.

        `to_come` estimates the runs that will follow the `known` ones.
        """
        done, total = finished + under_way, known + round(to_come)
        status = f"{finished:,} of {'about ' * (total > known)}{total:,} runs"
        if done:
            left = (monotonic() - self._began) * (total - done) / done
            status += f", about {timedelta(seconds=round(left))} left"
        if self._live:
            self._bar.update(self._task, total=total, completed=done, status=status, refresh=True)
        elif monotonic() - self._printed >= _PLAIN_INTERVAL:
            self._printed = monotonic()
            note(f"{self._title}: {status}")
