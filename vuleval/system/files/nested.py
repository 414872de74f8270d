"""Finds the rows of a JSON object that holds them under keys, such as {"test": [ROW, ROW]} or {"7": ROW}."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

_DEEPEST = 8


@dataclass(frozen=True, slots=True)
class Nested:
    row: Any
    # The keys, and the places in lists from 1, that lead to it.
    steps: tuple[str | int, ...]
    # The objects around it, the outermost first.
    holders: tuple[dict[str, Any], ...]


def _walk(at: Nested, is_row: Callable[[dict[str, Any]], bool]) -> Iterator[Nested]:
    value = at.row
    if isinstance(value, dict) and is_row(value):
        yield at
    elif isinstance(value, dict) and len(at.steps) < _DEEPEST:
        for key, item in value.items():
            yield from _walk(Nested(item, (*at.steps, key), (*at.holders, value)), is_row)
    elif isinstance(value, list) and len(at.steps) < _DEEPEST:
        items = [Nested(item, (*at.steps, number), at.holders) for number, item in enumerate(value, 1)]
        # Whatever stands beside a row is one too, so that its fault is told.
        has_rows = any(isinstance(item, dict) and is_row(item) for item in value)
        for item in items:
            yield from list(_walk(item, is_row)) or [item] * has_rows


def rows_under(value: Any, is_row: Callable[[dict[str, Any]], bool]) -> list[Nested]:
    """The value alone if it is a row, or holds none."""
    top = Nested(value, (), ())
    return list(_walk(top, is_row)) or [top]
