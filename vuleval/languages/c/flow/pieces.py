"""Rewrites the macros that stand for syntax, and cuts a body into pieces that can each be repaired alone."""

import re
from itertools import pairwise
from typing import NamedTuple

from vuleval.languages.c.flow.tokens import CLOSERS, PlacedToken, UnreadableError, made, outermost, past_group, split
from vuleval.languages.c.words import C_KEYWORDS, CLASS_KEYS, CPP_KEYWORDS, STATEMENTS, is_word

_LOOP = re.compile(r"each|(?:^|_)(?:for|forall|forever|loop|while|iterate|walk|traverse)(?:_|\d|$)", re.IGNORECASE)
_FOR_EACH = re.compile(r"for_?(?:each|all)", re.IGNORECASE)
_MACRO = re.compile(r"[A-Z]{3}|^_")
_JUMPS = frozenset(("return", "goto", "break", "continue"))
_END = PlacedToken("", 0, 0)


class Piece(NamedTuple):
    # "" for structure, "statement" with its semicolon, or the keyword whose brackets these tokens fill.
    kind: str
    tokens: list[PlacedToken]


def _with_cursors(call: list[PlacedToken]) -> list[PlacedToken]:
    """A loop macro may set any argument that is a bare name, which is what passing its address says."""
    if len(call) < 4:
        return call
    tokens = call[:2]
    for argument in split(call[2:-1], ","):
        bare = len(argument) == 1 and is_word(argument[0].text)
        tokens += (made("&", argument[0]) if bare else []) + argument + made(",", call[-1])
    return tokens[:-1] + call[-1:]


class _Cutter:
    def __init__(self, tokens: list[PlacedToken], code: str, cpp: bool) -> None:
        self._tokens, self._code, self._cpp = tokens, code, cpp
        self._keywords = CPP_KEYWORDS if cpp else C_KEYWORDS
        self._pieces: list[Piece] = []

    def cut(self) -> list[Piece]:
        index = 0
        while index < len(self._tokens):
            index = self._next(index)
        return self._pieces

    def _at(self, index: int) -> PlacedToken:
        return self._tokens[index] if index < len(self._tokens) else _END

    def _structure(self, tokens: list[PlacedToken]) -> None:
        self._pieces.append(Piece("", tokens))

    def _next(self, index: int) -> int:
        token, following = self._tokens[index], self._at(index + 1).text
        if token.text in ("{", "}", ";", "else", "do") or (self._cpp and token.text == "try"):
            self._structure([token])
            return index + 1
        if token.text in ("if", "while", "for", "switch") or (self._cpp and token.text == "catch"):
            return self._header(index)
        if token.text == "case":
            return self._case(index)
        if following == ":" and is_word(token.text):
            self._label(self._tokens[index : index + 2])
            return index + 2
        if is_word(token.text) and token.text not in self._keywords and (end := self._macro(index)):
            return end
        return self._statement(index)

    def _header(self, index: int) -> int:
        keyword = self._tokens[index]
        start = index + 1 + (self._at(index + 1).text == "constexpr")
        if self._at(start).text == "(":
            end = past_group(self._tokens, start)
            inside = self._tokens[start + 1 : end - 1]
        elif is_word(self._at(start).text):
            # In `if unlikely(x)` the macro brings the brackets.
            end = past_group(self._tokens, start + 1) if self._at(start + 1).text == "(" else start + 1
            inside = self._tokens[start:end]
        else:
            raise UnreadableError("tree-sitter could not read its statements")
        self._bracketed(keyword.text, keyword, inside, self._tokens[end - 1])
        return end

    def _bracketed(self, keyword: str, first: PlacedToken, inside: list[PlacedToken], last: PlacedToken) -> None:
        self._structure(made(f"{keyword} (", first))
        self._pieces.append(Piece(keyword, inside))
        self._structure(made(")", last))

    def _case(self, index: int) -> int:
        for start, end in outermost(self._tokens, index):
            if self._tokens[start].text == ":":
                # The value is a constant, and may be a range or a macro that the grammar would refuse.
                self._label([*made("case 0", self._tokens[index]), self._tokens[start]])
                return end
        raise UnreadableError("tree-sitter could not read its statements")

    def _label(self, tokens: list[PlacedToken]) -> None:
        """A label gets an empty statement of its own, unless it is the body of another statement."""
        alone = self._pieces and self._pieces[-1].tokens[-1].text in (";", "{", "}")
        self._structure(tokens + made(";", tokens[-1]) if alone else tokens)

    def _macro(self, index: int) -> int | None:
        """Takes a name, with any arguments, that is a loop, a guard, a case or a statement with no semicolon."""
        name = self._tokens[index]
        called = self._at(index + 1).text == "("
        end = past_group(self._tokens, index + 1) if called else index + 1
        call, following = self._tokens[index:end], self._at(end)
        if following.text == ":":
            return self._case(index)
        new_line = "\n" in self._code[call[-1].end : following.start]
        shouts = _MACRO.search(name.text) is not None
        starts = following.text in STATEMENTS or (
            new_line and (is_word(following.text) or following.text in ("*", "++", "--", "::")) and (called or shouts)
        )
        if (following.text == "{" and _LOOP.search(name.text)) or (starts and called and _FOR_EACH.search(name.text)):
            self._bracketed("while", name, _with_cursors(call), call[-1])
        elif following.text == "{" and (called or shouts or not self._cpp):
            self._bracketed("if", name, call, call[-1])
        elif starts:
            self._pieces.append(Piece("statement", call + made(";", call[-1])))
        else:
            return None
        return end

    def _statement(self, index: int) -> int:
        stop = index
        for start, end in outermost(self._tokens, index):
            text = self._tokens[start].text
            if text == ";":
                self._pieces.append(Piece("statement", self._tokens[index:end]))
                return end
            if text in CLOSERS or (start > index and (text in STATEMENTS or (self._cpp and text == "try"))):
                break
            stop = end
        if stop == index:
            raise UnreadableError("its brackets do not balance")
        self._pieces.append(Piece("statement", self._tokens[index:stop] + made(";", self._tokens[stop - 1])))
        return stop


def _hides_jump(piece: Piece, cpp: bool) -> bool:
    """A piece is one node, which is wrong if it can leave by another way than its end."""
    texts = [token.text for token in piece.tokens]
    if _JUMPS.isdisjoint(texts[1:]):
        return False
    if cpp and (texts[0] in CLASS_KEYS or any(pair in (("]", "("), ("]", "{")) for pair in pairwise(texts))):
        # The jumps of a local class or a lambda are its own.
        return False
    return not {"return", "goto"}.isdisjoint(texts[1:]) or {"for", "while", "switch"}.isdisjoint(texts)


def pieces_of(body: list[PlacedToken], code: str, cpp: bool) -> list[Piece]:
    pieces = _Cutter(body, code, cpp).cut()
    if any(_hides_jump(piece, cpp) for piece in pieces if piece.kind):
        raise UnreadableError("a jump is inside a macro's arguments or an expression")
    return pieces
