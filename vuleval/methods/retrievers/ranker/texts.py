"""What the ranker reads from one function's tokens. It needs no parser, so no text is unreadable."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence, Set
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from vuleval.languages.c.tokens import token_lines

_KEYWORDS = re.compile(
    "if|else|for|while|do|switch|case|default|return|goto|break|continue|sizeof|struct|union|enum|const|static"
    "|void|char|short|int|long|unsigned|signed|float|double|new|delete|throw|try|catch|NULL|nullptr"
)
_SUBWORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
ENDS = frozenset(";{}")
ARITHMETIC = frozenset(("+", "-", "*", "/", "<<", "%", "+=", "-="))
COMPARISONS = frozenset(("<", ">", "<=", ">=", "==", "!=", "!"))
LOOPS = frozenset(("for", "while"))


@lru_cache(maxsize=1 << 16)
def is_name(token: str) -> bool:
    return token.isidentifier() and not _KEYWORDS.fullmatch(token)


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


class Site(NamedTuple):
    """One call, as places among its function's tokens. Each end is one past the last token."""

    start: int
    end: int
    statement_start: int
    statement_end: int
    # False where a macro or an operator makes the call, so that the callee's name is not on the line.
    direct: bool


class Text:
    """Lines count from 1 in the code."""

    def __init__(self, code: str) -> None:
        found = list(token_lines(code)) or [(1, ";")]
        self.lines = [line for line, _ in found]
        self.tokens = [token for _, token in found]
        self.body = self.tokens.index("{") if "{" in self.tokens else 0
        self.head = self.tokens[: self.body]
        self.counts = Counter(self.tokens)
        self.vocabulary = frozenset(self.counts)
        self.names = frozenset(filter(is_name, self.vocabulary))

    @cached_property
    def returns(self) -> Sequence[str]:
        """The tokens before the function's name."""
        return self.head[: max(self.head.index("(") - 1, 0)] if "(" in self.head else ()

    @cached_property
    def parameters(self) -> frozenset[str]:
        pairs = pairwise(self.head[len(self.returns) + 1 :])
        return frozenset(name for name, after in pairs if after in (",", ")", "[") and is_name(name))

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(word for name in self.names for word in subwords(name))

    @cached_property
    def called(self) -> frozenset[str]:
        return frozenset(name for name, after in pairwise(self.tokens[self.body :]) if after == "(") & self.names

    @cached_property
    def phrases(self) -> frozenset[int]:
        """Runs of four tokens, which show copied code."""
        return frozenset(map(hash, zip(*(self.tokens[skip:] for skip in range(4)), strict=False)))

    @cached_property
    def places(self) -> dict[str, list[int]]:
        """Where each token stands in the body."""
        found: dict[str, list[int]] = {}
        for at in range(self.body, len(self.tokens)):
            found.setdefault(self.tokens[at], []).append(at)
        return found

    @cached_property
    def depths(self) -> list[int]:
        return list(accumulate((token == "{") - (token == "}") for token in self.tokens))

    def _closing(self, opening: int) -> int:
        depth = 0
        for at in range(opening, len(self.tokens)):
            depth += (self.tokens[at] == "(") - (self.tokens[at] == ")")
            if not depth or self.tokens[at] == ";":
                return at
        return len(self.tokens) - 1

    def site(self, line: int, name: str) -> Site | None:
        """The call of `name` that starts on the line, or else the line's first call, or else the whole line."""
        first, last = bisect_left(self.lines, line), bisect_left(self.lines, line + 1)
        if first == last:
            return None
        tokens = self.tokens
        calls = [at for at in range(first, min(last, len(tokens) - 1)) if tokens[at + 1] == "(" and is_name(tokens[at])]
        named = [at for at in calls if tokens[at] == name]
        start = (named or calls or [first])[0]
        end = self._closing(start + 1) + 1 if calls else last
        before = next((at + 1 for at in range(start - 1, -1, -1) if tokens[at] in ENDS), 0)
        after = next((at + 1 for at in range(end, len(tokens)) if tokens[at] in ENDS), len(tokens))
        return Site(start, end, before, after, bool(named))

    def span(self, site: Site) -> range:
        return range(self.lines[site.start], self.lines[site.end - 1] + 1)


# The functions of one file share most of their callers and callees.
text_of = lru_cache(maxsize=1024)(Text)
