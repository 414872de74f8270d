"""The difference between two runs' scores, even where their samples differ: what one choice of method is worth."""

from collections.abc import Iterator, Sequence

import numpy as np

from vuleval.metrics.curves import curve_scores
from vuleval.metrics.detection import verdict_scores
from vuleval.metrics.resampling import Indices, Resamples, difference, estimate, share
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row
from vuleval.tasks.base.job import Job
from vuleval.tasks.detection.verdicts import Judged

METRICS = ("prevalence", "roc_auc", "pr_auc", "f1", "mcc")

Scored = tuple[Judged, Indices]


def _unseen(job: Job, judged: Judged) -> list[int]:
    """One test function per text that is in no earlier part, chosen as the strict protocol does.

    What the method learned from is not asked, so that one that learns nothing is a control on the same functions.
    """
    sources = filter(None, [job.inputs, job.home])
    seen = {text for source in sources for text in source.texts(source.ids("train", "valid")).values()}
    texts = job.inputs.texts(job.inputs.ids("test"))
    kept: dict[str, int] = {}
    for position, row in sorted(enumerate(judged.functions), key=lambda item: (-item[1]["label"], item[0])):
        if (text := texts[row["function_id"]]) not in seen:
            kept.setdefault(text, position)
    return list(kept.values())


def scored(run: Artifact, unseen_by: Job | None) -> Scored:
    judged = Judged(run)
    return judged, judged.rows_of(_unseen(unseen_by, judged)) if unseen_by else np.arange(len(judged.labels))


def contrast(sides: Sequence[Scored], metrics: Sequence[str] = METRICS) -> Iterator[Row]:
    """Both samples are resampled as one, by fix. So the fixes that they share are paired, and the rest independent."""
    resamples = Resamples([fix for judged, _ in sides for fix in judged.fixes])
    labels = np.concatenate([judged.labels for judged, _ in sides])
    verdicts = np.concatenate([judged.verdicts for judged, _ in sides])
    scores = np.concatenate([np.zeros(len(j.labels)) if j.scores is None else j.scores for j, _ in sides])
    draws, clusters, facts, start = [], [], [], 0
    for judged, own in sides:
        rows, start = own + start, start + len(judged.labels)
        vulnerable = rows[labels[rows] == 1]
        found = verdict_scores(resamples, rows, labels, verdicts)
        found["prevalence"] = share(resamples.total(vulnerable), resamples.total(rows), "there are no samples")
        draws.append(found | ({} if judged.scores is None else curve_scores(resamples, rows, labels, scores)))
        clusters.append(resamples.clusters_among(vulnerable))
        kept = judged.vulnerable[np.unique(judged.function_of[own])]
        facts.append({"run": judged.run.folder.name, "n": len(kept), "positives": int(kept.sum())})
    for metric in (name for name in metrics if all(name in found for found in draws)):
        row: Row = {"metric": metric}
        for side, name in enumerate(("first", "second")):
            value = estimate(draws[side][metric], clusters[side])
            row[name] = facts[side] | {"value": value.value, "low": value.low, "high": value.high}
        lead = difference(draws[0][metric], draws[1][metric], min(clusters))
        yield row | {"difference": lead.value.value, "low": lead.value.low, "high": lead.value.high, "p": lead.p}
