"""Fits a function and its context into a number of tokens, the function first."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import NamedTuple

from vuleval.core.records import Sample
from vuleval.methods.llm.backends.interface import Message
from vuleval.methods.llm.templates import Template

_CUT = "\n/* the rest is left out */"
# Less of a function than this says nothing about it.
_FEWEST_CHARACTERS = 60


class Prompt(NamedTuple):
    messages: tuple[Message, ...]
    truncated: bool


def _longest_start(code: str, fits: Callable[[str], bool]) -> str | None:
    """In whole lines, unless that would leave too little."""
    length = bisect_left(range(len(code)), True, key=lambda end: not fits(code[:end] + _CUT)) - 1
    # Counts can fall as text is added, so the shorter text is checked too.
    for end in (code.rfind("\n", 0, max(length, 0) + 1), length):
        if end >= _FEWEST_CHARACTERS and fits(code[:end] + _CUT):
            return code[:end] + _CUT
    return None


def fit(template: Template, sample: Sample, count: Callable[[Sequence[Message]], int], room: float) -> Prompt | None:
    """None if not even the start of the function fits. Context is added best first, and its last piece may be cut."""

    def fits(code: str, context: Sequence[tuple[str, str]] = ()) -> bool:
        return count(template.messages(code, context)) <= room

    context = [(candidate.kind, candidate.code) for candidate in sample.context]
    if room == float("inf") or fits(sample.code, context):
        return Prompt(template.messages(sample.code, context), False)
    if not fits(sample.code):
        start = _longest_start(sample.code, fits)
        return Prompt(template.messages(start), True) if start else None
    whole = next(n for n in range(len(context)) if not fits(sample.code, context[: n + 1]))
    kept, (kind, code) = context[:whole], context[whole]
    start = _longest_start(code, lambda text: fits(sample.code, [*kept, (kind, text)]))
    return Prompt(template.messages(sample.code, [*kept, (kind, start)] if start else kept), True)
