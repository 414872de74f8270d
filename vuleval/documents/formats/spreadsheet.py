"""Writes a table as CSV."""

import csv
import io
import re

from vuleval.core.display import one_line
from vuleval.documents.document import Amount, Cell, Score, Table

# Some locales cut a line at semicolons too, whatever the quotes.
_FORMULA = re.compile(r"(^|[;\t])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_PARTS = {"low": "low", "high": "high", "spread": "SD"}


def _text(text: str) -> str:
    return _FORMULA.sub(r"\1'", one_line(text))


def _value(cell: Cell, part: str = "value") -> str | float | None:
    if isinstance(cell, Score):
        return _value(getattr(cell, part))
    if part != "value":
        return None
    if isinstance(cell, float):
        return round(100 * cell, 4) + 0
    return cell.value if isinstance(cell, Amount) else _text(cell) if isinstance(cell, str) else cell


def to_csv(table: Table) -> str:
    """Scores are in percent, with columns for their intervals. Every row has the title and the warnings."""
    columns = [
        (at, part, f"{name} {_PARTS[part]}" if part in _PARTS else name)
        for at, name in enumerate(table.header)
        for part in ("value", *_PARTS)
        if part == "value" or any(_value(row[at], part) is not None for row in table.rows)
    ]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    shared = {"Table": _text(table.title)} | ({"Warnings": _text(" ".join(table.warnings))} if table.warnings else {})
    writer.writerow([*(_text(name) for _, _, name in columns), *shared])
    writer.writerows([*(_value(row[at], part) for at, part, _ in columns), *shared.values()] for row in table.rows)
    return text.getvalue()
