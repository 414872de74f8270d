"""What a report shows of a scan's scores beyond its tables: recall against lines read, and net recall by group."""

from math import log2

from vuleval.documents.document import Cell, Curve, Figure, Lines, Table
from vuleval.tasks.base.task import Contender, Standings
from vuleval.tasks.scan.options import BUDGETS
from vuleval.tasks.tables.scored import UNITS, mean_of, summary_cell

# A figure has this many colours.
_MOST_DRAWN = 6
_MOST_GROUPS = 40
MOST_METHODS = 10
# A group's prefix, its heading, and a note.
_KINDS = (
    ("cwe", "CWE", "A fix with several CWEs counts under each."),
    ("project", "Project", "The budget covers more of a small project than of a large one."),
    (
        "labels",
        "Reliable labels",
        "'trusted' counts only the changed functions that most likely hold the flaw, and 'sole_change' only the fixes "
        "that change one function.",
    ),
)


def own_methods(standings: Standings) -> list[Contender]:
    """The baselines, if nothing else has run."""
    return [each for each in standings.contenders if not each.scored[0].is_baseline] or list(standings.contenders)


def left_out(standings: Standings) -> str:
    """A sentence for the caption of a table that has a column for each method."""
    return f" Only the {MOST_METHODS} best methods are shown." * (len(own_methods(standings)) > MOST_METHODS)


def recall_figure(standings: Standings) -> Figure:
    # `always` reads in a random order, and so is what the others are read against.
    chance = [each for each in standings.contenders if each.scored[0].facts["method"] == "always"][:1]
    others = sorted((it for it in standings.contenders if it not in chance), key=lambda it: it.scored[0].is_baseline)
    drawn, places, curves = others[: _MOST_DRAWN - len(chance)] + chance, list(map(log2, BUDGETS)), []
    for each in drawn:
        before, net = (
            [mean_of(each.scored, f"{name}@{at}") or 0 for at in BUDGETS] for name in ("recall", "net_recall")
        )
        after = [one - other for one, other in zip(before, net, strict=True)]
        curves.append(Curve(each.name, places, before, "marks", twin=after))
    top = min(1.02, 1.15 * max(0.05, *(y for curve in curves for y in (*curve.y, *curve.twin))))
    names = [f"{budget:,}" for budget in BUDGETS]
    chart = Lines("Lines read", "Recall", curves, top, places, names, "Dashed: the same method, once fixed")
    caption = "The gap between a method's two lines is its net recall. Where they coincide, it cannot see the fix."
    caption += " 'always' reads the functions in a random order." * bool(chance)
    caption += f" The tables have {len(standings.contenders) - len(drawn)} more." * (
        len(standings.contenders) > len(drawn)
    )
    return Figure("Recall against lines read", standings.subtitle, chart, caption)


def _by(standings: Standings, prefix: str, heading: str, note: str) -> list[Table]:
    methods = own_methods(standings)[:MOST_METHODS]
    sizes = {
        group: row["n"] for (group, _), row in methods[0].scored[0].cells.items() if group.startswith(f"{prefix}=")
    }
    groups = sorted(sizes, key=lambda group: (-sizes[group], group))
    rows: list[list[Cell]] = [
        [group.partition("=")[2], sizes[group], *(summary_cell(each.scored, "net_recall", group) for each in methods)]
        for group in groups[:_MOST_GROUPS]
    ]
    more = f"The {_MOST_GROUPS} largest of {len(groups):,}. scores.parquet has every group and method."
    title = f"By {heading if heading.isupper() else heading.lower()}: {standings.title}"
    header, caption = [heading, "Fixes", *(each.name for each in methods)], f"Net recall. {UNITS}{left_out(standings)}"
    return [Table(title, header, rows, caption, [note, *[more] * (len(groups) > len(rows))])] if rows else []


def _cutoffs(standings: Standings) -> list[Table]:
    rows: list[list[Cell]] = [
        [each.name, each.runs[0].summary["training_cutoff"], side, row["n"]]
        + [summary_cell(each.scored, metric, row["group"]) for metric in ("net_recall", "recall", "recall_fixed")]
        for each in standings.contenders
        for side in ("before", "after")
        if (row := each.scored[0].cells.get((f"cutoff={side}", "coverage")))
    ]
    header = ["Method", "Cut-off", "Fixed", "Fixes", "Net recall", "Recall", "Once fixed"]
    note = "A model may have read the fixes from before its cut-off. The two sides hold different fixes."
    return [Table(f"By training cut-off: {standings.title}", header, rows, UNITS, [note])] if rows else []


def group_tables(standings: Standings) -> list[Table]:
    return [table for kind in _KINDS for table in _by(standings, *kind)] + _cutoffs(standings)
