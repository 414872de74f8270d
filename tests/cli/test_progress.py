import sys

import pytest

from vuleval.cli import progress


def test_results_that_come_in_batches_give_the_true_estimate(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(progress.time, "monotonic", lambda: now)
    with progress.TerminalProgress().task("scan", 1000) as advance:
        for _ in range(4):
            now += 30
            for _ in range(250):
                advance(1)
    assert capsys.readouterr().err.splitlines() == [
        "scan: 250 of 1,000, about 90 s left",
        "scan: 500 of 1,000, about 60 s left",
        "scan: 750 of 1,000, about 30 s left",
    ]


def test_bars_stay_until_the_last_task_ends_even_by_an_error(monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    terminal, stderr = progress.TerminalProgress(), sys.stderr
    with pytest.raises(KeyError), terminal.task("[red]runs", 2):
        with terminal.task("scan", 10):
            pass
        assert sys.stderr is not stderr
        raise KeyError
    assert sys.stderr is stderr
    said = capsys.readouterr().err
    assert "[red]runs" in said and "scan" in said
    hide_cursor, show_cursor = "\x1b[?25l", "\x1b[?25h"
    assert said.count(hide_cursor) == said.count(show_cursor) == 1
