"""The calls to one name in a C body, without the grammar, where their spelling leaves no doubt.

The grammar is needed to tell a call from a declaration, a member or a local pointer. A name that is only ever written
as `name(…)`, in places where no declarator can stand, is none of these.
"""

import string
from functools import cached_property, lru_cache

from vuleval.languages.c.lexing import C_KEYWORDS, pattern, spelled
from vuleval.languages.c.summaries import Call, quickly
from vuleval.languages.c.unread import Unread

# Each name costs a pass over the body.
_LONGEST_BODY = 128 * 1024
_LONGEST_LOOK_BACK = 2000
_LONGEST_GAP = 160
_DEEPEST = 6

_IN_A_WORD = frozenset(string.ascii_letters + string.digits + "_$")
_BEFORE_A_CALL = frozenset("-+/%&|^~!?:<>=([;{})")
_FLAT = r"[^()\[\]{};\v]"
_GROUP = rf"[(\[]{_FLAT}*+[)\]]"
for _ in range(_DEEPEST - 1):
    _GROUP = rf"[(\[]{_FLAT}*+(?:{_GROUP}{_FLAT}*+)*+[)\]]"
_ARGUMENTS = pattern(rf"\s*+(?=\()({_GROUP})(?!\s*+\()")
_ARGUMENT = pattern(rf"[(,](?:\s*+([\w$]++)\s*+(?=[,)])|(?:[^()\[\],]++|{_GROUP})*+)")
_KEYWORD_AT_END = pattern(r"[^\w$](?:return|else|do)\Z")
_TYPE_AS_ARGUMENT = pattern(r"\*\s*+,")
# This reads the text backwards, so that a search starts only at a bracket.
_APPLIED = pattern(r"\(\s*+(?:\)\s*+)?([\w$]++)")


@lru_cache(maxsize=16384)
def _arguments(group: str) -> tuple[str, ...]:
    return tuple(map(spelled, _ARGUMENT.findall(group))) if group[1:-1].strip() else ()


def _call_may_start(source: str, position: int) -> bool:
    """Whether a name here can be neither a member nor a declarator."""
    before = source[max(position - _LONGEST_GAP, 0) : position].rstrip()
    last = before[-1:]
    if last in _BEFORE_A_CALL:
        return last != ">" or (len(before) > 1 and before[-2] != "-")
    if last != ",":
        return _KEYWORD_AT_END.search(before[-7:]) is not None
    statement = source[max(position - _LONGEST_LOOK_BACK, 0) : position].rpartition(";")[2]
    return statement.count("(") > statement.count(")") and not _TYPE_AS_ARGUMENT.search(statement)


class PlainCalls:
    def __init__(self, source: str, line: int, parameters: tuple[tuple[str, str], ...]) -> None:
        self._source, self._line = source, line
        self._found: dict[str, list[Call] | None] = dict.fromkeys(name for name, _ in parameters)

    @classmethod
    def of(cls, unread: Unread) -> "PlainCalls | None":
        """None for a body that only the grammar can read."""
        source, line, parameters, cpp = unread.code
        plain = not cpp and source.isascii() and len(source) <= _LONGEST_BODY and "::" not in source
        return cls(source, line, parameters) if plain and source.startswith("{") else None

    @cached_property
    def applied(self) -> frozenset[str]:
        """The names that could be called here, as in `f(x)` or `(f)(x)`."""
        return frozenset(" ".join(_APPLIED.findall(self._source[::-1]))[::-1].split())

    def to(self, name: str) -> list[Call] | None:
        """None if the name is used in any other way, so that only the grammar can tell."""
        if name not in self._found:
            self._found[name] = [] if name in C_KEYWORDS else self._read(name)
        return self._found[name]

    def _read(self, name: str) -> list[Call] | None:
        source, calls = self._source, []
        line, counted, end = self._line, 0, 0
        while (start := source.find(name, end)) >= 0:
            end = start + len(name)
            if source[start - 1] in _IN_A_WORD or source[end : end + 1] in _IN_A_WORD:
                continue
            found = _ARGUMENTS.match(source, end)
            if not found or not _call_may_start(source, start):
                return None
            line, counted = line + source.count("\n", counted, start), start
            calls.append(quickly(Call, (name, line, line + found[0].count("\n"), _arguments(found[1]), "", None)))
        return calls
