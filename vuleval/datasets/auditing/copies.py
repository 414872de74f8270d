"""Copies, near-copies and texts under both labels. A function and its own fix are a pair, and never copies."""

from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from vuleval.core.progress import counted
from vuleval.datasets.auditing.checks import CAUTION, LEAK, CheckResult, Example, not_checked, tally
from vuleval.datasets.auditing.corpus import HELD_OUT, ONE_PART, Match, Parts, Profile, is_earlier, lineage
from vuleval.datasets.auditing.similarity import LEAST_TOKENS

# Any large dataset has a few cloned faults. From this share of the vulnerable functions on, they move its scores.
LEAKING_SHARE = 0.1
_TOO_SHORT = f"Near-copies need functions of at least {LEAST_TOKENS} tokens."

Allowed = Callable[[Profile, Profile], bool]


def _copies_across(parts: Parts, matches: Sequence[Match]) -> CheckResult:
    if not parts.held_out:
        return not_checked("copies_across", ONE_PART)
    what, examples = f"{HELD_OUT} have a copy in an earlier part", parts.examples(matches, "has the tokens of")
    return tally("copies_across", LEAK, len(matches), len(parts.held_out), what, examples)


def _copies_within(parts: Parts) -> CheckResult:
    matches = []
    for members in parts.each:
        # A fix may change only a comment, and so leave a pair with one text.
        twins = {(one.unit, one.text) for one in members if one.text in parts.corpus.fixed.get(one.id, ())}
        first: dict[Hashable, Profile] = {}
        for function in members:
            mended = not function.label and (function.unit, function.text) in twins
            if (other := first.setdefault((function.text, mended), function)) is not function:
                matches.append((function, other))
    what, examples = "functions are copies of another in the same part", parts.examples(matches, "has the tokens of")
    return tally("copies_within", CAUTION, len(matches), len(parts.functions), what, examples)


def _both_labels(parts: Parts) -> CheckResult:
    """Removing copies hides a conflict and does not settle it, so the other label may be on one that was left out."""
    known = {(function.text, function.label): function for function in (*parts.corpus.functions, *parts.functions)}
    kept = {function.text: function for function in parts.functions}
    matches = [(one, other) for text, one in kept.items() if (other := known.get((text, 1 - one.label)))]
    both = sum(other.id in parts.part_of for _, other in matches)
    more = f"For {both:,} of them, the split keeps both labels." if matches else ""
    what, examples = "texts are labelled both vulnerable and safe", parts.examples(matches, "has the tokens of")
    return tally("both_labels", CAUTION, len(matches), len(kept), what, examples, more)


def near(parts: Parts, queries: Sequence[Profile], targets: Sequence[Profile], allowed: Allowed) -> list[Match]:
    own, others = (list({one.number: one for one in side if one.number >= 0}.values()) for side in (queries, targets))
    numbers = (np.array([function.number for function in side], dtype=np.intp) for side in (own, others))
    found = parts.corpus.near.witnesses(next(numbers), next(numbers), lambda i, j: allowed(own[i], others[j]))
    witness = {own[query].number: others[target] for query, target in found.items()}
    return [(function, witness[function.number]) for function in queries if function.number in witness]


def _near_examples(parts: Parts, matches: Sequence[Match]) -> Iterator[Example]:
    similarity = parts.corpus.near.similarity
    return parts.examples(matches, lambda one, other: f"is {similarity(one.number, other.number):.0%} like")


def _passed_over(functions: Sequence[Profile]) -> str:
    short = sum(function.number < 0 for function in functions)
    return f"This leaves out {counted(short, 'function')} of under {LEAST_TOKENS} tokens." if short else ""


def _near_within(parts: Parts, unpaired: Allowed) -> CheckResult:
    if not (compared := sum(function.number >= 0 for function in parts.functions)):
        return not_checked("near_copies_within", _TOO_SHORT)
    matches = [match for members in parts.each for match in near(parts, members, members, unpaired)]
    what, more = "functions have a near-copy in the same part", _passed_over(parts.functions)
    return tally("near_copies_within", CAUTION, len(matches), compared, what, _near_examples(parts, matches), more)


def _near_across(parts: Parts, unpaired: Allowed, copied: set[str]) -> CheckResult:
    if not (compared := [function for function in parts.held_out if function.number >= 0]):
        return not_checked("near_copies_across", _TOO_SHORT if parts.held_out else ONE_PART)

    def is_clone(function: Profile, other: Profile) -> bool:
        # A function that needs a second fix is history, which a detector in real use would know too.
        history = lineage(function) and lineage(function) == lineage(other) and is_earlier(other, function)
        return unpaired(function, other) and not history

    matches, clones = [], []
    for members, earlier in parts.with_earlier():
        fresh = [function for function in members if function.id not in copied]
        matches += near(parts, fresh, earlier, unpaired)
        clones += near(parts, [one for one in fresh if one.label], [one for one in earlier if one.label], is_clone)
    count = len({function.id for function, _ in (*matches, *clones)})
    vulnerable = sum(function.label for function in parts.held_out)
    leaks = bool(clones) and len(clones) >= LEAKING_SHARE * vulnerable
    more = (
        f"{len(clones):,} of the {vulnerable:,} vulnerable ones closely resemble a vulnerable function there. "
        "An older version of the same function does not count as such. "
    )
    what = f"{HELD_OUT} have a near-copy in an earlier part, but no exact copy"
    examples = _near_examples(parts, clones if leaks else matches)
    more = more * bool(count) + _passed_over(parts.held_out)
    return tally("near_copies_across", LEAK if leaks else CAUTION, count, len(compared), what, examples, more)


def check_copies(parts: Parts) -> list[CheckResult]:
    fixed = parts.corpus.fixed
    pairs = {(function.text, text) for function in parts.corpus.functions for text in fixed.get(function.id, ())}

    def unpaired(function: Profile, other: Profile) -> bool:
        return (function.text, other.text) not in pairs and (other.text, function.text) not in pairs

    copies = parts.seen_earlier(lambda function: [function.text])
    return [
        _copies_across(parts, copies),
        _near_across(parts, unpaired, {function.id for function, _ in copies}),
        _copies_within(parts),
        _near_within(parts, unpaired),
        _both_labels(parts),
    ]
