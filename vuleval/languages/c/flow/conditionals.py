"""A function's tokens without the preprocessor.

A conditional around whole statements becomes an `if`, so that every branch is in the graph and none follows another.
Of one that cuts through a statement, a single branch is kept.
"""

import re
from dataclasses import dataclass, field

from vuleval.languages.c.flow.tokens import CLOSERS, OPENERS, PlacedToken, UnreadableError, made, past_group
from vuleval.languages.c.syntax.blocks import MAX_NESTING, Block, TooDeepError
from vuleval.languages.c.syntax.directives import ALTERNATIVE, OPENING, read_directive
from vuleval.languages.c.tokens import GRAMMAR_TOKEN, match_at

# The condition of such an `if`. Its braces open no scope.
CONFIGURATION = "__configuration__"

_WIDE = re.compile(r"[^\x00-\xff]")
_BEFORE_STATEMENT = frozenset((";", "{", "}", ":", ")", "else"))
_CONTINUATIONS = ("else", "catch")


@dataclass
class _Branch:
    directive: PlacedToken
    kind: str
    dead: bool = False
    tokens: list[PlacedToken] = field(default_factory=list)


def _is_statements(tokens: list[PlacedToken]) -> bool:
    depth = 0
    for token in tokens:
        depth += (token.text in OPENERS) - (token.text in CLOSERS)
        if depth < 0:
            return False
    if tokens and tokens[0].text == "while" and not depth and past_group(tokens, 1) == len(tokens) - 1:
        # Most likely the end of a `do`.
        return False
    return not tokens or (not depth and tokens[-1].text in (";", "}") and tokens[0].text not in _CONTINUATIONS)


def _moves_braces(tokens: list[PlacedToken]) -> bool:
    return sum((token.text == "{") - (token.text == "}") for token in tokens) != 0


def _as_if(branches: list[_Branch]) -> list[PlacedToken]:
    tokens: list[PlacedToken] = []
    for branch in branches:
        head = "{" if branch.kind == "else" else f"if ( {CONFIGURATION} ) {{"
        tokens += made(f"else {head}" if tokens else head, branch.directive)
        tokens += branch.tokens + made("}", branch.directive)
    return tokens


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._top = _Branch(PlacedToken("", 0, 0), "")
        self._open: list[list[_Branch]] = []
        self._block: Block | None = None

    @property
    def _tokens(self) -> list[PlacedToken]:
        return (self._open[-1][-1] if self._open else self._top).tokens

    def read(self) -> list[PlacedToken]:
        position = 0
        while kind := (found := match_at(GRAMMAR_TOKEN, self._text, position)).lastgroup:
            text, position = found[kind], found.end()
            if text == "#":
                position = self._directive(found.start(kind))
                continue
            if kind == "literal":
                text = '""' if text[0] == '"' else "'c'"
            elif kind == "number" and text != "0":
                text = "1" if text.isdigit() and text.strip("0") else "0x2"
            self._tokens.append(PlacedToken(text, found.start(kind), position))
        while self._open:
            self._close("")
        return self._top.tokens

    def _directive(self, start: int) -> int:
        directive, end = read_directive(self._text, start)
        branch = _Branch(PlacedToken("#", start, end), directive.kind, directive.dead)
        if directive.kind in OPENING:
            self._open.append([branch])
            if len(self._open) > MAX_NESTING:
                raise TooDeepError
        elif directive.kind in ALTERNATIVE:
            if not self._open:
                # The conditional began before the function did, which is in its first branch.
                self._open.append([_Branch(branch.directive, "outer")])
            self._open[-1].append(branch)
        elif directive.kind == "endif" and self._open:
            self._close(match_at(GRAMMAR_TOKEN, self._text, end)["word"] or "")
        return end

    def _close(self, following: str) -> None:
        branches = [branch for branch in self._open.pop() if not branch.dead]
        if not any(branch.tokens for branch in branches) or branches[0].kind == "outer":
            return
        whole = all(_is_statements(branch.tokens) for branch in branches)
        if whole and all(branch.tokens[0].text in ("case", "default") for branch in branches if branch.tokens):
            self._tokens.extend(token for branch in branches for token in branch.tokens)
        elif whole and branches[0].kind != "else" and following not in _CONTINUATIONS and self._at_statement():
            self._tokens.extend(_as_if(branches))
        else:
            self._tokens.extend(self._chosen(branches))

    def _at_statement(self) -> bool:
        before = [self._top.tokens, *(branches[-1].tokens for branches in self._open)]
        last = next((tokens[-1].text for tokens in reversed(before) if tokens), "")
        return last in _BEFORE_STATEMENT and self._first_brace() is not None

    def _first_brace(self) -> int | None:
        branches = (self._top, *(each[-1] for each in self._open))
        return next((token.start for branch in branches for token in branch.tokens if token.text == "{"), None)

    def _chosen(self, branches: list[_Branch]) -> list[PlacedToken]:
        """The first branch that lets the braces balance."""
        if self._block is None and (brace := self._first_brace()) is not None:
            self._block = Block(self._text)
            self._block.read(brace)
        refused = {edit.start for edit in self._block.edits} if self._block else set()
        allowed = [each.tokens for each in branches if each.tokens and each.directive.end not in refused]
        return max(allowed, key=_moves_braces, default=[])


def live_tokens(code: str) -> list[PlacedToken]:
    """Literals are emptied, and a number is told only as zero, a positive whole number or another."""
    try:
        return _Reader(_WIDE.sub("\xff", code.replace("\ufeff", " "))).read()
    except TooDeepError:
        raise UnreadableError("it nests too deeply") from None
