"""Names that state the label, as in test suites: `copy_bad` beside `copy_good`. This needs no training data."""

from collections import defaultdict

from scipy import special

from vuleval.datasets.auditing.checks import LEAK
from vuleval.datasets.auditing.findings import Finding, not_checked, tally
from vuleval.datasets.auditing.parts import Parts
from vuleval.datasets.auditing.reading import Function, words_of

_STATES = dict.fromkeys(("bad", "vuln", "vulnerable", "unsafe", "insecure", "buggy", "flawed", "unpatched"), 1)
_STATES |= dict.fromkeys(("good", "safe", "secure", "fixed", "patched", "benign"), 0)
_LEAST_RIGHT = 0.9
_MOST_CHANCE = 0.001


def _mostly_right(functions: list[Function], label: int) -> list[Function]:
    right = [function for function in functions if function.label == label]
    return right if len(right) >= _LEAST_RIGHT * len(functions) else []


def check_names(parts: Parts) -> Finding:
    """Real code has its `bad_alloc` and `safe_free`. So a word counts only between twins, or if too often right."""
    if not (named := [function for function in parts.functions if function.name]):
        return not_checked("telling_names", "No function has a name.")
    stating: dict[int, list[Function]] = {0: [], 1: []}
    stems: dict[tuple[str, ...], dict[int, list[Function]]] = defaultdict(lambda: {0: [], 1: []})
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
