"""A score, or the reason why there is none."""

from typing import NamedTuple


class Value(NamedTuple):
    value: float | None
    reason: str | None = None


def ratio(part: float, whole: float, reason: str) -> Value:
    """`reason` explains a whole of zero."""
    return Value(part / whole) if whole else Value(None, reason)
