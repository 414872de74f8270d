"""Writes a report as one HTML page that needs no other file."""

import base64
import hashlib
import re
from collections.abc import Iterable
from importlib import resources
from itertools import count, groupby

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from vuleval.core.display import visible
from vuleval.documents.document import Amount, Block, Cell, Document, Figure, Score, Table, cell_text, percent

# A phone has no room for more characters of text than this in the columns after the first.
_WORDY = 24


def _order(cell: Cell) -> float | None:
    """The number that a cell sorts by."""
    return cell.value if isinstance(cell, Score | Amount) else None if isinstance(cell, str) else cell


def _is_wordy(table: Table) -> bool:
    """Whether it is read row by row, and not by comparing numbers down a column. A phone then stacks its cells."""
    rows = [row[1 + table.has_subtitles :] for row in table.rows]
    is_long = any(sum(len(cell) for cell in row if isinstance(cell, str)) > _WORDY for row in rows)
    return is_long and not any(isinstance(cell, Score | Amount) for row in rows for cell in row)


def _anchor(title: str) -> str:
    return re.sub(r"\W+", "-", title.lower()).strip("-")


def _by_kind(blocks: Iterable[Block]) -> list[tuple[str, list[Block]]]:
    """Neighbours of one kind, so that figures can stand side by side."""
    return [(kind, list(own)) for kind, own in groupby(blocks, lambda block: type(block).__name__)]


def to_html(document: Document) -> str:
    numbers = count()

    def drawn(figure: Figure) -> Markup:
        from vuleval.documents.drawing import inline_svg

        return Markup(inline_svg(figure, f"f{next(numbers)}"))

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
    )
    environment.filters |= {"cell": cell_text, "percent": percent, "order": _order, "anchor": _anchor}
    environment.filters |= {"by_kind": _by_kind, "drawn": drawn, "is_wordy": _is_wordy}
    assets = resources.files(__package__) / "templates"
    script, style = ((assets / name).read_text(encoding="utf-8") for name in ("report.js", "report.css"))
    return environment.get_template("report.html").render(
        document=document,
        style=Markup(style),
        script=Markup(script),
        # The page's policy lets this one script run, and nothing load.
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    )
