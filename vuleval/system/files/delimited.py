"""The one reader of users' CSV-like files. Every row is either yielded, empty, or an error that names its line."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from vuleval.core.errors import VulevalError
from vuleval.system.files.text_files import FENCE, open_text

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 200
_LONGEST_HEADER = 100_000
_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_INVISIBLE = "\0 \t\r\n\xa0\u202f\u200b\ufeff"


@dataclass(frozen=True)
class Column:
    """A wanted column. Of its names the first that the header has is used, ignoring case, spaces and punctuation."""

    name: str
    aliases: tuple[str, ...] = ()
    required: bool = True
    # Source code keeps the white space around it.
    verbatim: bool = False
    # False if only the aliases may stand in a header.
    own_name: bool = True

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, *self.aliases) if self.own_name else self.aliases


@dataclass(frozen=True, slots=True)
class DelimitedRow:
    """`cells` has the wanted columns that the file has. `line` is where the row starts."""

    path: Path
    line: int
    cells: Mapping[str, str]
    # The other cells, by their headings.
    unread: Mapping[str, str] = field(default_factory=dict)

    def __getitem__(self, name: str) -> str:
        """The cell's text, which is empty for an optional column that the file lacks."""
        return self.cells.get(name, "")

    def error(self, problem: str) -> VulevalError:
        return VulevalError(f"{self.path}, line {self.line}: {problem}")


def shown(cell: str) -> str:
    """A cell as a message quotes it, without the credentials that a URL may hold."""
    cell = re.sub(r"(?<=://)\S*@", "", cell[:1000])
    return repr(cell if len(cell) <= 80 else cell[:77] + "...") if cell else "empty"


def parse_number(text: str) -> float | None:
    """A finite number, in which a comma is a decimal mark. One with grouped digits, such as 1,234.5, is None."""
    text = text.strip(_INVISIBLE).replace("\u2212", "-")
    value = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan
    return value if math.isfinite(value) else None


def _key(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading).casefold()


def _places(header: Sequence[str], columns: Sequence[Column]) -> dict[Column, int]:
    keys = [_key(heading) for heading in header]
    places = {}
    for column in columns:
        if key := next((key for key in map(_key, column.names) if key in keys), None):
            places[column] = keys.index(key)
    return places


@dataclass(frozen=True)
class _Header:
    line: int
    separator: str
    headings: list[str]
    places: dict[Column, int]
    # Whether a space follows each separator, and so is no part of a cell.
    spaced: bool

    @property
    def fit(self) -> tuple[int, int, int, int]:
        return sum(column.required for column in self.places), len(self.places), -self.line, len(self.headings)


def _cells(line: str, separator: str, skip_spaces: bool = True) -> list[str]:
    return next(csv.reader([line[:_LONGEST_HEADER]], delimiter=separator, skipinitialspace=skip_spaces))


def _readings(lines: Sequence[str], columns: Sequence[Column]) -> Iterator[_Header]:
    """Each line as a header, under each separator."""
    separators = _SEPARATORS
    for number, line in enumerate(lines, 1):
        if declared := re.fullmatch(r'(?i)"?sep=([^\r\n"])"?[,;\t]*\s*', line):
            separators = declared[1]
        elif line.strip(_INVISIBLE + separators):
            for separator in separators:
                cells = _cells(line, separator)
                spaced = line.count(f"{separator} ") == line.count(separator) > 0
                header = _Header(number, separator, cells, _places(cells, columns), spaced)
                yield header
                if len(header.places) == len(columns) > 1:
                    return


def _find_header(path: Path, lines: Sequence[str], columns: Sequence[Column]) -> _Header:
    """The first of the lines that name the most wanted columns. Those above it are a title."""
    wanted = [column for column in columns if column.required] or [columns[0]]
    readings = list(_readings(lines, columns))
    if not readings:
        names = ",".join(column.names[0] for column in columns[:6])
        raise VulevalError(f"{path} is empty. It needs a header row such as '{names}', and rows under it.")
    best = max(readings, key=lambda reading: reading.fit)
    named = {column.name for column in best.places}
    if not named or any(column.required and column.name not in named for column in columns):
        lacking = " or ".join(repr(column.names[0]) for column in wanted if column.name not in named)
        raise VulevalError(
            f"{path}, line {best.line}: no column named {lacking} among {', '.join(map(shown, best.headings[:12]))}. "
            "Add a header row, or rename a column in it."
        )
    keys = [_key(heading) for heading in best.headings]
    for column, place in best.places.items():
        if keys.count(keys[place]) > 1:
            raise VulevalError(f"{path}, line {best.line}: two columns are named '{column.names[0]}'. Rename one.")
    if best.line > 1 and _is_data(lines[best.line - 2], best):
        raise VulevalError(
            f"{path}, line {best.line - 1}: this looks like a row, but stands above the header. "
            "Move the header to the top, or put an empty line under a title."
        )
    return best


def _is_data(line: str, header: _Header) -> bool:
    """Sorting a sheet can sink its header among the rows, which must not pass for a title."""
    cells = _cells(line, header.separator, skip_spaces=False)
    if len(cells) != len(header.headings) or line.startswith("#"):
        return False
    filled = [cells[place] for place in header.places.values() if cells[place]]
    has_digit = any(re.search(r"\d", cell) for cell in filled)
    return has_digit and len(filled) >= min(2, len(header.places)) and not any(" " in cell for cell in filled[:2])


def _records(path: Path, lines: Iterable[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    # Being strict is what stops a stray quote from swallowing the rows below it.
    indented = any(column.verbatim for column in header.places) and not header.spaced
    reader = csv.reader(lines, delimiter=header.separator, strict=True, skipinitialspace=not indented)
    line = header.line + 1
    try:
        for cells in reader:
            yield line, cells
            line = header.line + reader.line_num + 1
    except csv.Error:
        raise VulevalError(
            f"{path}, line {line}: a quoted cell does not end where it should. "
            'Close it just before the separator, and write a quote inside it as "".'
        ) from None


def read_delimited(path: Path, columns: Sequence[Column]) -> Iterator[DelimitedRow]:
    """Streams the rows under the header. Other columns than the wanted ones are passed over."""
    with open_text(path) as file:
        yield from rows_in(file, path, columns)


def rows_in(file: Iterator[str], path: Path, columns: Sequence[Column]) -> Iterator[DelimitedRow]:
    """As `read_delimited`, from lines that keep their ends. `path` names them in messages."""
    csv.field_size_limit(2**31 - 1)
    head = list(islice(file, _HEADER_WITHIN_LINES))
    header = _find_header(path, head, columns)
    keys = [_key(heading) for heading in header.headings]
    # Spreadsheets pad rows with separators, so only named columns count.
    width = max(place for place, heading in enumerate(header.headings) if heading.strip(_INVISIBLE)) + 1
    others = [at for at in range(width) if at not in header.places.values()]
    for line, cells in _records(path, chain(head[header.line :], file), header):
        if cells == [FENCE] or not any(cell.strip(_INVISIBLE) for cell in cells):
            continue
        spills = len(cells) != len(keys) and any(cell.strip(_INVISIBLE) for cell in cells[width:])
        if len(cells) < width or spills:
            raise VulevalError(
                f"{path}, line {line}: the header has {width} cells and this row has {len(cells)}. "
                f"Give it one cell per column, with quotes around any cell that holds {header.separator!r}."
            )
        # Joining two files repeats the header.
        if all(len(cells[at]) < 200 and _key(cells[at]) == keys[at] for at in range(width)):
            continue
        found = header.places.items()
        wanted = {c.name: cells[at] if c.verbatim else cells[at].strip(_INVISIBLE) for c, at in found}
        yield DelimitedRow(path, line, wanted, {header.headings[at]: cells[at] for at in others})
