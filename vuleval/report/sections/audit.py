"""The audit's tables."""

from collections.abc import Sequence

from vuleval.datasets.auditing.checks import LEAK
from vuleval.datasets.stages.audit import count_levels
from vuleval.documents.document import Cell, Table
from vuleval.report.analysis.tables import split_title
from vuleval.store.tables import Row


def _split_tables(rows: Sequence[Row]) -> list[Table]:
    """Every check of one split, and then the examples and the remedy of each leak and caution."""
    split = split_title(rows[0]["by"], rows[0]["protocol"])
    checks: list[list[Cell]] = [[row["level"], row["title"], row["words"]] for row in rows]
    leaks = any(row["level"] == LEAK for row in rows)
    caption = f"{count_levels(rows)}." + " Scores on this split may flatter a method." * leaks
    remedies: list[list[Cell]] = []
    for row in rows:
        if row["remedy"]:
            remedies.append([row["check"], "", f"Remedy: {row['remedy']}"])
            remedies += [["", " ".join(example["ids"]), example["words"]] for example in row["examples"]]
    hint = "'vuleval show ID' prints a function."
    return [
        Table(f"Audit: {split}", ["Level", "Check", "Result"], checks, caption),
        Table(f"Examples and remedies: {split}", ["Check", "Ids", "Detail"], remedies, hint),
    ]


def audit_tables(rows: Sequence[Row]) -> list[Table]:
    splits = [[row for row in rows if row["split"] == name] for name in dict.fromkeys(row["split"] for row in rows)]
    return [table for own in splits for table in _split_tables(own) if table.rows]
