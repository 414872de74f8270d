"""Tokens that remember their place in the function's text, so that they can be rewritten freely."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

OPENERS = frozenset("([{")
CLOSERS = frozenset(")]}")


class UnreadableError(Exception):
    """The function can have no graph. The message is the reason."""


class PlacedToken(NamedTuple):
    text: str
    start: int
    end: int


def made(text: str, place: PlacedToken) -> list[PlacedToken]:
    """Tokens that the text lacks, standing where `place` does."""
    return [PlacedToken(word, place.start, place.end) for word in text.split()]


def past_group(tokens: Sequence[PlacedToken], opening: int) -> int:
    """The index after the bracket that closes the one at `opening`."""
    depth = 0
    for index in range(opening, len(tokens)):
        text = tokens[index].text
        if text in OPENERS:
            depth += 1
        elif text in CLOSERS:
            depth -= 1
            if not depth:
                return index + 1
    raise UnreadableError("its brackets do not balance")


def outermost(tokens: Sequence[PlacedToken], start: int = 0) -> Iterator[tuple[int, int]]:
    """The start and end of each token, where a bracket and all that it holds count as one."""
    while start < len(tokens):
        end = past_group(tokens, start) if tokens[start].text in OPENERS else start + 1
        yield start, end
        start = end


def split(tokens: Sequence[PlacedToken], separator: str) -> list[list[PlacedToken]]:
    parts: list[list[PlacedToken]] = [[]]
    for start, end in outermost(tokens):
        if tokens[start].text == separator:
            parts.append([])
        else:
            parts[-1] += tokens[start:end]
    return parts
