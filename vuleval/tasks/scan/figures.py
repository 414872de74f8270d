"""What a report shows of a scan's scores beyond its tables: recall against lines read, and net recall by group."""

from math import log2

from vuleval.documents.document import Curve, Figure, Lines, Table
from vuleval.tasks.base.groups import Grouping, cutoff_table, group_table, left_out
from vuleval.tasks.base.task import Contender, Standings
from vuleval.tasks.scan.options import BUDGETS
from vuleval.tasks.tables.scored import mean_of

# More lines than this cannot be told apart.
_MOST_DRAWN = 6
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


def without_column(standings: Standings) -> str:
    """A sentence for the caption of a table that has a column for each method."""
    return left_out([each.name for each in own_methods(standings)[MOST_METHODS:]])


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
        curves.append(Curve(each.name, places, before, "marks", twin=after, method=each.name))
    top = min(1.02, 1.15 * max(0.05, *(y for curve in curves for y in (*curve.y, *curve.twin))))
    names = [f"{budget:,}" for budget in BUDGETS]
    chart = Lines("Lines read", "Recall", curves, top, places, names, "Dashed: the same method, once fixed")
    caption = "The gap between a method's two lines is its net recall. Where they coincide, it cannot see the fix."
    caption += " 'always' reads the functions in a random order." * bool(chance)
    caption += left_out([each.name for each in standings.contenders if each not in drawn])
    return Figure("Recall against lines read", standings.subtitle, chart, caption)


def group_tables(standings: Standings) -> list[Table]:
    methods, sizes = own_methods(standings)[:MOST_METHODS], {"Fixes": "n"}
    kinds = [Grouping(prefix, heading, "net_recall", "Net recall", sizes, note) for prefix, heading, note in _KINDS]
    tables = [table for by in kinds for table in group_table(standings, methods, by, without_column(standings))]
    metrics = {"Net recall": "net_recall", "Recall": "recall", "Once fixed": "recall_fixed"}
    return tables + cutoff_table(standings, "Fixed", sizes, metrics)
