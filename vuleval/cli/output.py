"""Results on stdout."""

import json
import shutil
import sys
from collections.abc import Iterable
from datetime import datetime

from vuleval.core.display import one_line
from vuleval.report.document import Table, cell_text


def print_json(value: object) -> None:
    print(json.dumps(value, indent=1, allow_nan=False, default=datetime.isoformat))


def _text_of(table: Table, column: int) -> list[str]:
    return [one_line(cell_text(row[column])) for row in table.rows]


def print_tables(tables: Iterable[Table]) -> None:
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table as Grid
    from rich.text import Text

    for table in tables:
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, padding=(0, 0, 0, 1))
        columns = [_text_of(table, column) for column in range(len(table.header))]
        least = 0
        for column, (name, cells) in enumerate(zip(table.header, columns, strict=True)):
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
        for note in table.notes:
            console.print(Text(one_line(note), style="dim"), soft_wrap=True)
        print()
