"""The names that a function declares, and its expressions with each of them replaced by what is known of its type.

A variable becomes its type between backticks. One that is declared `auto` becomes its value inside a mark such as
`@copy(…)`, and an alias becomes what it stands for. Such text needs nothing else from the function.
"""

import re
from bisect import bisect_right, insort
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vuleval.languages.c.syntax.members import read_aliases
from vuleval.languages.c.syntax.sites import BodyText
from vuleval.languages.c.tokens import LETTER, WORD, declaration_tokens, pattern
from vuleval.languages.c.words import spelled

_NAME = pattern(rf"((?:\.|->|::) ?)?(?<![{LETTER}0-9\"])({WORD})(?=( ?::)?)")
_NEW_NAMES = pattern(r"\b(?:using|typedef|namespace)\b[^;{}]{1,400}+;")
_LOCAL_CLASS = pattern(rf"\b(?:struct|class|union)\s++({WORD})\s*+(?:final\s*+)?(?:\{{|:(?!:))")
_LONGEST_TEXT = 2000
# Values that refer to each other could double at each step.
_LONGEST_VALUE = 400
_MOST_TRIED = 8
_MOST_USINGS = 32


class Local(NamedTuple):
    # 0 for a parameter of the function itself.
    start: int
    text: str
    # A number cannot be called, so `max(a, b)` beside `int max` is a macro.
    callable: bool = True
    is_alias: bool = False
    # Where its statement ends, if it holds only there.
    end: int | None = None


def of_type(kind: str) -> str:
    return f"`{kind or '?'}`"


class Locals:
    def __init__(self, text: BodyText, parameters: Sequence[tuple[str, str]]) -> None:
        self._text = text
        # As the source has them, in Latin-1.
        self._known = {name: [Local(0, of_type(kind.encode().decode("latin-1")))] for name, kind in parameters}
        self._usings: list[Local] = []

    def __contains__(self, name: str) -> bool:
        return name in self._known

    def add(self, name: str, local: Local) -> None:
        local = local if len(local.text) <= _LONGEST_VALUE else local._replace(text=of_type(""))
        insort(self._known.setdefault(name, []), local, key=lambda each: each.start)

    def read_aliases(self) -> None:
        for found in _LOCAL_CLASS.finditer(self._text.source):
            # It hides any other class of its name, and no file declares it.
            self.add(found[1], Local(found.start(), "$local", False, True))
        for found in _NEW_NAMES.finditer(self._text.source):
            tokens, start = declaration_tokens(found[0])[:-1], found.end() - 1
            if tokens[0] == "using" and "=" not in tokens:
                listed = self.written(found.start() + len("using"), start).replace("namespace ", "").replace(" ", "")
                ending = "::" * ("namespace" in tokens)
                self._usings += [Local(start, name + ending) for name in listed.split(",")]
                del self._usings[_MOST_USINGS:]
            for name, target, _ in read_aliases(tokens):
                self.add(name, Local(start, self._replaced(target.encode().decode("latin-1"), start), False, True))

    def _holds(self, local: Local, position: int) -> bool:
        return not local.start or local.start <= position < (local.end or self._text.block_end(local.start))

    def find(self, name: str, position: int) -> Local | None:
        """The declaration in scope. Only the nearest few are tried, so that thousands of one name stay quick."""
        known = self._known.get(name, ())
        at = bisect_right(known, position, key=lambda local: local.start)
        nearest = [*known[:1], *known[max(at - _MOST_TRIED, 1) : at]] if at else []
        return next((local for local in reversed(nearest) if self._holds(local, position)), None)

    def usings(self, position: int) -> Iterator[str]:
        return (local.text for local in self._usings if self._holds(local, position))

    def written(self, start: int, end: int) -> str:
        """A stretch of the body, less the statements of lambdas. Empty if it is too long."""
        if end - start > _LONGEST_TEXT * 4:
            return ""
        text = self._text.source[start:end]
        if ";" in text:
            text = f"{text.partition('{')[0]}{{}}{text.rpartition('}')[2]}"
        return self._replaced(" ".join(text.split()), start) if len(text) <= _LONGEST_TEXT else ""

    def _replaced(self, text: str, position: int) -> str:
        def meaning(found: re.Match[str]) -> str:
            local = None if found[1] or found[2] not in self._known else self.find(found[2], position)
            return local.text if local and (local.is_alias or not found[3]) else found[0]

        return _NAME.sub(meaning, text)

    def spelled(self, start: int, end: int) -> str:
        text = self.written(start, end)
        return spelled(text) if len(text) <= _LONGEST_TEXT else ""
