#!/usr/bin/env python3
"""Checks the intervals and the paired test on simulated data, and times scoring against scikit-learn.

Each simulated study has two equally good detectors. Their true scores come from scikit-learn, on a very large sample.
It exits 1 if an interval covers the truth less often than it must.
"""

import argparse
import tempfile
import time
from collections import Counter
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from sklearn import metrics

from vuleval.metrics.curves import VDS_RATE, curve_scores
from vuleval.metrics.detection import fix_recall, verdict_scores
from vuleval.metrics.resampling import RESAMPLES, Draws, Resamples, difference, estimate
from vuleval.runs.measuring import score_rows
from vuleval.store.artifacts import Artifact, Key, Output, create_artifact
from vuleval.tasks.detection.rows import LABELS, PREDICTIONS

METRICS = ("precision", "recall", "f1", "mcc", "roc_auc", "pr_auc")
SIMULATED = (*METRICS, "vds", "accuracy", "fix_recall")
WORLDS = {
    "clustered": "a fix has 2 vulnerable and 23 safe functions on average, and shifts their scores alike",
    "uneven": "the same, but a few fixes have up to 130 vulnerable functions",
    "independent": "a fix has 1 vulnerable and 15 safe functions, whose scores are independent",
}
LEAST_COVERAGE = 0.92
THRESHOLD = 1.2


class World(NamedTuple):
    fix_of: Any
    labels: Any


def world(random: np.random.Generator, fixes: int, kind: str = "clustered") -> World:
    vulnerable, safe = random.geometric(0.5, fixes), random.geometric(1 / 23, fixes)
    if kind == "uneven":
        vulnerable = np.minimum(random.zipf(2.2, fixes), 130)
    elif kind == "independent":
        vulnerable, safe = np.full(fixes, 1), np.full(fixes, 15)
    fix_of = np.concatenate([np.repeat(np.arange(fixes), count) for count in (vulnerable, safe)])
    return World(fix_of, (np.arange(len(fix_of)) < vulnerable.sum()).astype(np.int8))


def detector(random: np.random.Generator, sample: World, skill: float = 1.3, kind: str = "clustered") -> Any:
    """Its threshold lies between the two labels' scores, so a good one has good verdicts too."""
    shared = 0.0 if kind == "independent" else 0.5
    shifts = random.normal(0, shared**0.5, (sample.fix_of.max() + 1, 2))[sample.fix_of, sample.labels]
    noise = random.normal(0, (1 - shared) ** 0.5, len(sample.labels))
    return skill * sample.labels + shifts + noise - max(skill - 1.3, 0) / 2


def by_scikit_learn(labels: Any, scores: Any) -> dict[str, float]:
    verdicts = scores > THRESHOLD
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(labels, verdicts, average="binary")
    rest = metrics.matthews_corrcoef(labels, verdicts), metrics.roc_auc_score(labels, scores)
    values = precision, recall, f1, *rest, metrics.average_precision_score(labels, scores)
    return dict(zip(METRICS, values, strict=True))


def true_scores(kind: str, pr_auc: float) -> tuple[float, dict[str, float]]:
    """The skill that gives this PR AUC, and all the scores at it."""
    everything = world(np.random.default_rng(0), 60_000, kind)
    fix_of, labels = everything

    def scores_at(skill: float) -> Any:
        return detector(np.random.default_rng(1), everything, skill, kind)

    skill = brentq(lambda skill: metrics.average_precision_score(labels, scores_at(skill)) - pr_auc, -1, 6, xtol=0.01)
    scores = scores_at(skill)
    return skill, by_scikit_learn(labels, scores) | {
        "vds": np.mean(scores[labels == 1] <= np.quantile(scores[labels == 0], 1 - VDS_RATE)),
        "accuracy": metrics.accuracy_score(labels, scores > THRESHOLD),
        "fix_recall": len(set(fix_of[(labels == 1) & (scores > THRESHOLD)])) / len(set(fix_of)),
    }


def by_vuleval(resamples: Resamples, sample: World, scores: Any) -> dict[str, Draws]:
    labels, every, verdicts = sample.labels, np.arange(len(scores)), (scores > THRESHOLD).astype(np.int8)
    found = verdict_scores(resamples, every, labels, verdicts) | curve_scores(resamples, every, labels, scores)
    return found | {"fix_recall": fix_recall(resamples, np.flatnonzero(labels), sample.fix_of.tolist(), verdicts)}


def simulate(kind: str, skill: float, truth: dict[str, float], fixes: int, studies: int) -> dict[str, float]:
    """For each score, how often its interval covers the truth when it is shown. The same for the worst difference."""
    random, shown, covered = np.random.default_rng(fixes), Counter[str](), Counter[str]()
    for _ in range(studies):
        sample = world(random, fixes, kind)
        resamples = Resamples(list(map(str, sample.fix_of)))
        clusters = resamples.clusters_among(np.flatnonzero(sample.labels))
        both = [by_vuleval(resamples, sample, detector(random, sample, skill, kind)) for _ in range(2)]
        for name in SIMULATED:
            first, second = (draws[name] for draws in both)
            found = [(name, estimate(draws, clusters), truth[name]) for draws in (first, second)]
            for what, value, right in (*found, (f"{name} less {name}", difference(first, second, clusters).value, 0)):
                if value.low is not None and value.high is not None:
                    shown[what] += 1
                    covered[what] += value.low <= right <= value.high
    rates = {what: covered[what] / count for what, count in shown.items()}
    rates["difference"] = min(rate for what, rate in rates.items() if what not in SIMULATED)
    return {name: rates[name] for name in (*SIMULATED, "difference")}


def coverage(kinds: list[str], pr_aucs: list[int], sizes: list[int], studies: int) -> float:
    """Prints a table, and gives its lowest cell."""
    print(f"How often a 95% interval covers the truth, in {studies:,} studies with two detectors each")
    print(*(f"  {kind}: {WORLDS[kind]}" for kind in kinds), sep="\n")
    print(f"{'world':<12}{'PR AUC':>7}{'fixes':>6}", *(f"{name:>10}" for name in (*SIMULATED, "difference")))
    lowest = 1.0
    for kind, pr_auc in product(kinds, pr_aucs):
        skill, truth = true_scores(kind, pr_auc / 100)
        for fixes in sizes:
            rates = simulate(kind, skill, truth, fixes, studies).values()
            print(f"{kind:<12}{pr_auc:>7}{fixes:>6}", *(f"{rate:>10.1%}" for rate in rates), flush=True)
            lowest = min(lowest, *rates)
    print(f"lowest {lowest:.1%}")
    return lowest


def stored_run(folder: Path, sample: World, scores: Any) -> Artifact:
    def build(output: Output) -> dict[str, str]:
        rows = [
            {"function_id": str(at), "part": "test", "label": label, "fix_id": str(fix), "types": [f"CWE-{fix % 30}"]}
            | {"repo": str(fix % 40), "line_count": 1 + at % 150, "sole_change": fix % 2 == 0}
            | {"variant": "original", "trial": 0, "predicted": int(score > THRESHOLD), "score": score}
            for at, (fix, label, score) in enumerate(zip(*(each.tolist() for each in (*sample, scores)), strict=True))
        ]
        output.write("labels", LABELS, rows)
        output.write("predictions", PREDICTIONS, rows)
        output.write("validation", PREDICTIONS, [])
        return {"task": "function", "method": "simulated"}

    return create_artifact(folder, Key("run", 1), build)


def race(runs: int, timed_resamples: int) -> None:
    random = np.random.default_rng(1)
    sample, ours, rows = world(random, 1000), 0.0, 0
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(runs):
            scores = detector(random, sample)
            run = stored_run(Path(folder, "run"), sample, scores)
            started = time.process_time()
            rows = len(list(score_rows(run)))
            ours += time.process_time() - started
    members = [np.flatnonzero(sample.fix_of == fix) for fix in range(1000)]
    started = time.process_time()
    for _ in range(timed_resamples):
        drawn = np.concatenate([members[fix] for fix in random.integers(0, 1000, 1000)])
        by_scikit_learn(sample.labels[drawn], scores[drawn])
    theirs = (time.process_time() - started) / timed_resamples * RESAMPLES * runs
    print(f"{runs} runs of {len(sample.labels):,} samples, {RESAMPLES:,} resamples, in CPU time")
    print(f"  vuleval       {ours:7.1f} s  from stored runs, {rows} scores each, groups included")
    print(f"  scikit-learn  {theirs:7.1f} s  {len(METRICS)} scores each, from {timed_resamples} timed resamples")
    print(f"  ratio         {theirs / ours:7.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=500)
    parser.add_argument("--worlds", nargs="+", choices=list(WORLDS), default=list(WORLDS))
    parser.add_argument("--pr-aucs", type=int, nargs="+", default=[10, 35, 70, 95])
    parser.add_argument("--fixes", type=int, nargs="*", default=[3, 10, 30, 100, 500])
    parser.add_argument("--runs", type=int, default=50)
    options = parser.parse_args()
    if options.runs:
        race(options.runs, timed_resamples=100)
    if options.fixes and coverage(options.worlds, options.pr_aucs, options.fixes, options.studies) < LEAST_COVERAGE:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
