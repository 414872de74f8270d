#!/usr/bin/env python3
"""Checks the intervals and the paired test on simulated data, and times scoring against scikit-learn.

In the simulation a detector's errors cluster by fix: each fix shifts the scores of its functions, for each detector
in its own way.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics

from vuleval.metrics.curves import curve_scores
from vuleval.metrics.detection import verdict_scores
from vuleval.metrics.resampling import RESAMPLES, Draws, Resamples, difference, estimate
from vuleval.runs.measuring import score_rows
from vuleval.store.artifacts import Artifact, Key, Output, create_artifact
from vuleval.tasks.detection.rows import LABELS, PREDICTIONS

METRICS = ("precision", "recall", "f1", "mcc", "roc_auc", "pr_auc")
THRESHOLD = 1.2


class World(NamedTuple):
    fix_of: Any
    labels: Any


def world(random: np.random.Generator, fixes: int) -> World:
    vulnerable, safe = random.geometric(0.5, fixes), random.geometric(1 / 23, fixes)
    fix_of = np.concatenate([np.repeat(np.arange(fixes), count) for count in (vulnerable, safe)])
    return World(fix_of, (np.arange(len(fix_of)) < vulnerable.sum()).astype(np.int8))


def detector(random: np.random.Generator, sample: World) -> Any:
    shifts = random.normal(0, 0.7, (sample.fix_of.max() + 1, 2))
    return 1.3 * sample.labels + shifts[sample.fix_of, sample.labels] + random.normal(0, 0.7, len(sample.labels))


def by_scikit_learn(labels: Any, scores: Any) -> dict[str, float]:
    verdicts = scores > THRESHOLD
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(labels, verdicts, average="binary")
    rest = metrics.matthews_corrcoef(labels, verdicts), metrics.roc_auc_score(labels, scores)
    values = precision, recall, f1, *rest, metrics.average_precision_score(labels, scores)
    return dict(zip(METRICS, values, strict=True))


def by_vuleval(resamples: Resamples, labels: Any, scores: Any) -> dict[str, Draws]:
    every, verdicts = np.arange(len(labels)), (scores > THRESHOLD).astype(np.int8)
    return verdict_scores(resamples, every, labels, verdicts) | curve_scores(resamples, every, labels, scores)


def simulate(fixes: int, studies: int) -> None:
    random = np.random.default_rng(0)
    population = world(random, 80_000)
    truth = by_scikit_learn(population.labels, detector(random, population))
    covered, alarms = Counter[str](), Counter[str]()
    for _ in range(studies):
        sample = world(random, fixes)
        resamples = Resamples(list(map(str, sample.fix_of)))
        first, second = (by_vuleval(resamples, sample.labels, detector(random, sample)) for _ in range(2))
        for name in METRICS:
            for found in (estimate(draws[name], fixes) for draws in (first, second)):
                covered[name] += found.low <= truth[name] <= found.high
            alarms[name] += difference(first[name], second[name], fixes).p < 0.05
    print(f"{studies:,} studies of {fixes} fixes, two equally good detectors in each")
    for name in METRICS:
        print(f"  {name:<10} covered {covered[name] / studies / 2:.1%}, false alarms {alarms[name] / studies:.1%}")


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
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--fixes", type=int, nargs="*", default=[30, 200])
    parser.add_argument("--runs", type=int, default=50)
    options = parser.parse_args()
    for fixes in options.fixes:
        simulate(fixes, options.studies)
    if options.runs:
        race(options.runs, timed_resamples=100)


if __name__ == "__main__":
    main()
