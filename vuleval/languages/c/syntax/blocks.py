"""Cuts a block out for a grammar to read, when `#if` branches may each open or close a different number of braces.

Its repair keeps every line break, and nothing else about positions.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from vuleval.languages.c.syntax.directives import ALTERNATIVE, OPENING, Directive, read_directive
from vuleval.languages.c.tokens import COMMENT, DIRECTIVE, LITERAL, match_at, pattern, skip_gap, text_without

MAX_NESTING = 256

_PLAIN = text_without("{}#")
_TO_ANY = pattern(_PLAIN)
# Innermost blocks are passed over inside the pattern, which is what makes data tables quick.
_TO_EVENT = pattern(rf"{_PLAIN}(?:\{{{_PLAIN}\}}{_PLAIN})*+")

# White space to the grammar. It shows where a directive stood, as arguments cannot be counted across one.
DIRECTIVE_MARK = "\v"

_NOISE = pattern(rf"({COMMENT}|{LITERAL}|{DIRECTIVE}|\\|\v|\0)")
_PREFIX = pattern(r'\b(?:u8|[uUL])?R""')
# A literal such as 'moov' is an int.
_LETTERS = pattern(r"'[^'\\\n]{2,4}'")
_STAND_INS = {'"': '""', "'": "'0'", "#": DIRECTIVE_MARK}
_NO_BRACES = str.maketrans("{}", "; ")


class TooDeepError(Exception):
    """Braces, scopes or conditionals nest past MAX_NESTING."""


class Repair(NamedTuple):
    """A stretch of text that must change before it can be parsed: it is dropped, or only its braces are."""

    start: int
    end: int
    drop: bool


class _Branch(NamedTuple):
    directive: Directive
    start: int
    end: int
    opens: int


@dataclass
class _Conditional:
    depth: int
    directive: Directive
    start: int
    # It began before the declaration did, so its other branches hold other heads for the same body.
    around_head: bool = False
    branches: list[_Branch] = field(default_factory=list)


class Block:
    """Reads one block. Of each conditional it counts the braces of one branch, and keeps its choices consistent."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._depth = 1
        # Conditionals that have begun in the block, and not ended.
        self.open: list[_Conditional] = []
        self._assumed: dict[str, bool] = {}
        self.edits: list[Repair] = []
        # Directives that are no part of a conditional, each with its place.
        self.notes: list[tuple[Directive, int]] = []
        # Just past the closing brace, where reading goes on, and how far the text was looked at.
        self.end = self.resume = self.seen = 0
        # How many conditionals that were open before the block have ended in it.
        self.ended = 0

    def read(self, brace: int, adopted: int = 0) -> bool:
        """Whether the block ever closes. `adopted` conditionals stand between its head and its brace."""
        text, position = self._text, brace + 1
        self.open = [_Conditional(0, Directive("if"), brace) for _ in range(adopted)]
        self.ended = adopted
        while (position := match_at(_TO_EVENT if self._depth > 0 else _TO_ANY, text, position).end()) < len(text):
            if text[position] == "{":
                position += 1
                self._depth += 1
                if self._depth >= MAX_NESTING:
                    raise TooDeepError
                continue
            if text[position] == "}":
                self.end = position = position + 1
                self._depth -= 1
                done = self._depth <= 0 and not self._goes_on(position)
            else:
                nesting = len(self.open)
                position = self._directive(position)
                done = self._depth <= 0 and len(self.open) < nesting and not self._goes_on(position)
            if done:
                self.resume = position
                self.seen = max(self.seen, position + (position > self.end))
                return True
        return False

    def _goes_on(self, position: int) -> bool:
        """Whether a brace that seems to close the block does so in one branch only."""
        if not self.open:
            return False
        if any(each.around_head or self._known(each.directive) is False for each in self.open):
            return True
        position = skip_gap(self._text, position)
        self.seen = position + 1
        if not self._text.startswith("#", position):
            return False
        directive, end = read_directive(self._text, position)
        self.seen = end + 1
        return directive.kind in ALTERNATIVE or directive.kind == "endif"

    def _directive(self, start: int) -> int:
        directive, end = read_directive(self._text, start)
        if directive.dead:
            self.edits.append(Repair(start, end, drop=True))
        if directive.kind in OPENING:
            self.open.append(_Conditional(self._depth, directive, end))
            if len(self.open) > MAX_NESTING:
                raise TooDeepError
        elif directive.kind in ALTERNATIVE:
            if self.open:
                self._end_branch(start)
                self.open[-1].directive, self.open[-1].start = directive, end
            else:
                self.ended += 1
                self.open.append(_Conditional(self._depth, directive, end, around_head=True))
        elif directive.kind != "endif":
            self.notes.append((directive, start))
        elif self.open:
            self._end_branch(start)
            self._choose(self.open.pop())
        else:
            self.ended += 1
        return end

    def _end_branch(self, end: int) -> None:
        conditional = self.open[-1]
        conditional.branches.append(
            _Branch(conditional.directive, conditional.start, end, self._depth - conditional.depth)
        )
        self._depth = conditional.depth

    def _known(self, directive: Directive) -> bool | None:
        if directive.dead:
            return False
        return self._assumed[directive.test] == directive.holds if directive.test in self._assumed else None

    def _choose(self, conditional: _Conditional) -> None:
        branches = conditional.branches
        if conditional.around_head:
            for branch in branches:
                brace = match_at(_TO_EVENT, self._text, branch.start, branch.end).end()
                self.edits += [Repair(branch.start, brace, drop=True), Repair(brace, branch.end, drop=False)]
            return
        if not any(branch.opens for branch in branches):
            return
        possible = []
        for branch in branches:
            if (known := self._known(branch.directive)) is not False:
                possible.append(branch)
            if known:
                break
        # Taking the branch that does most pairs an optional `{` with its optional `}`, however each test is spelled.
        chosen = max(possible, key=lambda branch: abs(branch.opens), default=None)
        self.edits += [
            Repair(each.start, each.end, drop=False) for each in branches if each.opens and each is not chosen
        ]
        if chosen is None:
            return
        self._depth += chosen.opens
        for branch in branches:
            if branch.directive.test:
                self._assumed.setdefault(branch.directive.test, branch.directive.holds == (branch is chosen))
            if branch is chosen:
                break


def _without_noise(text: str) -> str:
    parts = _NOISE.split(text)
    noises = parts[1::2]
    parts[1::2] = [_STAND_INS.get(noise[0], " ") + "\n" * noise.count("\n") for noise in noises]
    for at, noise in enumerate(noises) if _LETTERS.search(text) else ():
        if _LETTERS.fullmatch(noise):
            parts[2 * at + 1] = "'00'"
    return "".join(parts)


def repaired(text: str, start: int, end: int, edits: Iterable[Repair]) -> str:
    """Without comments, the insides of literals, directives, dead branches, or braces that would not balance."""
    parts, position, braceless = [], start, start

    def keep(until: int) -> None:
        nonlocal position
        for stop, plain in ((min(braceless, until), False), (until, True)):
            if position < stop:
                part = _without_noise(text[position:stop])
                parts.append(part if plain else part.translate(_NO_BRACES))
                position = stop

    for edit in sorted(edit for edit in edits if start <= edit.start < end):
        keep(edit.start)
        stop = min(edit.end, end)
        if not edit.drop:
            braceless = max(braceless, stop)
        elif position < stop:
            parts.append(DIRECTIVE_MARK + "\n" * text.count("\n", position, stop))
            position = stop
    keep(end)
    source = "".join(parts)
    return _PREFIX.sub('""', source) if 'R""' in source else source
