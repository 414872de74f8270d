"""The words and phrases by which the ranker compares functions."""

import re
from collections import Counter
from collections.abc import Set
from functools import cached_property, lru_cache

from vuleval.languages.c.usage import FunctionText, is_name

_SUBWORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


@lru_cache(maxsize=1 << 16)
def subwords(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _SUBWORD.findall(name))


@lru_cache(maxsize=1 << 16)
def shape(token: str) -> str:
    """What is left of a token once its project's own words are gone."""
    if is_name(token):
        return "<NAME>" if token.isupper() else "<name>"
    if token[-1] in "\"'":
        return "<text>"
    if not token.isascii():
        return "<other>"
    return "<number>" if token[0].isdigit() and token not in ("0", "1") else token


@lru_cache(maxsize=1 << 16)
def words_of(token: str) -> tuple[str, ...]:
    return subwords(token) if is_name(token) else (shape(token),)


def own_name(name: str) -> str:
    """A function's name without its namespace, its class, or the file that an import puts before it."""
    return re.split(r"::|\.", name)[-1]


def share(part: Set[object], whole: Set[object]) -> float:
    return len(part & whole) / (len(part) or 1)


class WordedText(FunctionText):
    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.counts = Counter(self.tokens)
        self.vocabulary = frozenset(self.counts)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(word for name in self.names for word in subwords(name))

    @cached_property
    def phrases(self) -> frozenset[int]:
        """Runs of four tokens, which show copied code."""
        return frozenset(map(hash, zip(*(self.tokens[skip:] for skip in range(4)), strict=False)))


# The functions of one file share most of their callers and callees.
text_of = lru_cache(maxsize=1024)(WordedText)
