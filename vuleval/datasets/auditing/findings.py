"""What a check reports."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from vuleval.datasets.auditing.checks import CLEAN, NOT_CHECKED

MOST_EXAMPLES = 3

# Ids of functions, and what to see in them.
Example = tuple[list[str], str]


@dataclass(frozen=True)
class Finding:
    check: str
    level: str
    words: str
    count: int | None = None
    out_of: int | None = None
    value: float | None = None
    low: float | None = None
    high: float | None = None
    examples: list[Example] = field(default_factory=list)


def not_checked(check: str, why: str) -> Finding:
    return Finding(check, NOT_CHECKED, why)


def tally(
    check: str, level: str, count: int, out_of: int, what: str, examples: Iterable[Example], more: str = ""
) -> Finding:
    """A check that counts. It has `level` unless it counts none. `what` goes on from "3 of 90"."""
    words = f"{count:,} of {out_of:,} {what}. {more}".strip()
    shown = list(islice(examples, MOST_EXAMPLES))
    return Finding(check, level if count else CLEAN, words, count, out_of, count / out_of, examples=shown)
