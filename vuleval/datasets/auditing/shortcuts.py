"""Shallow traits that give the label away. Each is learned alone, and scored on functions it was not learned from.

A trait is a leak if its ROC AUC is 90% or more and its interval lies above 80%. It is a caution from 55%, if p is
under 0.01 or the whole interval lies above 55%. That needs each label in ten fixes on either side; failing that, two
halves of the fixes are used. Oracle context is never a leak, as only runs marked as oracles see it.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from vuleval.core.hashing import uniform
from vuleval.datasets.auditing.checks import CAUTION, CLEAN, LEAK, MOST_EXAMPLES, CheckResult, not_checked, tally
from vuleval.datasets.auditing.corpus import HELD_OUT, Parts, Profile
from vuleval.languages.c.mentions import words_of
from vuleval.metrics.curves import curve_scores
from vuleval.metrics.resampling import Draws, Resamples, difference, estimate

_SHORTCUTS = ("length", "names", "comments", "project", "any_context", "oracle_context")
# With fewer fixes of either label, resampling them gives no sound interval.
_LEAST_FIXES = 10
_MOST_WORDS = 3
# Six traits are tested, so each needs more than the usual 5%, and an effect that is large enough to matter.
_MOST_P = 0.01
_LEAST_AUC = 0.55
# No shallow trait of real code is this good, with an interval that stays so high.
_LEAKING_AUC, _LEAKING_LOW = 0.9, 0.8

_STATES = dict.fromkeys(("bad", "vuln", "vulnerable", "unsafe", "insecure", "buggy", "flawed", "unpatched"), 1)
_STATES |= dict.fromkeys(("good", "safe", "secure", "fixed", "patched", "benign"), 0)
_LEAST_RIGHT = 0.9
_MOST_CHANCE = 0.001


# What shows of a learned trait in one function.
_Evidence = Callable[[Profile], str]


def _level(check: str, auc: float, low: float, p: float) -> str:
    # With a dozen fixes, resampling cannot give so small a p however clear the effect. The interval still shows it.
    if auc < _LEAST_AUC or (p >= _MOST_P and low < _LEAST_AUC):
        return CLEAN
    # An oracle is meant to know the label, and only a run that is marked as one sees it.
    return LEAK if auc >= _LEAKING_AUC and low >= _LEAKING_LOW and check != "oracle_context" else CAUTION


class _Guesser:
    """Learns from some functions, and tests its guesses on others against chance. `what` says which those are."""

    def __init__(self, parts: Parts, learned: list[Profile], scored: list[Profile], what: str) -> None:
        self._parts, self._learned, self._scored, self._what = parts, learned, scored, what
        self._resamples = Resamples([function.unit for function in scored])

    def by_amount(
        self, check: str, amount: Callable[[Profile], float], lessons: tuple[str, str], evidence: _Evidence
    ) -> CheckResult:
        """Learns only whether more or less means vulnerable."""
        safe, vulnerable = (
            np.mean([np.log1p([amount(one) for one in self._learned if one.label == label])]) for label in (0, 1)
        )
        scores = np.array([amount(function) for function in self._scored], dtype=float)
        more = bool(vulnerable >= safe)
        lesson = f"{lessons[not more]} are more often vulnerable."
        return self._judge(check, scores if more else -scores, lesson, evidence)

    def by_presence(self, check: str, having: Collection[str], what: str) -> CheckResult:
        lessons = f"Functions with a {what}", f"Functions with no {what}"
        return self.by_amount(
            check, lambda one: one.id in having, lessons, lambda one: f"has {'a' if one.id in having else 'no'} {what}"
        )

    def by_words(self, check: str, words: Callable[[Profile], Sequence[str]], lacking: str) -> CheckResult:
        if not any(map(words, self._learned)):
            return not_checked(check, f"No function to learn from has {lacking}.")
        vectorizer = CountVectorizer(analyzer=words, binary=True)
        model = LogisticRegression(solver="liblinear", C=0.1, class_weight="balanced", random_state=0)
        model.fit(vectorizer.fit_transform(self._learned), [function.label for function in self._learned])
        weights = dict(zip(vectorizer.get_feature_names_out(), model.coef_[0], strict=True))

        def strongest(among: Collection[str]) -> str:
            telling = sorted((-weights[word], word) for word in among if weights.get(word, 0) > 0)
            return ", ".join(word for _, word in telling[:_MOST_WORDS]) or "no sign of being safe"

        scores = model.decision_function(vectorizer.transform(self._scored))
        lesson = f"The strongest signs of a vulnerable one are: {strongest(weights)}."
        return self._judge(check, scores, lesson, lambda function: f"has {strongest(set(words(function)))}")

    def _judge(self, check: str, scores: NDArray[np.float64], lesson: str, evidence: _Evidence) -> CheckResult:
        """A higher score means vulnerable."""
        labels = np.array([function.label for function in self._scored])
        draws = curve_scores(self._resamples, np.arange(len(labels)), labels, scores)["roc_auc"]
        clusters = min(self._resamples.clusters_among(np.flatnonzero(labels == label)) for label in (0, 1))
        auc, _, low, high = estimate(draws, clusters)
        p = difference(draws, Draws(np.full_like(draws.values, 0.5), ""), clusters).p
        if auc is None or low is None or high is None or p is None:
            return not_checked(check, "The functions are too few for an interval.")
        level = _level(check, auc, low, p)
        # A tie counts half, as in the ROC AUC. Otherwise a trait that most safe functions share would count none.
        safe = np.sort(scores[labels == 0])
        beaten = sum(np.searchsorted(safe, scores[labels == 1], side) for side in ("left", "right")) / 2
        above = np.flatnonzero(beaten > len(safe) / 2)
        words = f"A guess from this alone has a ROC AUC of {auc:.1%} [{low:.1%}, {high:.1%}], where chance is 50%."
        words += f" It was tried on {len(labels):,} {self._what}."
        examples = []
        if level != CLEAN:
            words += f" {len(above):,} of {labels.sum():,} vulnerable ones rank above the average safe one. {lesson}"
            ranked = sorted(np.flatnonzero(labels), key=lambda row: -scores[row])
            named: dict[str, Profile] = {}
            for row in ranked:
                named.setdefault(self._scored[row].name, self._scored[row])
            shown = list(named.values())[:MOST_EXAMPLES]
            examples = [([one.id], f"{self._parts.describe(one)} {evidence(one)}") for one in shown]
        return CheckResult(check, level, words, len(above), int(labels.sum()), auc, low, high, examples)


def _is_enough(functions: Sequence[Profile]) -> bool:
    return all(len({one.unit for one in functions if one.label == label}) >= _LEAST_FIXES for label in (0, 1))


def _guesser(parts: Parts) -> _Guesser | None:
    """The split's own parts if they are large enough, and otherwise two halves that share no fix."""
    if _is_enough(parts.held_out) and _is_enough(parts.each[0]):
        return _Guesser(parts, parts.each[0], parts.held_out, HELD_OUT)
    halves: tuple[list[Profile], list[Profile]] = [], []
    for function in parts.functions:
        halves[uniform("audit", function.unit) < 0.5].append(function)
    what = "functions of a held-out half of the fixes"
    return _Guesser(parts, halves[0], halves[1], what) if all(map(_is_enough, halves)) else None


def check_shortcuts(parts: Parts) -> Iterator[CheckResult]:
    if not (guesser := _guesser(parts)):
        why = f"It needs each label in {_LEAST_FIXES} fixes to learn from, and in {_LEAST_FIXES} others to score."
        yield from (not_checked(check, why) for check in _SHORTCUTS)
        return
    corpus = parts.corpus
    lessons = "Longer functions", "Shorter functions"
    yield guesser.by_amount("length", lambda one: one.length, lessons, lambda one: f"has {one.length:,} tokens")
    yield guesser.by_words("names", lambda one: words_of(one.name), "a name")
    yield guesser.by_words("comments", lambda one: one.comment_words or ["(no comment)"], "a text")
    yield guesser.by_words("project", lambda one: [one.repo] if one.repo else [], "a project")
    if corpus.linked is None:
        unbuilt = "Dependencies are not built; 'vuleval deps' builds them."
        why = "The import has no dependencies." if corpus.imported else unbuilt
        yield from (not_checked(check, why) for check in ("any_context", "oracle_context"))
        return
    yield guesser.by_presence("any_context", corpus.linked, "dependency")
    if corpus.related:
        yield guesser.by_presence("oracle_context", corpus.related, "related dependency")
    else:
        yield not_checked("oracle_context", "No dependency is marked as related.")


def _mostly_right(functions: list[Profile], label: int) -> list[Profile]:
    right = [function for function in functions if function.label == label]
    return right if len(right) >= _LEAST_RIGHT * len(functions) else []


def check_names(parts: Parts) -> CheckResult:
    """Names that state the label, as in test suites: `copy_bad` beside `copy_good`. This needs no training data.

    Real code has its `bad_alloc` and `safe_free`. So a word counts only between twins, or if too often right.
    """
    if not (named := [function for function in parts.functions if function.name]):
        return not_checked("telling_names", "No function has a name.")
    stating: dict[int, list[Profile]] = {0: [], 1: []}
    stems: dict[tuple[str, ...], dict[int, list[Profile]]] = defaultdict(lambda: {0: [], 1: []})
    for function in named:
        words = words_of(function.name)
        if len(states := {_STATES[word] for word in words if word in _STATES}) == 1:
            label = states.pop()
            stating[label].append(function)
            stems[tuple(word for word in words if word not in _STATES)][label].append(function)
    twins = [sides for sides in stems.values() if all(sides.values())]
    right = [_mostly_right([function for sides in twins for function in sides[label]], label) for label in (1, 0)]
    telling = {function.id: function for side in right for function in side} if all(right) else {}
    for label, functions in stating.items():
        usual = sum(function.label == label for function in named) / len(named)
        own = _mostly_right(functions, label)
        # Copies of one function are one piece of evidence.
        hits, tries = (len({function.text for function in side}) for side in (own, functions))
        if hits and special.bdtrc(hits - 1, tries, usual) < _MOST_CHANCE and (label or telling or usual < _LEAST_RIGHT):
            telling |= {function.id: function for function in own}
    shown = sorted(telling.values(), key=lambda function: (function.name, function.id))
    examples = (([function.id], parts.describe(function)) for function in shown)
    return tally("telling_names", LEAK, len(telling), len(named), "names give the label away", examples)
