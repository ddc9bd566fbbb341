"""Notes and progress bars, on standard error so that standard output stays clean for JSON."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

LOG_SECONDS = 30  # between lines, where there is no terminal to draw a bar in

Advance = Callable[[float, str], None]  # the share that is done, and a few words on how it goes


class Reporter:
    def __init__(self, *, quiet: bool = False) -> None:
        # Markup is off because notes quote users' class and file names.
        self._console = Console(
            stderr=True, quiet=quiet, markup=False, emoji=False, highlight=False, soft_wrap=True
        )

    def note(self, text: str) -> None:
        self._console.print(text)

    @contextmanager
    def bar(self, title: str) -> Iterator[Advance]:
        progress = Progress(
            TextColumn("{task.description:<10}"),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
            TextColumn("{task.fields[detail]}", markup=False),
            console=self._console,
            disable=not self._console.is_terminal,
            refresh_per_second=2,
            speed_estimate_period=600,  # some stages advance only once in minutes
            redirect_stdout=False,
        )
        task, logged = progress.add_task(title, total=1, detail=""), time.monotonic()

        def advance(share: float, detail: str) -> None:
            nonlocal logged
            progress.update(task, completed=share, detail=detail)
            if progress.disable and time.monotonic() - logged > LOG_SECONDS:
                logged = time.monotonic()
                seconds = progress.tasks[0].time_remaining
                left = "" if seconds is None else f", {timedelta(seconds=round(seconds))} left"
                self.note(f"{title} {share:.0%}{left}. {detail}")

        with progress:
            yield advance
