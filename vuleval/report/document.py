"""What a report is made of, before it has a format. Every string here is plain text."""

from dataclasses import dataclass, field

Cell = str | int | float | None


@dataclass(frozen=True)
class Table:
    """A float is a fraction and shows as percent. None is an undefined number."""

    title: str
    header: list[str]
    rows: list[list[Cell]]
    caption: str = ""
    notes: list[str] = field(default_factory=list)

    def is_numeric(self, column: int) -> bool:
        return not any(isinstance(row[column], str) for row in self.rows)

    def without_empty_columns(self) -> "Table":
        kept = [column for column in range(len(self.header)) if any(row[column] != "" for row in self.rows)]
        rows = [[row[column] for column in kept] for row in self.rows]
        return Table(self.title, [self.header[column] for column in kept], rows, self.caption, self.notes)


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


def cell_text(cell: Cell) -> str:
    if isinstance(cell, float):
        # Adding zero turns -0.0 into 0.0.
        return f"{round(100 * cell, 2) + 0:.2f}"
    return "n/a" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell
