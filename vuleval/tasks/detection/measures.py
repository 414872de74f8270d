"""Measures a detector's run: on its whole sample, on groups of it, and across VulBench's views."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from vuleval.metrics.curves import curve_scores, scores_at_cut, vds_cut
from vuleval.metrics.detection import FAILED, NO_SAMPLES, fix_recall, pair_scores, verdict_scores
from vuleval.metrics.names import ABLATIONS, LINE_CUTS, MEANS, TRUSTED_GROUP
from vuleval.metrics.resampling import RESAMPLES, Draws, Indices, share, weighted_sum
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row
from vuleval.tasks.base.measured import Measured, cutoff_group, trusted_among
from vuleval.tasks.detection.rows import FIXED, PERTURBED
from vuleval.tasks.detection.verdicts import Judged, verdicts_of

_LENGTHS = ((1, 10), (11, 30), (31, 100), (101, 300))
_CURVES = ("roc_auc", "pr_auc", "vds")
_IN_GROUPS = ("precision", "recall", "f1", "mcc", "accuracy", "coverage", "pr_auc")


def _combined(group: str, parts: Sequence[Measured], weights: Sequence[float]) -> Measured:
    """Resample by resample, so that two views of one challenge stay paired."""
    draws = {}
    for metric in parts[0].draws:
        found = weighted_sum(
            [(weight, part.draws[metric], part.clusters) for weight, part in zip(weights, parts, strict=True)]
        )
        draws[metric] = replace(found, reason=f"in one view, {found.reason}")
    sizes = sum(part.n for part in parts), sum(part.positives for part in parts)
    return Measured(group, *sizes, min(part.clusters for part in parts), draws)


def across_views(measured: Iterable[Measured]) -> Iterator[Measured]:
    """The groups as they come, and then each VulBench mean and ablation for which the run has every view."""
    views = {}
    for found in measured:
        if found.group.startswith("view="):
            views[found.group] = found
        yield found
    for group, names in MEANS.items():
        if all(name in views for name in names):
            yield _combined(group, [views[name] for name in names], [1 / len(names)] * len(names))
    for group, pair in ABLATIONS.items():
        if all(name in views for name in pair):
            yield _combined(group, [views[name] for name in pair], [-1, 1])


def _length(lines: int) -> str:
    return next((f"{low}-{high}" for low, high in _LENGTHS if lines <= high), f"{_LENGTHS[-1][1] + 1}+")


def _groups_of(row: Row, cutoff: str | None) -> Iterator[str]:
    # A safe function has no CWE, whatever its fix is about, so these groups hold vulnerable functions only.
    yield from (f"cwe={name}" for name in (row["types"] or ["unknown"] if row["label"] else ()))
    if row["repo"]:
        yield f"project={row['repo']}"
    if row["view"]:
        yield f"view={row['view']}"
    yield f"lines={_length(row['line_count'])}"
    if row["sole_change"] is not None and (row["sole_change"] or not row["label"]):
        yield "labels=sole_change"
    if cutoff and row["date"]:
        yield cutoff_group(row["date"], cutoff)


def groups_in(functions: Sequence[Row], cutoff: str | None) -> dict[str, list[int]]:
    """Each group's positions among the functions. `cutoff` is the last day that the method's model may have read."""
    groups = defaultdict(list)
    for position, row in enumerate(functions):
        for group in _groups_of(row, cutoff):
            groups[group].append(position)
    return dict(sorted(groups.items()))


def _rate(judged: Judged, rows: Indices, hits: Sequence[object], reason: str) -> Draws:
    return share(judged.resamples.total(rows, [bool(hit) for hit in hits]), judged.resamples.total(rows), reason)


def _basic(judged: Judged, rows: Indices) -> dict[str, Draws]:
    draws = verdict_scores(judged.resamples, rows, judged.labels, judged.verdicts)
    if judged.scores is None:
        unscored = Draws(np.full(RESAMPLES + 1, np.nan), "the method gave verdicts without scores")
        return draws | dict.fromkeys(_CURVES, unscored)
    return draws | curve_scores(judged.resamples, rows, judged.labels, judged.scores)


def _overall(judged: Judged, rows: Indices) -> dict[str, Draws]:
    # Each trial tries to find each fix anew.
    tries = list(zip(judged.fixes, judged.trials.tolist(), strict=True))
    found = fix_recall(judged.resamples, rows[judged.labels[rows] == 1], tries, judged.verdicts)
    return _basic(judged, rows) | {"fix_recall": found}


def _at_validation_cut(judged: Judged, rows: Indices) -> dict[str, Draws]:
    labels, scores = judged.validation()
    if scores is None or judged.scores is None or (cut := vds_cut(labels, scores)) is None:
        return {}
    return scores_at_cut(judged.resamples, rows, judged.labels, judged.scores, cut)


def _off_threshold(judged: Judged, rows: Indices) -> dict[str, Draws]:
    """The share of verdicts that even the closest threshold on the scores does not give, if there are any."""
    if judged.scores is None or judged.run.summary.get("scored_by_share"):
        return {}
    alarms, quiet = (np.sort(judged.scores[judged.verdicts == verdict]) for verdict in (1, 0))
    cuts = np.append(alarms, np.inf)
    cut = cuts[np.argmin(np.searchsorted(alarms, cuts) - np.searchsorted(quiet, cuts))]
    answered = rows[judged.verdicts != FAILED]
    differs = ((judged.scores >= cut) != judged.verdicts)[answered]
    return {"off_threshold": _rate(judged, answered, differs.tolist(), NO_SAMPLES)} if differs.any() else {}


def _fixed_versions(judged: Judged) -> dict[int, Row]:
    """By the vulnerable function's row. Where an import's pairs are both test functions, none had to be asked for."""
    asked, pair_of = judged.variant(FIXED), [judged.functions[at]["pair_id"] for at in judged.function_of.tolist()]
    halves: dict[tuple[str, int], list[Row]] = {}
    for row, pair, label in zip(judged.rows, pair_of, judged.labels.tolist(), strict=True):
        if pair and not label:
            halves.setdefault((pair, row["trial"]), []).append(row)
    found = {}
    for at in np.flatnonzero(judged.labels).tolist():
        row = judged.rows[at]
        if len(others := halves.get((pair_of[at], row["trial"]), [])) == 1:
            found[at] = others[0]
        elif fixed := asked.get((row["function_id"], row["trial"])):
            found[at] = fixed
    return found


def _pairs(judged: Judged) -> Iterator[Measured]:
    fixed = _fixed_versions(judged)
    if fixed or judged.run.summary.get("pairs"):
        rows = np.array(list(fixed), dtype=np.intp)
        draws = pair_scores(judged.resamples, rows, judged.verdicts[rows], verdicts_of(list(fixed.values())))
        yield measured_in(judged, "all", rows, draws)


def _robustness(judged: Judged) -> Iterator[Measured]:
    if not (perturbed := judged.variant(PERTURBED)):
        return
    verdicts = verdicts_of([perturbed[row["function_id"], row["trial"]] for row in judged.rows])
    every, both = np.arange(len(verdicts)), np.flatnonzero((verdicts != FAILED) & (judged.verdicts != FAILED))
    flips = _rate(judged, both, (verdicts != judged.verdicts)[both].tolist(), "no function got both verdicts")
    yield measured_in(judged, "all", both, {"flip_rate": flips})
    draws = verdict_scores(judged.resamples, every, judged.labels, verdicts)
    yield measured_in(judged, "all", every, {f"{name}_perturbed": draws[name] for name in ("mcc", "coverage")})


def _lines(judged: Judged) -> Iterator[Measured]:
    """A fix that only inserts has no line to find. A function for which the method names none is a miss."""
    if not any(row["lines"] for row in judged.rows):
        return
    changed = [judged.functions[at]["changed_lines"] for at in judged.function_of.tolist()]
    # An import may give changed lines for safe functions too, such as the fixed half of a pair.
    rows = np.array([at for at, lines in enumerate(changed) if lines and judged.labels[at]], dtype=np.intp)
    draws = {}
    for k in LINE_CUTS:
        hits = [set(changed[at]).intersection(judged.rows[at]["lines"][:k]) for at in rows]
        draws[f"line_top@{k}"] = _rate(judged, rows, hits, "no vulnerable function has a changed line")
    yield measured_in(judged, "all", rows, draws)


def measured_in(judged: Judged, group: str, rows: Indices, draws: dict[str, Draws]) -> Measured:
    vulnerable = rows[judged.labels[rows] == 1]
    n, positives = (len(np.unique(judged.function_of[each])) for each in (rows, vulnerable))
    # The rarer evidence decides how far an interval can be trusted.
    return Measured(group, n, positives, judged.resamples.clusters_among(vulnerable if positives else rows), draws)


def _measured(run: Artifact, groups: bool) -> Iterator[Measured]:
    judged = Judged(run)
    every = np.arange(len(judged.rows))
    draws = _overall(judged, every) | _at_validation_cut(judged, every) | _off_threshold(judged, every)
    for flag in ("truncated", "unstable") if run.summary.get("trials", 1) > 1 else ("truncated",):
        draws[flag] = _rate(judged, every, [row[flag] for row in judged.rows], NO_SAMPLES)
    yield measured_in(judged, "all", every, draws)
    for extra in (_pairs, _robustness, _lines):
        yield from extra(judged)
    for group, positions in groups_in(judged.functions, run.summary.get("training_cutoff")).items() if groups else ():
        rows = judged.rows_of(positions)
        if group.startswith("cwe="):
            found, kept = verdict_scores(judged.resamples, rows, judged.labels, judged.verdicts), ["recall", "coverage"]
        else:
            found, kept = _basic(judged, rows), list(_IN_GROUPS)
        yield measured_in(judged, group, rows, {name: found[name] for name in kept})


def measure_detection(run: Artifact, groups: bool) -> Iterator[Measured]:
    return across_views(_measured(run, groups))


def measure_trusted(run: Artifact, tiers: Mapping[str, str]) -> Iterator[Measured]:
    judged = Judged(run)
    if (positions := trusted_among(judged.functions, tiers)) is not None:
        rows = judged.rows_of(positions)
        yield measured_in(judged, TRUSTED_GROUP, rows, _overall(judged, rows))
