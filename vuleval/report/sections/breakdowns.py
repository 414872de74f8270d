"""A test sample's scores broken down: by threshold, by k, and by CWE, project, length, label and training cut-off."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from vuleval.core.cwe_names import cwe_name
from vuleval.documents.document import Block, Curve, Figure, HeatMap, Lines, Section, Table, folded, percent
from vuleval.metrics.names import RETRIEVAL_CUTS
from vuleval.report.analysis.contests import MOST_FEATURED, Contest, Entrant
from vuleval.report.sections.leaks import with_leaks
from vuleval.tasks.base.groups import Grouping, cutoff_table, group_name, group_table, groups_of
from vuleval.tasks.base.task import Contender
from vuleval.tasks.detection.verdicts import Judged, precision_recall

# Below this recall a curve rests on a few functions, and so does not set the height of the figure.
_STEADY_RECALL = 0.1
_MOST_CWES_DRAWN = 9
_RELIABLE = (
    "Both keep the safe functions. Of the vulnerable ones, trusted keeps those that most likely hold the flaw, and "
    "sole_change those that are all that their fix changes."
)
_NO_CWE = "A safe function has no CWE, so a method can buy recall with false alarms."
_SIZES = {"Functions": "n", "Vulnerable": "positives"}
_GROUPINGS = (
    Grouping("cwe", "CWE", "recall", "Recall", {"Vulnerable": "positives"}, _NO_CWE),
    Grouping("project", "Project", "mcc", "MCC", _SIZES, "n/a where a project's test functions all have one label."),
    Grouping("lines", "Length in lines", "mcc", "MCC", _SIZES, "n/a where a group's functions all have one label."),
    Grouping("labels", "Reliable labels", "mcc", "MCC", _SIZES, _RELIABLE),
)


def _curve(entrant: Entrant) -> Curve | None:
    judged, run = Judged(entrant.runs[0]), entrant.scored[0]
    scores, area = judged.scores, run.value("pr_auc")
    recall, precision = run.value("recall"), run.value("precision")
    point = None if recall is None or precision is None else (recall, precision)
    name, x, y = entrant.only(0).name, list[float](), list[float]()
    if scores is not None and area is not None:
        recalls, precisions = precision_recall(judged.labels, scores)
        words, x, y = f"area {percent(area, 1)}", [0.0, *recalls], [precisions[0], *precisions]
    elif point:
        words = "verdicts only"
    else:
        return None
    return Curve(f"{name}: {words}", x, y, "steps", entrant.is_oracle, point, method=entrant.name)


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
            curve = Curve(entrant.name, list(scores), values, "marks", bounds=bounds, method=entrant.name)
            curves += [curve] * bool(scores)
        if curves:
            chart = Lines("k", "Recall at k", curves, 1.02, RETRIEVAL_CUTS)
            figures.append(Figure(title, contest.subtitle, chart, caption + contest.unfeatured))
    return figures


def _flagged(entrant: Entrant) -> float:
    """Of all functions, failed ones included, as they are in recall."""
    return fmean((run.value("alarm_rate") or 0) * (run.value("coverage") or 0) for run in entrant.scored)


def _heat_map(contest: Contest) -> list[Figure]:
    groups = groups_of(contest.entrants[0].scored[0], "cwe")
    if not contest.featured or all(group_name(row) == "unknown" for row in groups):
        return []
    drawn = groups[:_MOST_CWES_DRAWN]
    rows = [
        (each.name, [*(each.value("recall", row["group"]) for row in drawn), _flagged(each)])
        for each in contest.featured
    ]
    columns = [f"{group_name(row)[:24]} ({row['positives']:,})" for row in drawn]
    caption = "Percent found, of the number in brackets. A guess finds as much as it flags, which is the last column."
    caption += f" These are the {len(drawn)} most frequent of {len(groups)} CWEs." * (len(groups) > len(drawn))
    key = [f"{cwe}: {cwe_name(cwe)}" for cwe in map(group_name, drawn) if cwe_name(cwe)]
    chart = HeatMap(rows, [*columns, "Flagged, of all"], key)
    return [Figure("Recall by CWE", contest.subtitle, chart, caption + contest.unfeatured)]


def _tables(contest: Contest) -> list[Table]:
    def by_group(shown: Sequence[Entrant]) -> list[Table]:
        methods, omitted = [Contender(it.name, it.scored, it.runs) for it in shown], contest.all_but(shown)
        return [table for by in _GROUPINGS for table in group_table(contest.standings, methods, by, omitted)]

    # A page has the methods of its figures. An exported file has the best ones, and then the rest of those.
    filed = [each for at, each in enumerate(contest.seeing) if at < MOST_FEATURED or each in contest.featured]
    both = zip(by_group(contest.featured), by_group(filed), strict=True)
    tables = [replace(shown, in_files=file.exported) for shown, file in both]
    metrics = {"MCC": "mcc", "Recall": "recall", "Precision": "precision"}
    return tables + cutoff_table(contest.standings, "Fixes", _SIZES, metrics)


def groups_section(contests: Sequence[Contest]) -> Section:
    blocks: list[Block] = [figure for contest in contests for figure in _heat_map(contest)]
    for contest in contests:
        blocks += folded(f"By CWE, project, length and label: {contest.title}", with_leaks(contest, _tables(contest)))
    text = (
        "Parts of each test sample, scored alone. Most are small: mind the intervals. A CWE is a kind of flaw in "
        "MITRE's Common Weakness Enumeration."
    )
    return Section("Groups", text * bool(blocks), blocks)
