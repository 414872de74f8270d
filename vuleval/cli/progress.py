"""Progress on stderr: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click
from rich import console, progress

from vuleval.core.display import one_line
from vuleval.core.progress import Progress, duration

_FIRST_LINE_AFTER_S = 10
_LINE_EVERY_S = 30


def _start_bars() -> progress.Progress:
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("left:"),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True, markup=False, highlight=False, emoji=False),
        transient=True,
        redirect_stdout=False,
        # A training step on a CPU can outlast the default window, which would leave no estimate.
        speed_estimate_period=900,
    )
    bars.start()
    return bars


class TerminalProgress(Progress):
    def __init__(self) -> None:
        self._bars: progress.Progress | None = None

    def note(self, text: str) -> None:
        # While bars are shown, rich has replaced sys.stderr with something that prints above them.
        print(one_line(text), file=sys.stderr, flush=True)

    def warn(self, text: str) -> None:
        self.note(f"Warning: {text}")

    def agrees(self, question: str) -> bool:
        return sys.stdin.isatty() and sys.stderr.isatty() and click.confirm(one_line(question), err=True)

    @contextmanager
    def task(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        if not self._bars and not (total and sys.stderr.isatty()):
            yield self._lines(label, total)
            return
        bars = self._bars = self._bars or _start_bars()
        bar = bars.add_task(one_line(label), total=total)
        try:
            yield lambda amount: bars.advance(bar, amount)
        finally:
            bars.remove_task(bar)
            if not bars.tasks:
                self._bars = None
                bars.stop()

    def _lines(self, label: str, total: int) -> Callable[[int], None]:
        started = latest = time.monotonic()
        done = 0
        due = started + _FIRST_LINE_AFTER_S

        def advance(amount: int) -> None:
            nonlocal done, due, latest
            # This may be the first of a whole batch's results, so the rate is that of the work before it.
            if (now := time.monotonic()) >= due:
                due = now + (_LINE_EVERY_S if done else 1)
                if done and done + amount < total:
                    left = (latest - started) * (total - done) / done
                    self.note(f"{label}: {done:,} of {total:,}, about {duration(left)} left")
            done, latest = done + amount, now

        return advance
