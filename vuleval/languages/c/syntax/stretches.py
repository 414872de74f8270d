"""The text read since the last block, kept as a chain so that each `#if` branch can go on from the same place."""

from typing import NamedTuple

from vuleval.languages.c.syntax.heads import FunctionHead, read_old_style_head
from vuleval.languages.c.tokens import declaration_tokens, skip_gap, token_starts
from vuleval.languages.c.words import CLASS_KEYS, is_word

_MOST_OLD_STYLE_PARAMETERS = 128


class Stretch(NamedTuple):
    """Text with no directive, brace or semicolon in it."""

    previous: "Stretch | None"
    start: int
    end: int
    # None if a semicolon ends it. Most such stretches are never looked at again.
    tokens: list[str] | None = None
    # The statement's open round brackets, and its last two tokens.
    depth: int = 0
    tail: tuple[str, ...] = ()
    # A constructor's initialisers have begun.
    in_initialisers: bool = False

    @property
    def last(self) -> str:
        return self.tail[-1] if self.tail else ""

    @property
    def ends_in_struct(self) -> bool:
        return not CLASS_KEYS.isdisjoint(self.tail)

    @property
    def ends_in_name(self) -> bool:
        """Whether a brace here would initialise a member or a base, in a list of initialisers."""
        return self.last == ">" or (is_word(self.last) and self.tail[0] in (",", ":", "::"))


class Statement(NamedTuple):
    tokens: list[str]
    stretches: list[Stretch]

    def position(self, text: str, index: int) -> int:
        """Where a token begins."""
        for stretch in self.stretches:
            if index < len(stretch.tokens or ()):
                if index == 0:
                    return skip_gap(text, stretch.start)
                return token_starts(text, stretch.start, stretch.end)[index]
            index -= len(stretch.tokens or ())
        raise IndexError(index)


def extended(pending: Stretch | None, text: str, start: int, end: int) -> Stretch:
    tokens = declaration_tokens(text, start, end)
    before = pending or Stretch(None, start, start)
    depth = max(before.depth + tokens.count("(") - tokens.count(")"), 0)
    return Stretch(pending, start, end, tokens, depth, (*before.tail, *tokens[-2:])[-2:], before.in_initialisers)


def statement_of(pending: Stretch) -> Statement:
    """Everything back to the last semicolon."""
    stretches = [pending]
    while (previous := stretches[-1].previous) and previous.tokens is not None:
        stretches.append(previous)
    stretches.reverse()
    return Statement([token for stretch in stretches for token in stretch.tokens or ()], stretches)


def old_style_head(text: str, pending: Stretch) -> tuple[FunctionHead, Statement] | None:
    """Looks back over the declarations of parameters for the K&R head that they belong to."""
    statement = statement_of(pending)
    for _ in range(_MOST_OLD_STYLE_PARAMETERS):
        ended = statement.stretches[0].previous
        if ended is None:
            break
        statement = statement_of(extended(ended.previous, text, ended.start, ended.end))
        if head := read_old_style_head(statement.tokens):
            return head, statement
    return None


def with_its_opening(text: str, statement: Statement) -> Statement:
    """Goes back over semicolons that stand within brackets, as in `int f P((int a), (a), (int a;))`."""
    whole = statement
    for _ in range(_MOST_OLD_STYLE_PARAMETERS):
        if whole.tokens.count("(") >= whole.tokens.count(")"):
            return whole
        if (ended := whole.stretches[0].previous) is None:
            break
        before = statement_of(extended(ended.previous, text, ended.start, ended.end))
        whole = Statement(before.tokens + whole.tokens, before.stretches + whole.stretches)
    return statement
