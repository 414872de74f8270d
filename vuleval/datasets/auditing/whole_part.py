"""What only shows in a test part as a whole: labels that its functions give away of each other, and its make-up."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from vuleval.datasets.auditing.checks import CAUTION, CLEAN, LEAK, CheckResult, not_checked, tally
from vuleval.datasets.auditing.copies import near
from vuleval.datasets.auditing.corpus import Match, Parts, Profile, is_earlier, lineage
from vuleval.metrics.detection import verdict_scores
from vuleval.metrics.resampling import Resamples, Value, estimate

# A rule that reads no code and surely has this MCC would pass for a weak detector.
_LEAKING_MCC = 0.05
# The share of a test part's vulnerable functions from which one project, or one fix, sways its scores.
_MOST_OF_A_PROJECT, _MOST_OF_A_FIX = 0.25, 0.1

Related = Callable[[Profile, Profile], bool]


def _differ(function: Profile, other: Profile) -> bool:
    """Whether they are two texts, and no declared pair. Whoever imports pairs wants both halves in the part."""
    return function.text != other.text and not (function.pair and function.pair == other.pair)


def _is_shorter(function: Profile, other: Profile) -> bool:
    # Most fixes add code.
    return _differ(function, other) and function.length < other.length


def _sharing(members: Sequence[Profile], keys: Callable[[Profile], Iterable[Hashable]], how: Related) -> list[Match]:
    groups = defaultdict(list)
    for function in members:
        for key in keys(function):
            groups[key].append(function)
    found = ((one, next((it for it in group if how(one, it)), None)) for group in groups.values() for one in group)
    return [(one, other) for one, other in found if other]


def _versions(members: Sequence[Profile], corpus: Iterable[Profile]) -> list[Match]:
    """Functions with a later version. Overloads and the branches of an #if stand in one fix's file, and are none."""
    fixes = defaultdict(set)
    for function in corpus:
        fixes[function.text].add(function.unit)

    def is_replaced(function: Profile, other: Profile) -> bool:
        return is_earlier(function, other) and fixes[function.text].isdisjoint(fixes[other.text])

    return _sharing(members, lineage, lambda one, other: _differ(one, other) and is_replaced(one, other))


class _Rules:
    """Scores rules that flag some of the part's functions, and learn nothing."""

    def __init__(self, parts: Parts, members: Sequence[Profile]) -> None:
        self._parts, self._members = parts, members
        self._labels = np.array([function.label for function in members], dtype=np.int8)
        self._resamples = Resamples([function.unit for function in members])

    def _mcc(self, matches: Sequence[Match]) -> Value:
        flagged = {function.id for function, _ in matches}
        verdicts = np.array([function.id in flagged for function in self._members], dtype=np.int8)
        draws = verdict_scores(self._resamples, np.arange(len(verdicts)), self._labels, verdicts)["mcc"]
        return estimate(draws, self._resamples.clusters_among(np.flatnonzero(self._labels)))

    def best(self, check: str, rules: Mapping[str, Sequence[Match]], link: str) -> CheckResult:
        """A rule that is surely wrong is as good as one that is surely right, as it can be turned round."""
        size = len(self._members)
        if not (scored := {rule: self._mcc(matches) for rule, matches in rules.items() if 0 < len(matches) < size}):
            rule, matches = next(iter(rules.items()))
            return tally(check, CLEAN, len(matches), size, f"test functions {rule}", [])
        rule = max(scored, key=lambda rule: abs(scored[rule].value or 0))
        mcc, _, low, high = scored[rule]
        if mcc is None or low is None or high is None:
            return not_checked(check, "It needs safe functions, and vulnerable ones from two fixes, in the test part.")
        surely = max(low, -high)
        level = LEAK if surely >= _LEAKING_MCC else CAUTION if surely > 0 and abs(mcc) >= _LEAKING_MCC else CLEAN
        flagged = len(rules[rule])
        words = f"{flagged:,} of {size:,} test functions {rule}. A rule that flags just those has an MCC of {mcc:.1%}"
        examples = [] if level == CLEAN else self._parts.examples(rules[rule], link)
        shown = tally(check, level, flagged, size, "", examples).examples
        return CheckResult(check, level, f"{words} [{low:.1%}, {high:.1%}].", flagged, size, mcc, low, high, shown)


def _dominance(parts: Parts, check: str, kind: str, group: Callable[[Profile], str | None], most: float) -> CheckResult:
    vulnerable = [function for function in parts.each[-1] if function.label]
    if not (sizes := Counter(filter(None, map(group, vulnerable)))):
        return not_checked(check, f"No vulnerable test function names its {kind}.")
    name, size = min(sizes.items(), key=lambda item: (-item[1], item[0]))
    what = f"vulnerable test functions come from one {kind}, {name}"
    what += f". The rest come from {len(sizes) - 1:,} more" * (len(sizes) > 1)
    if size <= most * len(vulnerable):
        return tally(check, CLEAN, size, len(vulnerable), what, [])
    examples = (([function.id], parts.describe(function)) for function in vulnerable if group(function) == name)
    return tally(check, CAUTION, size, len(vulnerable), what, examples)


def check_whole_part(parts: Parts) -> Iterator[CheckResult]:
    members = parts.each[-1]
    rules = _Rules(parts, members)
    if any(function.date and lineage(function) for function in members):
        later = _versions(members, parts.corpus.functions)
        yield rules.best("later_version", {"have a later version in the test part": later}, "is an earlier version of")
    else:
        yield not_checked("later_version", "It needs projects, names and dates.")
    hows = {"": _differ, " that is longer": _is_shorter}
    named = {how: _sharing(members, lambda one: [one.name] if one.name else [], test) for how, test in hows.items()}
    yield rules.best(
        "same_name", {f"share their name with another{how}": found for how, found in named.items()}, "is named like"
    )
    alike = {f"have a near-copy{how}": near(parts, members, members, test) for how, test in hows.items()}
    yield rules.best("near_copy", alike, "is near")
    yield _dominance(parts, "one_project", "project", lambda function: function.repo, _MOST_OF_A_PROJECT)
    yield _dominance(parts, "one_fix", "fix", lambda function: function.commit, _MOST_OF_A_FIX)
