"""Rewrites a body so that a grammar can read it. Every line break is kept, and nothing else about positions."""

from collections.abc import Iterable
from itertools import repeat

from vuleval.languages.c.syntax.blocks import Repair
from vuleval.languages.c.tokens import COMMENT, DIRECTIVE, LITERAL, pattern

# White space to the grammar. It shows where a directive stood, as arguments cannot be counted across one.
DIRECTIVE_MARK = "\v"

_NOISE = pattern(rf"({COMMENT}|{LITERAL}|{DIRECTIVE}|\\|\v|\0)")
_PREFIX = pattern(r'\b(?:u8|[uUL])?R""')
_STAND_INS = {'"': '""', "'": "'0'", "#": DIRECTIVE_MARK}
_NO_BRACES = str.maketrans("{}", "; ")


def _without_noise(text: str) -> str:
    parts = _NOISE.split(text)
    parts[1::2] = [_STAND_INS.get(noise[0], " ") + "\n" * noise.count("\n") for noise in parts[1::2]]
    return "".join(parts)


def repaired(text: str, start: int, end: int, edits: Iterable[Repair]) -> str:
    """Without comments, the insides of literals, directives, dead branches, or braces that would not balance."""
    parts, position, braceless = [], start, start

    def keep(until: int) -> None:
        nonlocal position
        for stop, plain in ((min(braceless, until), False), (until, True)):
            if position < stop:
                part = _without_noise(text[position:stop])
                parts.append(part if plain else part.translate(_NO_BRACES))
                position = stop

    for edit in sorted(edit for edit in edits if start <= edit.start < end):
        keep(edit.start)
        stop = min(edit.end, end)
        if not edit.drop:
            braceless = max(braceless, stop)
        elif position < stop:
            parts.append(DIRECTIVE_MARK + "\n" * text.count("\n", position, stop))
            position = stop
    keep(end)
    source = "".join(parts)
    return _PREFIX.sub('""', source) if 'R""' in source else source


def trimmed(source: str) -> str:
    """Without indentation, which must not decide how much of a body fits one of the grammar's windows."""
    return "\n".join(map(str.strip, source.split("\n"), repeat(" \t\r")))
