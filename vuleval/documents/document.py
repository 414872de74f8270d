"""What a report is made of, before it has a format. Every string here is plain text."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Self

# A column with a cell longer than this wraps.
_PROSE = 45
_LONGEST_SLUG = 120


@dataclass(frozen=True)
class Score:
    """A fraction with its 95% interval, or with its standard deviation over seeds."""

    value: float
    low: float | None = None
    high: float | None = None
    spread: float | None = None
    # In its column.
    is_best: bool = False

    @property
    def span(self) -> tuple[float, float]:
        """The ends of its bar in a figure."""
        if self.spread is not None:
            return self.value - self.spread, self.value + self.spread
        return (self.value, self.value) if self.low is None or self.high is None else (self.low, self.high)

    @property
    def doubt(self) -> str:
        """What follows the value. An interval of no width is not shown."""
        if self.spread is not None:
            return f"± {percent(self.spread, 1)}"
        if self.low is None or self.high is None or self.high - self.low < 1e-9:
            return ""
        return f"[{percent(self.low, 1)}, {percent(self.high, 1)}]"


@dataclass(frozen=True)
class Amount:
    """A number that is no fraction, such as seconds or a p-value, and how it reads."""

    value: float
    text: str


class Marked(str):
    """A method's name, with what a page shows as badges beside it, such as "oracle"."""

    bare: str
    marks: tuple[str, ...]

    @classmethod
    def of(cls, bare: str, marks: Sequence[str], spelled: bool = True) -> Self:
        """The text spells the marks out, unless the row has them in a column of its own."""
        made = cls(f"{bare} ({', '.join(marks)})" if marks and spelled else bare)
        made.bare, made.marks = bare, tuple(marks)
        return made


Cell = str | int | float | Score | Amount | None


def is_best(cell: Cell) -> bool:
    return isinstance(cell, Score) and cell.is_best


@dataclass(frozen=True)
class Table:
    """A float is a fraction and shows as percent. None is an undefined number."""

    title: str
    header: list[str]
    rows: list[list[Cell]]
    caption: str = ""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # When a page is sorted, these rows stay under the row before them, and so many last rows stay last.
    followers: Collection[int] = ()
    totals: int = 0
    # A report shows only so many rows at first, if this is not 0. An export has them all.
    first_rows: int = 0
    # Whether the second column spells out the first, and so stands under it on a page.
    has_subtitles: bool = False
    # Programs read exported files, so those keep their columns when a page's change.
    in_files: "Table | None" = None

    @property
    def exported(self) -> "Table":
        own = self.in_files or self
        return replace(self, header=own.header, rows=own.rows, caption=own.caption)

    def shown_as(self, header: list[str], rows: list[list[Cell]]) -> "Table":
        """With these columns in a report, and its own in an exported file."""
        return replace(self, header=header, rows=rows, in_files=self)

    def with_groups(self, groups: Iterable[Sequence[list[Cell]]]) -> "Table":
        """With these rows, of which those of one group belong together."""
        placed = [(place, row) for group in groups for place, row in enumerate(group)]
        followers = {at for at, (place, _) in enumerate(placed) if place}
        return replace(self, rows=[row for _, row in placed], followers=followers)

    @property
    def has_best(self) -> bool:
        return any(map(is_best, chain(*self.rows)))

    def is_numeric(self, column: int) -> bool:
        return not any(isinstance(row[column], str) and row[column] for row in self.rows)

    def is_prose(self, column: int) -> bool:
        return any(isinstance(cell := row[column], str) and len(cell) > _PROSE for row in self.rows)

    def without_empty_columns(self) -> "Table":
        kept = [column for column in range(len(self.header)) if any(row[column] != "" for row in self.rows)]
        rows = [[row[column] for column in kept] for row in self.rows]
        return replace(self, header=[self.header[column] for column in kept], rows=rows)


@dataclass(frozen=True)
class Dot:
    score: Score
    # Its place among the chart's series.
    series: int = 0
    # An oracle's dot.
    hollow: bool = False


@dataclass(frozen=True)
class Intervals:
    """For each name, one or more scores with their intervals, on one axis."""

    axis: str
    rows: Sequence[tuple[str, Sequence[Dot]]]
    series: Sequence[str] = ()
    # For each row, a word to stand under its name.
    kinds: Sequence[str] = ()

    def in_words(self) -> list[str]:
        def words(dot: Dot) -> str:
            return (f"{self.series[dot.series]}: " if self.series else "") + cell_text(dot.score)

        return [f"{name}: {self.axis} {'; '.join(map(words, dots))}" for name, dots in self.rows]


@dataclass(frozen=True)
class Curve:
    """`style` is "steps", "marks" (points that a line joins) or "level" (a line to read the others against)."""

    name: str
    x: Sequence[float]
    y: Sequence[float]
    style: str
    dashed: bool = False
    # A point to draw larger, such as the method's own threshold.
    point: tuple[float, float] | None = None
    # The interval of each y.
    bounds: Sequence[tuple[float, float]] = ()
    # A second y for each x, drawn dashed in the same colour.
    twin: Sequence[float] = ()
    # Whose it is, and the place among the colours that this method has in every figure.
    method: str = ""
    series: int | None = None


@dataclass(frozen=True)
class Lines:
    """With `ticks`, x is a count, and otherwise a fraction."""

    x_axis: str
    y_axis: str
    curves: Sequence[Curve]
    top: float = 1.0
    ticks: Sequence[float] = ()
    # What stands at the ticks, if not their numbers.
    tick_names: Sequence[str] = ()
    # What the legend calls the curves' twins.
    twins: str = ""


@dataclass(frozen=True)
class HeatMap:
    """The last column stands apart, as the one to read the others against."""

    rows: Sequence[tuple[str, Sequence[float | None]]]
    columns: Sequence[str]
    # Lines under the map that spell the columns out.
    key: Sequence[str] = ()


@dataclass(frozen=True)
class Overlap:
    """An UpSet plot. `counts` says how many items exactly each combination of `names` holds."""

    names: Sequence[str]
    counts: dict[tuple[bool, ...], int]


@dataclass(frozen=True)
class Figure:
    """The title and subtitle are drawn too, so that an exported figure keeps its marks."""

    title: str
    subtitle: str
    # Its numbers are fractions unless they are counts.
    chart: Intervals | Lines | HeatMap | Overlap
    caption: str = ""


@dataclass(frozen=True)
class Line:
    """`kind` is "added", "removed", "inserted", "gap", or else none, one or both of "changed flagged"."""

    text: str
    number: int | None = None
    kind: str = ""


@dataclass(frozen=True)
class Listing:
    title: str
    lines: list[Line]
    # Code keeps its lines, and a reply wraps.
    is_code: bool = True


@dataclass(frozen=True)
class Case:
    """One wrong verdict or episode. The first of its facts is its id."""

    kind: str
    name: str
    place: str
    facts: list[tuple[str, str]]
    listings: list[Listing]


@dataclass(frozen=True)
class Cases:
    method: Marked
    caption: str
    cases: list[Case]
    what: str = "Wrong verdicts"


@dataclass(frozen=True)
class Fold:
    """What a page keeps closed until it is asked for or printed."""

    title: str
    blocks: Sequence["Block"]


Block = Table | Figure | Cases | Fold


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    blocks: Sequence[Block] = ()
    commands: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Answer:
    """`tone` is "good", "caution", "bad" or "plain"."""

    question: str
    verdict: str
    tone: str
    sentences: list[str]
    # The title of the section that has the evidence.
    section: str = ""
    # What the method that the verdict names is, and what the words that first appear here mean.
    about: str = ""
    terms: Sequence[str] = ()


@dataclass(frozen=True)
class Document:
    title: str
    warnings: list[str]
    sections: list[Section]
    # The first screen.
    subtitle: str = ""
    answers: list[Answer] = field(default_factory=list)
    opening: Sequence[Block] = ()


def unfolded(blocks: Iterable[Block]) -> Iterator[Table | Figure | Cases]:
    for block in blocks:
        yield from unfolded(block.blocks) if isinstance(block, Fold) else [block]


def mapped(blocks: Iterable[Block], change: Callable[[Block], Block]) -> list[Block]:
    """Folds keep their places, and what they hold is changed."""
    return [replace(it, blocks=mapped(it.blocks, change)) if isinstance(it, Fold) else change(it) for it in blocks]


def folded(title: str, blocks: Sequence[Block]) -> list[Block]:
    return [Fold(title, blocks)] if blocks else []


def percent(fraction: float, digits: int = 2) -> str:
    # Adding zero turns -0.0 into 0.0.
    return f"{round(100 * fraction, digits) + 0:.{digits}f}"


def cell_text(cell: Cell) -> str:
    if isinstance(cell, Score):
        return f"{percent(cell.value)} {cell.doubt}".rstrip()
    if isinstance(cell, Amount):
        return cell.text
    if isinstance(cell, float):
        return percent(cell)
    return "n/a" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell


def joined(separator: str, *parts: object) -> str:
    return separator.join(str(part) for part in parts if part)


def slug(text: str) -> str:
    """For a file's name or a label."""
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:_LONGEST_SLUG].rstrip("-")
