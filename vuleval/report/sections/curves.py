"""Figures with lines: precision against recall, and retrieval by k."""

from vuleval.documents.charts import Curve, Lines
from vuleval.documents.document import Figure, percent
from vuleval.metrics.names import RETRIEVAL_CUTS
from vuleval.report.analysis.contests import Contest, Entrant
from vuleval.tasks.detection.verdicts import Judged, precision_recall

# Below this recall a curve rests on a few functions, and so does not set the height of the figure.
_STEADY_RECALL = 0.1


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
