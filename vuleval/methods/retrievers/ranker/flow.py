"""What a function does with each of its names: a rough data flow, read from tokens and blind to their order."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from vuleval.methods.retrievers.ranker.texts import ARITHMETIC, ENDS, LOOPS, Text, is_name

ROLES = ("parameter", "from_call", "computed", "checked", "bounded", "looped", "index", "read_through", "in_memory")
MEMORY = re.compile(r"alloc|mem(?:cpy|move|set|cmp|ory)|str.?c(?:py|at)|printf|copy|read|resize", re.IGNORECASE)
_ASSIGNMENTS = frozenset(("=", "+=", "-=", "*=", "|=", "<<="))
_BOUNDS = frozenset(("<", ">", "<=", ">="))


def _statements(tokens: Sequence[str]) -> Iterator[Sequence[str]]:
    start = 0
    for end in [at for at, token in enumerate(tokens) if token in ENDS]:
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


@lru_cache(maxsize=1024)
def roles_of(text: Text) -> dict[str, frozenset[str]]:
    """The names that have each of `ROLES`."""
    found: dict[str, set[str]] = {role: set() for role in ROLES} | {"parameter": set(text.parameters)}
    for statement in _statements(text.tokens[text.body :]):
        for role, name in _roles_in(statement):
            found[role].add(name)
    return {role: frozenset(names) for role, names in found.items()}
