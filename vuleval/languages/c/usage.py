"""How a function uses its names, read from its tokens alone. It needs no parser, so no text is unreadable."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from vuleval.languages.c.tokens import token_lines
from vuleval.languages.c.words import COMMON_KEYWORDS

ARITHMETIC = frozenset(("+", "-", "*", "/", "<<", "%", "+=", "-="))
COMPARISONS = frozenset(("<", ">", "<=", ">=", "==", "!=", "!"))
LOOPS = frozenset(("for", "while"))
MEMORY = re.compile(r"alloc|mem(?:cpy|move|set|cmp|ory)|str.?c(?:py|at)|printf|copy|read|resize", re.IGNORECASE)

_NOT_NAMES = (COMMON_KEYWORDS - {"bool"}) | {"delete", "try", "catch", "NULL", "nullptr"}
_ENDS = frozenset(";{}")
_ROLES = ("parameter", "from_call", "computed", "checked", "bounded", "looped", "index", "read_through", "in_memory")
_ASSIGNMENTS = frozenset(("=", "+=", "-=", "*=", "|=", "<<="))
_BOUNDS = frozenset(("<", ">", "<=", ">="))


def is_name(token: str) -> bool:
    return token.isidentifier() and token not in _NOT_NAMES


def _statements(tokens: Sequence[str]) -> Iterator[Sequence[str]]:
    start = 0
    for end in [at for at, token in enumerate(tokens) if token in _ENDS]:
        if end - start > 1:
            yield tokens[start : end + 1]
        start = end + 1


def _roles_in(statement: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The statement's last token is `;` or a brace, so that every name has one after it."""
    brackets = parentheses = 0
    # The role that names get from the open parentheses, and how deep those began.
    within, since, assigned, before = "", 0, "", ""
    for at, token in enumerate(statement):
        if is_name(token):
            after = statement[at + 1]
            if after == "(":
                if assigned:
                    yield "from_call", assigned
                if not within and MEMORY.search(token):
                    within, since = "in_memory", parentheses
            else:
                if within:
                    yield within, token
                if brackets:
                    yield "index", token
                if after in ("->", "["):
                    yield "read_through", token
                if after in _BOUNDS or before in _BOUNDS:
                    yield "bounded", token
                if before == "&" and statement[at - 2] in ("(", ","):
                    yield "from_call", token
                if after in ("++", "--", "+=", "-="):
                    yield "computed", token
                if after in _ASSIGNMENTS:
                    assigned = token
        elif token in ("(", ")"):
            parentheses += 1 if token == "(" else -1
            within = within if parentheses > since else ""
        elif token in ("[", "]"):
            brackets += 1 if token == "[" else -1
        elif token == "if" or token in LOOPS:
            within, since = "checked" if token == "if" else "looped", parentheses
        elif assigned and token in ARITHMETIC:
            yield "computed", assigned
        before = token


class CallSite(NamedTuple):
    """One call, as places among its function's tokens. Each end is one past the last token."""

    start: int
    end: int
    statement_start: int
    statement_end: int
    # False where a macro or an operator makes the call, so that the callee's name is not on the line.
    direct: bool


class FunctionText:
    """Lines count from 1 in the code."""

    def __init__(self, code: str) -> None:
        found = list(token_lines(code)) or [(1, ";")]
        self.lines = [line for line, _ in found]
        self.tokens = [token for _, token in found]
        self.body = self.tokens.index("{") if "{" in self.tokens else 0
        self.head = self.tokens[: self.body]
        self.names = frozenset(filter(is_name, set(self.tokens)))

    @cached_property
    def returns(self) -> Sequence[str]:
        """The tokens before the function's name."""
        return self.head[: max(self.head.index("(") - 1, 0)] if "(" in self.head else ()

    @cached_property
    def parameters(self) -> frozenset[str]:
        pairs = pairwise(self.head[len(self.returns) + 1 :])
        return frozenset(name for name, after in pairs if after in (",", ")", "[") and is_name(name))

    @cached_property
    def called(self) -> frozenset[str]:
        return frozenset(name for name, after in pairwise(self.tokens[self.body :]) if after == "(") & self.names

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

    @cached_property
    def roles(self) -> dict[str, frozenset[str]]:
        """The names that have each role: a rough data flow, which is blind to the order of statements."""
        found: dict[str, set[str]] = {role: set() for role in _ROLES} | {"parameter": set(self.parameters)}
        for statement in _statements(self.tokens[self.body :]):
            for role, name in _roles_in(statement):
                found[role].add(name)
        return {role: frozenset(names) for role, names in found.items()}

    def _closing(self, opening: int) -> int:
        depth = 0
        for at in range(opening, len(self.tokens)):
            depth += (self.tokens[at] == "(") - (self.tokens[at] == ")")
            if not depth or self.tokens[at] == ";":
                return at
        return len(self.tokens) - 1

    def site(self, line: int, name: str) -> CallSite | None:
        """The call of `name` that starts on the line, or else the line's first call, or else the whole line."""
        first, last = bisect_left(self.lines, line), bisect_left(self.lines, line + 1)
        if first == last:
            return None
        tokens = self.tokens
        calls = [at for at in range(first, min(last, len(tokens) - 1)) if tokens[at + 1] == "(" and is_name(tokens[at])]
        named = [at for at in calls if tokens[at] == name]
        start = (named or calls or [first])[0]
        end = self._closing(start + 1) + 1 if calls else last
        before = next((at + 1 for at in range(start - 1, -1, -1) if tokens[at] in _ENDS), 0)
        after = next((at + 1 for at in range(end, len(tokens)) if tokens[at] in _ENDS), len(tokens))
        return CallSite(start, end, before, after, bool(named))

    def span(self, site: CallSite) -> range:
        return range(self.lines[site.start], self.lines[site.end - 1] + 1)
