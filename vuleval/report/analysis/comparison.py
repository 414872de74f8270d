"""The table of a paired comparison."""

from collections.abc import Sequence

from vuleval.core.progress import counted
from vuleval.documents.document import Cell, Score, Table
from vuleval.metrics.names import FEW_POSITIVES
from vuleval.store.tables import Row
from vuleval.tasks.base.task import Task

LEVEL = 0.05


def p_text(p: float | None) -> str:
    return "n/a" if p is None else "<0.01" if p < 0.01 else f"{p:.2f}" if abs(p - LEVEL) > 0.01 else f"{p:.3f}"


def conclusion(row: Row) -> str:
    if row["p"] is None:
        return f"The runs cannot be compared on {row['metric']}: {row['reason'] or 'the sample has too few fixes'}."
    if row["p"] >= LEVEL:
        return f"The difference in {row['metric']} could be chance (p {p_text(row['p'])})."
    leader = row["first"] if row["difference"] > 0 else row["second"]
    return f"{leader} leads in {row['metric']}, by more than chance on this sample (p {p_text(row['p'])})."


def comparison_table(task: Task, rows: Sequence[Row]) -> Table:
    main = next(row for row in rows if row["metric"] == task.headline.metric)
    cells: list[list[Cell]] = [
        [
            row["metric"],
            row["first_value"],
            row["second_value"],
            None if row["difference"] is None else Score(row["difference"], row["low"], row["high"]),
            p_text(row["p"]),
        ]
        for row in rows
    ]
    notes = [conclusion(main), "Among this many metrics, one may pass 0.05 by chance: choose yours beforehand."]
    notes += [
        f"{main[side]}: {'; '.join(main[f'{side}_notes'])}." for side in ("first", "second") if main[f"{side}_notes"]
    ]
    size, nouns = task.evidence(main)
    warnings = [f"With only {counted(size, *nouns)}, intervals and p-values are themselves rough."]
    caption = "In percent, with 95% intervals from resampling whole fixes."
    header = ["Metric", main["first"], main["second"], "Difference", "p"]
    title = f"{main['first']} against {main['second']}"
    return Table(title, header, cells, caption, notes, warnings * (size < FEW_POSITIVES))
