"""The ways to cut a query and its candidates into terms."""

import re
from collections.abc import Callable, Set
from functools import lru_cache

from vuleval.core.errors import unknown_name
from vuleval.languages.c.comments import strip_comments
from vuleval.languages.c.tokens import tokens

_SPLITTERS: dict[str, Callable[[str], list[str]]] = {
    "c": tokens,
    "words": re.compile(r"\w+|\S").findall,
    "spaces": lambda code: code.split(" "),
}


class Terms:
    """A query never has its comments. A candidate keeps them, unless the terms are C tokens."""

    def __init__(self, kind: str) -> None:
        if kind not in _SPLITTERS:
            raise unknown_name("kind of terms", kind, _SPLITTERS)
        self._split = _SPLITTERS[kind]
        # The functions of one file share most of their callees.
        self.of_candidate = lru_cache(maxsize=4096)(lambda code: tuple(self._split(code)))

    def of_query(self, code: str) -> list[str]:
        return self._split(code if self._split is tokens else strip_comments(code))


def overlap(one: Set[object], other: Set[object]) -> float:
    """The Jaccard index, and 0 for two empty sets."""
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared or 1)
