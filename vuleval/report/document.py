"""What a report is made of, before it has a format. Every string here is plain text."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Score:
    """A fraction with its 95% interval, or with its standard deviation over seeds."""

    value: float
    low: float | None = None
    high: float | None = None
    spread: float | None = None

    @property
    def doubt(self) -> str:
        """What follows the value. An interval of no width is not shown."""
        if self.spread is not None:
            return f"± {percent(self.spread, 1)}"
        if self.low is None or self.high is None or self.high - self.low < 1e-9:
            return ""
        return f"[{percent(self.low, 1)}, {percent(self.high, 1)}]"


Cell = str | int | float | Score | None


@dataclass(frozen=True)
class Table:
    """A float is a fraction and shows as percent. None is an undefined number."""

    title: str
    header: list[str]
    rows: list[list[Cell]]
    caption: str = ""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def is_numeric(self, column: int) -> bool:
        return not any(isinstance(row[column], str) for row in self.rows)

    def without_empty_columns(self) -> "Table":
        kept = [column for column in range(len(self.header)) if any(row[column] != "" for row in self.rows)]
        rows = [[row[column] for column in kept] for row in self.rows]
        return replace(self, header=[self.header[column] for column in kept], rows=rows)


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    tables: list[Table] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Document:
    title: str
    warnings: list[str]
    sections: list[Section]


def percent(fraction: float, digits: int = 2) -> str:
    # Adding zero turns -0.0 into 0.0.
    return f"{round(100 * fraction, digits) + 0:.{digits}f}"


def cell_text(cell: Cell) -> str:
    if isinstance(cell, Score):
        return f"{percent(cell.value)} {cell.doubt}".rstrip()
    if isinstance(cell, float):
        return percent(cell)
    return "n/a" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell
