"""A function body that is kept as text until its calls are wanted. In a dataset, most never are."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

from vuleval.languages.c.summaries import Call
from vuleval.system.files.decoding import decode

Mentions = tuple[tuple[str, tuple[int, ...]], ...]
Body = tuple[tuple[Call, ...], Mentions]

_BLANK_PUNCTUATION = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) in "_$" else 32 for byte in range(256)
)


def words_of(source: str) -> list[str]:
    """Every name and number in Latin-1 text, spelled as an engine would."""
    spaced = source.encode("latin-1").translate(_BLANK_PUNCTUATION)
    return spaced.decode().split() if spaced.isascii() else [decode(word) for word in spaced.split()]


class Unread(tuple[Call, ...]):
    """Stands in `Definition.calls`. `code` is the body's text, then whatever else the engine needs to read it."""

    code: tuple[Any, ...]
    # Set by whoever has it read: all of it, or the calls to some names.
    body: Body | None = None
    plain: Any = None

    @classmethod
    def of(cls, code: tuple[Any, ...]) -> Self:
        unread = cls()
        unread.code = code
        return unread

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(words_of(self.code[0]))

    def __iter__(self) -> Iterator[Call]:
        raise TypeError("these calls have not been read, which must not pass for there being none")
