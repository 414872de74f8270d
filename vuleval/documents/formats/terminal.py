"""Fits a table into a terminal's width. Nothing is left out, and no word or number is cut, so an id can be copied.

Text wraps first. A table of numbers then goes on in further blocks, each of which repeats the rows' names. Any other
cell that has no room gets a line of its own.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from statistics import median_high

from rich.cells import cell_len

from vuleval.core.display import one_line, twin_numbers
from vuleval.documents.document import Cell, Marked, Score, Table, cell_text, percent

WIDTH = 80
_GAP = "  "
# Text is never wrapped into a narrower column than this.
_NARROWEST = 24
# The most that the names of rows may take from the other columns.
_NAMES = 36
_CLAUSE_END = re.compile(r"(?<=[.;:]) +")


def wrapped(text: str, width: int, indent: str = "") -> list[str]:
    """`indent` starts each line after the first. Unlike `textwrap`, this knows that some characters are wide."""
    text = one_line(text).replace("\t", " ")
    if cell_len(text) <= width:
        return [text]
    lines: list[str] = []
    # A sentence or a note that fits on one line is not spread over two.
    for clause in _CLAUSE_END.split(text.strip()):
        for piece in [clause] if cell_len(indent * bool(lines) + clause) <= width else clause.split():
            if lines and cell_len(f"{lines[-1]} {piece}") <= width:
                lines[-1] += f" {piece}"
            else:
                lines.append(indent * (bool(lines) and cell_len(indent + piece) <= width) + piece)
    return lines


@dataclass(frozen=True)
class _Column:
    header: str
    cells: Sequence[str]
    is_numeric: bool

    def needs(self, cell: str) -> int:
        if self.is_numeric:
            return cell_len(cell)
        short = (size for size in map(cell_len, cell.split("; ")) if size < _NAMES)
        return max([min(cell_len(cell), _NARROWEST), *map(cell_len, cell.split()), *(n + (";" in cell) for n in short)])

    def least(self, most: float = float("inf")) -> int:
        """The width that holds each cell which needs no more than `most`."""
        return max([cell_len(self.header), *(need for need in map(self.needs, self.cells) if need <= most)])

    @property
    def usual(self) -> int:
        needs = [self.needs(cell) for cell in self.cells if cell]
        return self.least(median_high(needs)) if needs and not self.is_numeric else self.least()

    @property
    def whole(self) -> int:
        return max(map(cell_len, [self.header, *self.cells]))

    def padded(self, text: str, width: int) -> str:
        fill = " " * (width - cell_len(text))
        return fill + text if self.is_numeric else text + fill


def _column(table: Table, at: int) -> _Column:
    cells = [row[at] for row in table.rows]
    # Values stand under each other, whatever the length of their intervals.
    room = max((len(cell.doubt) + 1 for cell in cells if isinstance(cell, Score) and cell.doubt), default=0)

    def text(cell: Cell) -> str:
        if isinstance(cell, Score):
            return "*" * cell.is_best + percent(cell.value) + f" {cell.doubt}".rstrip().ljust(room)
        return one_line(cell_text(cell)).replace("\t", " ") + " " * room * (cell != "")

    return _Column(one_line(table.header[at]), list(map(text, cells)), table.is_numeric(at))


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _widths(columns: Sequence[_Column], width: int) -> list[int]:
    """Of as many columns as fit."""
    widths = [column.least() for column in columns]
    if _total(widths) > width:
        widths[0] = columns[0].least(_NAMES)
    while len(widths) > 1 and _total([*widths[:-1], columns[len(widths) - 1].usual]) > width:
        widths.pop()
    widths[-1] -= max(0, _total(widths) - width)
    for at in sorted(range(len(widths)), key=lambda at: columns[at].whole - widths[at]):
        widths[at] = min(columns[at].whole, widths[at] + width - _total(widths))
    return widths


def _grid(columns: Sequence[_Column], width: int) -> Iterator[str]:
    widths = _widths(columns, width)

    def line(texts: Sequence[str]) -> str:
        return _GAP.join(map(_Column.padded, columns, texts, widths)).rstrip()

    yield line([column.header for column in columns])
    yield "─" * _total(widths)
    for row in zip(*(column.cells for column in columns), strict=True):
        fits = [at < len(widths) and columns[at].needs(cell) <= widths[at] for at, cell in enumerate(row)]
        if not fits[0]:
            yield from wrapped(row[0], width)
        cells = [wrapped(row[at], room) if fits[at] else [] for at, room in enumerate(widths)]
        yield from filter(None, map(line, zip_longest(*cells, fillvalue="")))
        for column, cell, has_place in list(zip(columns, row, fits, strict=True))[1:]:
            if cell and not has_place:
                first, *rest = wrapped(f"{column.header}: {cell.strip()}", width - len(_GAP), _GAP)
                yield from (_GAP * (cell_len(_GAP + text) <= width) + text for text in (first, *rest))


def _first_column(table: Table, numbers: Sequence[str]) -> _Column:
    """A mark such as "oracle" must stand beside each score, and the notes that tell of it are in one block only."""

    def name(cell: Cell, number: str) -> str:
        return Marked.of(cell.bare + number, cell.marks) if isinstance(cell, Marked) else cell_text(cell) + number

    return _column(replace(table, rows=[[name(row[0], n)] for row, n in zip(table.rows, numbers, strict=True)]), 0)


def _names(table: Table, columns: Sequence[_Column]) -> list[_Column]:
    """The first columns, as many as tell the rows apart, or else the first with numbers."""
    names = [_first_column(table, [""] * len(table.rows))]
    for following in columns[1:]:
        if len(set(zip(*(each.cells for each in names), strict=True))) == len(table.rows):
            return names
        names.append(following)
        if following.is_numeric or _total([each.least(_NAMES) for each in names]) > _NAMES:
            break
    return [_first_column(table, twin_numbers(names[0].cells))]


def _blocks(table: Table, width: int) -> list[list[_Column]]:
    columns = [_column(table, at) for at in range(len(table.header))]
    has_scores = any(isinstance(cell, Score) for row in table.rows for cell in row)
    if _total([each.least() for each in columns]) <= width or not (
        has_scores or sum(each.is_numeric for each in columns) > 2
    ):
        return [columns]
    names = _names(table, columns)
    blocks: list[list[_Column]] = []

    def has_room(block: Sequence[_Column], column: _Column) -> bool:
        return _total([*(each.least(_NAMES) for each in names), *(each.least() for each in (*block, column))]) <= width

    for at, column in list(enumerate(columns))[len(names) :]:
        # Words, such as a run's id or its notes, fill any gap beside the scores. Numbers keep their order.
        places = blocks if has_scores and not table.is_numeric(at) else blocks[-1:]
        if place := next((block for block in places if has_room(block, column)), None):
            place.append(column)
        else:
            blocks.append([column])
    return [names + block for block in blocks] or [names]


def styled_lines(table: Table, width: int = WIDTH) -> Iterator[tuple[str, str]]:
    """Each line, with its style for a terminal that has any."""

    def prose(texts: Sequence[str], style: str, indent: str = "") -> Iterator[tuple[str, str]]:
        return ((line, style) for text in texts if text for line in wrapped(text, width, indent))

    yield from prose([table.title], "bold")
    yield from prose([table.caption], "")
    for at, block in enumerate(_blocks(table, width)):
        yield from ((line, "") for line in [*[""] * bool(at), *_grid(block, width)])
    yield from prose([f"Warning: {text}" for text in table.warnings], "yellow", _GAP)
    yield from prose(["A star marks the best of a column."] * table.has_best + table.notes, "dim", _GAP)


def to_text(table: Table) -> str:
    return "".join(f"{line}\n" for line, _ in styled_lines(table))
