"""Results on stdout."""

import json
import shutil
import sys
from collections.abc import Iterable
from datetime import datetime

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from vuleval.cli.options import shared
from vuleval.core.display import one_line
from vuleval.documents.document import Score, Table, cell_text

_LOG_WIDTH = 160


def print_json(value: object) -> None:
    print(json.dumps(value, indent=1, allow_nan=False, default=datetime.isoformat))


def _columns(table: Table, room: int) -> list[list[str]]:
    """Each column's cells as text. Where they would not fit, intervals go from the right, but never the first."""
    cells = [list(column) for column in zip(*table.rows, strict=True)] or [[] for _ in table.header]
    texts = [[one_line(cell_text(cell)) for cell in column] for column in cells]
    scored = [at for at, column in enumerate(cells) if any(isinstance(cell, Score) for cell in column)]
    for at in reversed(scored[1:]):
        if sum(max(map(len, [name, *column])) + 2 for name, column in zip(table.header, texts, strict=True)) > room:
            texts[at] = [cell_text(cell.value if isinstance(cell, Score) else cell) for cell in cells[at]]
    return texts


def print_tables(tables: Iterable[Table]) -> None:
    for table in tables:
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, padding=(0, 0, 0, 1))
        columns = _columns(table, shutil.get_terminal_size((_LOG_WIDTH, 0)).columns)
        least = 0
        for column, (name, cells) in enumerate(zip(map(one_line, table.header), columns, strict=True)):
            # Only prose may wrap. A terminal that is too narrow for the rest wraps the line; no digit is ever cut.
            words = [name, *(word for cell in cells for word in cell.split())]
            width = max(*map(cell_len, words), min(24, max(map(cell_len, [name, *cells]))))
            least += width + 2
            grid.add_column(Text(name), justify="right" if table.is_numeric(column) else "left", min_width=width)
        for cells_of_row in zip(*columns, strict=True):
            grid.add_row(*map(Text, cells_of_row))
        console = Console(width=max(least, shutil.get_terminal_size().columns) if sys.stdout.isatty() else 10_000)
        console.print(Text(one_line(table.title), style="bold"), soft_wrap=True)
        if table.caption:
            console.print(Text(one_line(table.caption)), soft_wrap=True)
        with console.capture() as captured:
            console.print(grid)
        print("\n".join(line.rstrip() for line in captured.get().splitlines()))
        for warning in table.warnings:
            console.print(Text(f"Warning: {one_line(warning)}", style="yellow"), soft_wrap=True)
        for note in table.notes:
            console.print(Text(one_line(note), style="dim"), soft_wrap=True)
        print()


def print_result(value: object, tables: Iterable[Table]) -> None:
    """`value` is what --json prints in place of the tables."""
    if shared().json:
        print_json(value)
    else:
        print_tables(tables)
