"""Runs every check on one split, and tests the shallow guesses against chance."""

from collections.abc import Mapping

import numpy as np

from vuleval.datasets.auditing.checks import CAUTION, CLEAN, LEAK
from vuleval.datasets.auditing.copies import check_copies
from vuleval.datasets.auditing.findings import MOST_EXAMPLES, Finding, not_checked
from vuleval.datasets.auditing.names import check_names
from vuleval.datasets.auditing.overlaps import check_overlaps
from vuleval.datasets.auditing.parts import Parts
from vuleval.datasets.auditing.reading import Corpus, Function
from vuleval.datasets.auditing.shortcuts import (
    LEAST_FIXES,
    SHORTCUTS,
    Contexts,
    Guess,
    Sides,
    choose_sides,
    guess_labels,
)
from vuleval.metrics.curves import curve_scores
from vuleval.metrics.resampling import Resamples, difference, estimate
from vuleval.metrics.values import Draws

# Six traits are tested, so each needs more than the usual 5%, and an effect that is large enough to matter.
_MOST_P = 0.01
_LEAST_AUC = 0.55
# No shallow trait of real code is surely this good.
_LEAKING_AUC = 0.9


def _level(check: str, auc: float, low: float, p: float) -> str:
    # With a dozen fixes, resampling cannot give so small a p however clear the effect. The interval still shows it.
    if auc < _LEAST_AUC or (p >= _MOST_P and low < _LEAST_AUC):
        return CLEAN
    # An oracle is meant to know the label, and only a run that is marked as one sees it.
    return LEAK if low >= _LEAKING_AUC and check != "oracle_context" else CAUTION


def _judge(guess: Guess, sides: Sides, resamples: Resamples, parts: Parts) -> Finding:
    labels = np.array([function.label for function in sides.scored])
    draws = curve_scores(resamples, np.arange(len(labels)), labels, guess.scores)["roc_auc"]
    clusters = min(resamples.clusters_among(np.flatnonzero(labels == label)) for label in (0, 1))
    auc, _, low, high = estimate(draws, clusters)
    p = difference(draws, Draws(np.full_like(draws.values, 0.5), ""), clusters).p
    if auc is None or low is None or high is None or p is None:
        return not_checked(guess.check, "The functions are too few for an interval.")
    level = _level(guess.check, auc, low, p)
    # A tie counts half, as in the ROC AUC. Otherwise a trait that most safe functions share would count none.
    safe = np.sort(guess.scores[labels == 0])
    beaten = sum(np.searchsorted(safe, guess.scores[labels == 1], side) for side in ("left", "right")) / 2
    above = np.flatnonzero(beaten > len(safe) / 2)
    words = f"ROC AUC {auc:.1%} [{low:.1%}, {high:.1%}] on {len(labels):,} {sides.words}; chance is 50%."
    examples = []
    if level != CLEAN:
        words += f" {len(above):,} of {labels.sum():,} vulnerable ones rank above the average safe one. {guess.lesson}"
        ranked = sorted(np.flatnonzero(labels), key=lambda row: -guess.scores[row])
        named: dict[str, Function] = {}
        for row in ranked:
            named.setdefault(sides.scored[row].name, sides.scored[row])
        examples = [
            ([one.id], f"{parts.describe(one)} {guess.evidence(one)}") for one in list(named.values())[:MOST_EXAMPLES]
        ]
    return Finding(guess.check, level, words, len(above), int(labels.sum()), auc, low, high, examples)


def _check_shortcuts(parts: Parts, contexts: Contexts | str) -> list[Finding]:
    if not (sides := choose_sides(parts)):
        why = f"It needs each label in {LEAST_FIXES} fixes to learn from, and in {LEAST_FIXES} others to score."
        return [not_checked(check, why) for check in SHORTCUTS]
    resamples = Resamples([function.unit for function in sides.scored])
    guesses = guess_labels(sides, contexts)
    return [_judge(guess, sides, resamples, parts) if isinstance(guess, Guess) else guess for guess in guesses]


def check_split(corpus: Corpus, part_of: Mapping[str, str], contexts: Contexts | str) -> list[Finding]:
    parts = Parts(corpus, part_of)
    return [*check_copies(parts), *check_overlaps(parts), check_names(parts), *_check_shortcuts(parts, contexts)]
