"""Code, a fix and a reply as lines, cut to a size that keeps the page small. Every cut says so."""

import difflib
from collections.abc import Collection, Sequence
from itertools import takewhile
from operator import eq

from vuleval.core.progress import counted
from vuleval.documents.document import Line

_WIDEST = 300
_LONGEST_REPLY = 4000


def _line(text: str, number: int | None = None, kind: str = "") -> Line:
    text = text.removesuffix("\r")
    more = f" [{len(text) - _WIDEST:,} more characters]" * (len(text) > _WIDEST)
    return Line(text[:_WIDEST] + more, number, kind)


def _gap(lines: int) -> list[Line]:
    return [Line(f"[{counted(lines, 'line')} left out]", kind="gap")] * (lines > 0)


def _window(lines: Sequence[Line], most: int, wanted: int = 0) -> list[Line]:
    start = max(0, min(wanted - most // 3, len(lines) - most))
    return [*_gap(start), *lines[start : start + most], *_gap(len(lines) - start - most)]


def code_lines(code: str, first: int | None, most: int, changed: Collection[int] = (), wanted: int = 0) -> list[Line]:
    """`first` and `changed` count in the file. The line that must be in view, `wanted`, counts from 0 in the code."""
    numbered = enumerate(code.rstrip().split("\n"), first or 1)
    return _window([_line(text, number, "changed" * (number in changed)) for number, text in numbered], most, wanted)


def first_difference(code: str, fixed: str) -> int:
    """As a line of the code, from 0. Unlike a changed line, a fix that only inserts has one too."""
    return sum(1 for _ in takewhile(bool, map(eq, code.split("\n"), fixed.split("\n"))))


def fix_lines(code: str, fixed: str, most: int) -> list[Line]:
    kinds = {"+": "added", "-": "removed"}
    changes = list(difflib.unified_diff(code.split("\n"), fixed.split("\n"), lineterm=""))[3:]
    lines = [
        Line("...", kind="gap") if text[0] == "@" else _line(text, kind=kinds.get(text[0], "")) for text in changes
    ]
    return _window(lines, most)


def reply_lines(text: str) -> list[Line]:
    """A long reply loses its middle, as the answer stands at the end."""
    if len(text) <= _LONGEST_REPLY:
        return [Line(text)]
    half, gap = _LONGEST_REPLY // 2, f"[{len(text) - _LONGEST_REPLY:,} characters left out]"
    return [Line(text[:half]), Line(gap, kind="gap"), Line(text[-half:])]
