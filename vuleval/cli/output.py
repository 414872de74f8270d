"""Results on stdout."""

import json
import shutil
from collections.abc import Iterable
from datetime import datetime

from rich.console import Console
from rich.text import Text

from vuleval.cli.options import shared
from vuleval.documents.document import Table
from vuleval.documents.formats.terminal import WIDTH, styled_lines, wrapped


def print_json(value: object) -> None:
    print(json.dumps(value, indent=1, allow_nan=False, default=datetime.isoformat))


def _width() -> int:
    """That of the terminal, or of $COLUMNS."""
    return max(shutil.get_terminal_size((WIDTH, 0)).columns, WIDTH // 2)


def print_text(text: str, heading: str = "") -> None:
    print(heading + f"\n{' ' * len(heading)}".join(wrapped(text, _width() - len(heading))))


def print_tables(tables: Iterable[Table]) -> None:
    console = Console(soft_wrap=True)
    for table in tables:
        for line, style in styled_lines(table, _width()):
            if style:
                console.print(Text(line, style=style))
            else:
                print(line)
        print()


def print_result(value: object, tables: Iterable[Table]) -> None:
    """`value` is what --json prints in place of the tables."""
    if shared().json:
        print_json(value)
    else:
        print_tables(tables)
