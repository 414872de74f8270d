"""The difference between two runs' scores, even where their samples differ: what one choice of method is worth."""

from collections.abc import Iterator, Sequence

import numpy as np

from vuleval.datasets.study import Study
from vuleval.metrics.curves import curve_scores
from vuleval.metrics.detection import verdict_scores
from vuleval.metrics.resampling import Indices, difference, estimate, share
from vuleval.runs.sweeps.grid import Side
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_column, read_rows
from vuleval.tasks.base.inputs import Inputs, gather
from vuleval.tasks.detection.groups import resamples_for
from vuleval.tasks.detection.verdicts import Judged

METRICS = ("prevalence", "roc_auc", "pr_auc", "f1", "mcc")

Scored = tuple[Judged, Indices]


def _texts(inputs: Inputs, parts: Sequence[str]) -> dict[str, str]:
    ids = read_column(inputs.split.path("split"), "function_id", ("part", parts))
    rows = read_rows(inputs.functions.path("functions"), ["function_id", "text_hash"], ("function_id", ids))
    return {row["function_id"]: row["text_hash"] for row in rows}


def _unseen(inputs: Inputs, judged: Judged) -> list[int]:
    """One test function per text that is in no earlier part, chosen as the strict protocol does.

    What the method learned from is not asked, so that one that learns nothing is a control on the same functions.
    """
    sources = [inputs, inputs.home.inputs] if inputs.home else [inputs]
    seen = {text for source in sources for text in _texts(source, ["train", "valid"]).values()}
    texts = _texts(inputs, ["test"])
    kept: dict[str, int] = {}
    for position, row in sorted(enumerate(judged.functions), key=lambda item: (-item[1]["label"], item[0])):
        if (text := texts[row["function_id"]]) not in seen:
            kept.setdefault(text, position)
    return list(kept.values())


def scored(study: Study, side: Side, run: Artifact) -> Scored:
    judged = Judged(run)
    if not side.unseen:
        return judged, np.arange(len(judged.rows))
    return judged, judged.rows_of(_unseen(gather(study, side.cell.plan(study)), judged))


def contrast(sides: Sequence[Scored]) -> Iterator[Row]:
    """Both samples are resampled as one, by fix. So the fixes that they share are paired, and the rest independent."""
    functions = [judged.functions[at] for judged, _ in sides for at in judged.function_of.tolist()]
    resamples = resamples_for(functions)
    labels = np.concatenate([judged.labels for judged, _ in sides])
    verdicts = np.concatenate([judged.verdicts for judged, _ in sides])
    scores = np.concatenate([np.zeros(len(j.rows)) if j.scores is None else j.scores for j, _ in sides])
    draws, clusters, sizes, start = [], [], [], 0
    for judged, own in sides:
        rows, start = own + start, start + len(judged.rows)
        vulnerable = rows[labels[rows] == 1]
        found = verdict_scores(resamples, rows, labels, verdicts)
        found["prevalence"] = share(resamples.total(vulnerable), resamples.total(rows), "there are no samples")
        draws.append(found | ({} if judged.scores is None else curve_scores(resamples, rows, labels, scores)))
        clusters.append(resamples.clusters_among(vulnerable))
        kept = np.unique(judged.function_of[own]).tolist()
        sizes.append({"n": len(kept), "positives": sum(judged.functions[at]["label"] for at in kept)})
    for metric in (name for name in METRICS if all(name in found for found in draws)):
        row: Row = {"metric": metric}
        for name, (judged, _), found, count, size in zip(
            ("first", "second"), sides, draws, clusters, sizes, strict=True
        ):
            value = estimate(found[metric], count)
            row[name] = {
                "run": judged.run.folder.name,
                **size,
                "value": value.value,
                "low": value.low,
                "high": value.high,
            }
        lead = difference(draws[0][metric], draws[1][metric], min(clusters))
        yield row | {"difference": lead.value.value, "low": lead.value.low, "high": lead.value.high, "p": lead.p}
