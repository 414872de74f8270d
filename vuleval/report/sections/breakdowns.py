"""A test sample's scores broken down: by threshold, by k, and by CWE, project, length, label and training cut-off."""

from collections.abc import Sequence
from statistics import fmean

from vuleval.documents.document import Block, Cell, Curve, Figure, HeatMap, Lines, Section, Table, folded, percent
from vuleval.metrics.names import RETRIEVAL_CUTS
from vuleval.report.analysis.contests import Contest, Entrant
from vuleval.store.tables import Row
from vuleval.tasks.detection.verdicts import Judged, precision_recall
from vuleval.tasks.tables.scored import UNITS

# Below this recall a curve rests on a few functions, and so does not set the height of the figure.
_STEADY_RECALL = 0.1
_MOST_GROUPS = 40
_MOST_CWES_DRAWN = 9
_RELIABLE = (
    "Both keep the safe functions. Of the vulnerable ones, trusted keeps those that most likely hold the flaw, and "
    "sole_change those that are all that their fix changes."
)
# A group's prefix, its heading, its score and what that is called, and a note.
_KINDS = (
    ("cwe", "CWE", "recall", "Recall", "A safe function has no CWE, so a method can buy recall with false alarms."),
    ("project", "Project", "mcc", "MCC", "n/a where a project's test functions all have one label."),
    ("lines", "Length in lines", "mcc", "MCC", "n/a where a group's functions all have one label."),
    ("labels", "Reliable labels", "mcc", "MCC", _RELIABLE),
)


def _curve(entrant: Entrant) -> Curve | None:
    judged, run = Judged(entrant.runs[0]), entrant.scored[0]
    scores, area = judged.scores, run.value("pr_auc")
    recall, precision = run.value("recall"), run.value("precision")
    point = None if recall is None or precision is None else (recall, precision)
    name = entrant.only(0).name
    if scores is None or area is None:
        return Curve(f"{name}: verdicts only", [], [], "steps", entrant.is_oracle, point) if point else None
    x, y = precision_recall(judged.labels, scores)
    return Curve(f"{name}: area {percent(area, 1)}", [0.0, *x], [y[0], *y], "steps", entrant.is_oracle, point)


def precision_recall_figures(contest: Contest) -> list[Figure]:
    n, positives = contest.facts["n"], contest.facts["positives"]
    if not 0 < positives < n or not (curves := list(filter(None, map(_curve, contest.featured)))):
        return []
    heights = [y for curve in curves for x, y in zip(curve.x, curve.y, strict=True) if x >= _STEADY_RECALL]
    top = 1.3 * max([positives / n, *heights, *(curve.point[1] for curve in curves if curve.point)])
    top = top if top < 0.7 else 1.0
    cut = any(y > top for curve in curves for y in curve.y)
    curves.append(Curve(f"Chance: {percent(positives / n, 1)}", [0, 1], [positives / n] * 2, "level"))
    caption = "A dot is the method's own verdicts, and the area is its PR AUC."
    caption += " Precision above the top, reached only on the first few alarms, is cut off." * cut
    chart = Lines("Recall", "Precision", curves, top + 0.02 * (top == 1))
    return [Figure("Precision against recall", contest.subtitle, chart, caption + contest.unfeatured)]


def retrieval_figures(contest: Contest) -> list[Figure]:
    """None for a task that has no recall at k."""
    figures = []
    for title, group, caption in (
        ("Retrieval by k", "all", "The share of related dependencies among the first k, with 95% intervals."),
        (
            "Retrieval by k, where a ranking can be wrong",
            "candidates>{}",
            "Only the queries with more than k candidates, so each k has its own queries.",
        ),
    ):
        curves = []
        for entrant in contest.featured:
            scores = {k: score for k in RETRIEVAL_CUTS if (score := entrant.score(f"rec@{k}", group.format(k)))}
            values, bounds = [each.value for each in scores.values()], [each.span for each in scores.values()]
            curves += [Curve(entrant.name, list(scores), values, "marks", bounds=bounds)] * bool(scores)
        if curves:
            chart = Lines("k", "Recall at k", curves, 1.02, RETRIEVAL_CUTS)
            figures.append(Figure(title, contest.subtitle, chart, caption + contest.unfeatured))
    return figures


def _groups(contest: Contest, prefix: str) -> list[Row]:
    """The most vulnerable functions first, but lengths in their own order."""
    cells = contest.entrants[0].scored[0].cells
    rows = [row for (group, metric), row in cells.items() if group.startswith(f"{prefix}=") and metric == "coverage"]
    if prefix == "lines":
        return sorted(rows, key=lambda row: int(_name(row).partition("-")[0].rstrip("+")))
    return sorted(rows, key=lambda row: (-row["positives"], -row["n"], row["group"]))


def _name(row: Row) -> str:
    return row["group"].partition("=")[2]


def _flagged(entrant: Entrant) -> float:
    """Of all functions, failed ones included, as they are in recall."""
    return fmean((run.value("alarm_rate") or 0) * (run.value("coverage") or 0) for run in entrant.scored)


def _heat_map(contest: Contest) -> list[Figure]:
    groups = _groups(contest, "cwe")
    if not contest.featured or all(_name(row) == "unknown" for row in groups):
        return []
    drawn = groups[:_MOST_CWES_DRAWN]
    rows = [
        (each.name, [*(each.value("recall", row["group"]) for row in drawn), _flagged(each)])
        for each in contest.featured
    ]
    columns = [f"{_name(row)[:24]} ({row['positives']:,})" for row in drawn]
    caption = "Percent found, of the number in brackets. A guess finds as much as it flags, which is the last column."
    caption += f" These are the {len(drawn)} most frequent of {len(groups)} CWEs." * (len(groups) > len(drawn))
    chart = HeatMap(rows, [*columns, "Flagged, of all"])
    return [Figure("Recall by CWE", contest.subtitle, chart, caption + contest.unfeatured)]


def _by(contest: Contest, prefix: str, heading: str, metric: str, words: str, note: str) -> list[Table]:
    groups, entrants = _groups(contest, prefix), contest.featured
    if not entrants or not groups:
        return []
    sizes = {"Vulnerable": "positives"} if prefix == "cwe" else {"Functions": "n", "Vulnerable": "positives"}
    rows: list[list[Cell]] = [
        [_name(row), *(row[size] for size in sizes.values()), *(each.cell(metric, row["group"]) for each in entrants)]
        for row in groups[:_MOST_GROUPS]
    ]
    caption = f"{words}. {UNITS}{contest.unfeatured}"
    notes = [note]
    if len(groups) > _MOST_GROUPS:
        notes.append(f"The {_MOST_GROUPS} largest of {len(groups):,}. scores.parquet has every group and method.")
    header = [heading, *sizes, *(each.name for each in entrants)]
    title = f"By {heading if heading.isupper() else heading.lower()}: {contest.title}"
    return [Table(title, header, rows, caption, notes)]


def _cutoffs(contest: Contest) -> list[Table]:
    rows: list[list[Cell]] = [
        [each.name, each.facts["training_cutoff"], side, row["n"], row["positives"]]
        + [each.cell(metric, row["group"]) for metric in ("mcc", "recall", "precision")]
        for each in contest.entrants
        for side in ("before", "after")
        if (row := each.scored[0].cells.get((f"cutoff={side}", "coverage")))
    ]
    header = ["Method", "Cut-off", "Fixes", "Functions", "Vulnerable", "MCC", "Recall", "Precision"]
    note = "A model may have read the fixes from before its cut-off. The two sides hold different functions."
    return [Table(f"By training cut-off: {contest.title}", header, rows, UNITS, [note])] if rows else []


def groups_section(contests: Sequence[Contest]) -> Section:
    blocks: list[Block] = [figure for contest in contests for figure in _heat_map(contest)]
    for contest in contests:
        tables = [table for kind in _KINDS for table in _by(contest, *kind)] + _cutoffs(contest)
        blocks += folded(f"By CWE, project, length and label: {contest.title}", tables)
    text = "Parts of each test sample, scored alone. Most are small: mind the intervals."
    return Section("Groups", text * bool(blocks), blocks)
