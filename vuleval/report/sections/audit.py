"""The audit's tables."""

from collections.abc import Sequence

from vuleval.datasets.auditing.checks import LEAK
from vuleval.datasets.stages.audit import count_levels
from vuleval.documents.document import Cell, Table
from vuleval.store.tables import Row


def _split_title(row: Row) -> str:
    return f"{'no' if row['by'] == 'none' else row['by']} split, {row['protocol']} protocol"


def checks_table(rows: Sequence[Row]) -> Table:
    """Every check of one split."""
    cells: list[list[Cell]] = [[row["level"], row["title"], row["words"]] for row in rows]
    leaks = any(row["level"] == LEAK for row in rows)
    caption = f"{count_levels(rows)}." + " Scores on this split may flatter a method." * leaks
    return Table(f"Audit: {_split_title(rows[0])}", ["Level", "Check", "Result"], cells, caption)


def remedies_table(rows: Sequence[Row]) -> Table:
    """The examples and the remedy of each leak and caution of one split."""
    cells: list[list[Cell]] = []
    for row in rows:
        if row["remedy"]:
            cells.append([row["check"], "", f"Remedy: {row['remedy']}"])
            cells += [["", " ".join(example["ids"]), example["words"]] for example in row["examples"]]
    title, caption = f"Examples and remedies: {_split_title(rows[0])}", "'vuleval show ID' prints a function."
    return Table(title, ["Check", "Ids", "Detail"], cells, caption)


def audit_tables(rows: Sequence[Row]) -> list[Table]:
    splits = [[row for row in rows if row["split"] == name] for name in dict.fromkeys(row["split"] for row in rows)]
    return [table for own in splits for table in (checks_table(own), remedies_table(own)) if table.rows]
