"""The ways to cut a query and its candidates into terms."""

import re
from collections.abc import Callable, Set
from functools import lru_cache

from vuleval.core.errors import unknown_name
from vuleval.languages.c.tokens import tokens

# Literals are matched first, so that `"http://…"` opens no comment.
_LITERAL_OR_COMMENT = re.compile(
    r"""
    (?P<literal>R"(?P<delimiter>[^\s()\\]{0,16})\(.*?\)(?P=delimiter)"|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.){1,12}+')
  | //(?:[^\n\\]|\\\r?\n|\\)*+ | /\*.*?(?:\*/|\Z)
    """,
    re.DOTALL | re.VERBOSE,
)
_SPLITTERS: dict[str, Callable[[str], list[str]]] = {
    "c": tokens,
    "words": re.compile(r"\w+|\S").findall,
    "spaces": lambda code: code.split(" "),
}


def strip_comments(code: str) -> str:
    """As in C, a comment becomes one space."""
    return _LITERAL_OR_COMMENT.sub(lambda match: match["literal"] or " ", code)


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
