"""Learns the label from one shallow trait at a time, and scores functions that it did not learn from."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from vuleval.core.hashing import uniform
from vuleval.datasets.auditing.findings import Finding, not_checked
from vuleval.datasets.auditing.parts import HELD_OUT, Parts
from vuleval.datasets.auditing.reading import Function, words_of

SHORTCUTS = ("length", "names", "comments", "project", "any_context", "oracle_context")
# With fewer fixes of either label, resampling them gives no sound interval.
LEAST_FIXES = 10
_MOST_WORDS = 3


@dataclass(frozen=True)
class Sides:
    learned: list[Function]
    scored: list[Function]
    # What the scored functions are.
    words: str


@dataclass(frozen=True)
class Guess:
    check: str
    # One for each scored function. Higher means vulnerable.
    scores: NDArray[np.float64]
    # What was learned, and what of it shows in one function.
    lesson: str
    evidence: Callable[[Function], str]


@dataclass(frozen=True)
class Contexts:
    """The ids of the functions that have any dependency, and of those that have a related one."""

    any: Collection[str]
    oracle: Collection[str]


def _is_enough(functions: Sequence[Function]) -> bool:
    return all(len({one.unit for one in functions if one.label == label}) >= LEAST_FIXES for label in (0, 1))


def choose_sides(parts: Parts) -> Sides | None:
    """The split's own parts if they are large enough, and otherwise two halves that share no fix."""
    if _is_enough(parts.held_out) and _is_enough(parts.each[0]):
        return Sides(parts.each[0], parts.held_out, HELD_OUT)
    halves: tuple[list[Function], list[Function]] = [], []
    for function in parts.functions:
        halves[uniform("audit", function.unit) < 0.5].append(function)
    return Sides(*halves, "functions of a held-out half of the fixes") if all(map(_is_enough, halves)) else None


def _by_amount(
    check: str,
    sides: Sides,
    amount: Callable[[Function], float],
    lessons: tuple[str, str],
    evidence: Callable[[Function], str],
) -> Guess:
    """Learns only whether more or less means vulnerable."""
    safe, vulnerable = (
        np.mean([np.log1p([amount(one) for one in sides.learned if one.label == label])]) for label in (0, 1)
    )
    scores = np.array([amount(function) for function in sides.scored], dtype=float)
    more = bool(vulnerable >= safe)
    return Guess(check, scores if more else -scores, f"{lessons[not more]} are more often vulnerable.", evidence)


def _by_words(check: str, sides: Sides, words: Callable[[Function], Sequence[str]], lacking: str) -> Guess | Finding:
    if not any(map(words, sides.learned)):
        return not_checked(check, f"No function to learn from has {lacking}.")
    vectorizer = CountVectorizer(analyzer=words, binary=True)
    features, labels = vectorizer.fit_transform(sides.learned), [function.label for function in sides.learned]
    model = LogisticRegression(solver="liblinear", C=0.1, class_weight="balanced", random_state=0).fit(features, labels)
    weights = dict(zip(vectorizer.get_feature_names_out(), model.coef_[0], strict=True))

    def strongest(among: Collection[str]) -> str:
        telling = sorted((word for word in among if weights.get(word, 0) > 0), key=lambda word: (-weights[word], word))
        return ", ".join(telling[:_MOST_WORDS]) or "no sign of being safe"

    scores = model.decision_function(vectorizer.transform(sides.scored))
    lesson = f"The strongest signs of a vulnerable one: {strongest(weights)}."
    return Guess(check, scores, lesson, lambda function: f"has {strongest(set(words(function)))}")


def _by_presence(check: str, sides: Sides, having: Collection[str], what: str) -> Guess:
    lessons = f"Functions with a {what}", f"Functions with no {what}"
    return _by_amount(
        check,
        sides,
        lambda one: one.id in having,
        lessons,
        lambda one: f"has {'a' if one.id in having else 'no'} {what}",
    )


def guess_labels(sides: Sides, contexts: Contexts | str) -> Iterator[Guess | Finding]:
    """`contexts` may be the reason why there are none."""
    lessons = "Longer functions", "Shorter functions"
    yield _by_amount("length", sides, lambda one: one.length, lessons, lambda one: f"has {one.length:,} tokens")
    yield _by_words("names", sides, lambda one: words_of(one.name), "a name")
    yield _by_words("comments", sides, lambda one: one.comment_words or ["(no comment)"], "a text")
    yield _by_words("project", sides, lambda one: [one.repo] if one.repo else [], "a project")
    if isinstance(contexts, str):
        yield from (not_checked(check, contexts) for check in ("any_context", "oracle_context"))
        return
    yield _by_presence("any_context", sides, contexts.any, "dependency")
    if contexts.oracle:
        yield _by_presence("oracle_context", sides, contexts.oracle, "related dependency")
    else:
        yield not_checked("oracle_context", "No dependency is marked as related.")
