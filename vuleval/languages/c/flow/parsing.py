"""Gets a tree without errors from tree-sitter, or none at all.

A piece that the grammar refuses, such as `va_arg(list, char *)` or `int UNUSED n = 0;`, is tried in ever plainer forms.
"""

import re
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

from tree_sitter import Node

from vuleval.languages.c.flow.tokens import CLOSERS, PlacedToken, UnreadableError, made, outermost, past_group, split
from vuleval.languages.c.grammars import as_ascii, parse
from vuleval.languages.c.words import (
    ATTRIBUTES,
    C_KEYWORDS,
    CLASS_KEYS,
    CPP_KEYWORDS,
    STATEMENTS,
    is_word,
    looks_like_macro,
)

_LOOP = re.compile(r"each|(?:^|_)(?:for|forall|forever|loop|while|iterate|walk|traverse)(?:_|\d|$)", re.IGNORECASE)
_FOR_EACH = re.compile(r"for_?(?:each|all)", re.IGNORECASE)
_MACRO = re.compile(r"[A-Z]{3}|^_")
_JUMPS = frozenset(("return", "goto", "break", "continue"))
# The grammars take these for keywords.
_BUILT_IN = re.compile(r"(?:s?size|ptrdiff|u?intptr|charptr|nullptr|max_align|u?int\d+|char\d+)_t")
_SELECTORS = (".", "->", "::")

_NOWHERE = PlacedToken("", 0, 0)
# Without the semicolon, C++ may take the whole for a variable with an initialiser.
_HEAD, _TAIL = made("void f ( ) { ;", _NOWHERE), made("}", _NOWHERE)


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
    """Rewrites the macros that stand for syntax, and cuts a body into pieces that can each be repaired alone."""

    def __init__(self, tokens: list[PlacedToken], code: str, cpp: bool) -> None:
        self._tokens, self._code, self._cpp = tokens, code, cpp
        self._keywords = CPP_KEYWORDS if cpp else C_KEYWORDS
        self._pieces: list[Piece] = []

    def cut(self) -> list[Piece]:
        index = 0
        while index < len(self._tokens):
            index = self._next(index)
        if any(_hides_jump(piece, self._cpp) for piece in self._pieces if piece.kind):
            raise UnreadableError("a jump is inside a macro's arguments or an expression")
        return self._pieces

    def _at(self, index: int) -> PlacedToken:
        return self._tokens[index] if index < len(self._tokens) else _NOWHERE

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


def _names(tokens: list[PlacedToken], keywords: frozenset[str]) -> list[PlacedToken]:
    """A call with the variables that the tokens mention, each keeping the `&` or the `=` that may change it."""
    if not tokens:
        return []
    read: list[PlacedToken] = []
    written: list[PlacedToken] = []
    texts = ["(", "(", *(token.text for token in tokens), ")"]
    for token, earlier, before, after in zip(tokens, texts, texts[1:], texts[3:], strict=False):
        if not is_word(token.text) or token.text in keywords or before in _SELECTORS or _BUILT_IN.fullmatch(token.text):
            continue
        if after == "=" and before in ("(", ","):
            written += [*made(",", token), token, *made("= 0", token)]
        else:
            read += [*made(", &" if before == "&" and earlier in ("(", ",") else ",", token), token]
    return made("__names__ ( 0", tokens[0]) + read + written + made(")", tokens[-1])


def _plain_arguments(tokens: list[PlacedToken], keywords: frozenset[str]) -> list[PlacedToken]:
    plain: list[PlacedToken] = []
    for start, end in outermost(tokens):
        if start and tokens[start].text == "(" and is_word(tokens[start - 1].text):
            plain += _names(tokens[start:end], keywords)[1:]
        else:
            plain += tokens[start:end]
    return plain


def _plain_target(tokens: list[PlacedToken], keywords: frozenset[str]) -> list[PlacedToken]:
    """A declaration's name under a plain type. Anything else stays as it is."""
    words = [tokens[start] for start, _ in outermost(tokens) if is_word(tokens[start].text)]
    if len(words) < 2 or not is_word(tokens[0].text) or any(token.text in (".", "->") for token in tokens):
        return tokens
    names = [word for word in words[1:] if word.text not in keywords | ATTRIBUTES]
    names = [name for name in names if not looks_like_macro(name.text)] or names
    if not names:
        return tokens
    array = any(token.text == "[" and token.start > names[-1].start for token in tokens)
    return [*made("int", tokens[0]), names[-1], *made("[ ]" if array else "", names[-1])]


def _forms(tokens: list[PlacedToken], keywords: frozenset[str]) -> Iterator[list[PlacedToken]]:
    if tokens and tokens[0].text in ("return", "throw"):
        yield tokens[:1] + _names(tokens[1:], keywords)
        return
    yield _plain_arguments(tokens, keywords)
    target = split(tokens, "=")[0]
    if value := tokens[len(target) + 1 :]:
        for left in (target, _plain_target(target, keywords)):
            yield left + tokens[len(target) :]
            yield [*left, tokens[len(target)], *_names(value, keywords)]
    elif not any(token.text == "(" for token in tokens):
        yield _plain_target(tokens, keywords)
    yield _names(tokens, keywords)


def _plainer(piece: Piece, cpp: bool) -> Iterator[list[PlacedToken]]:
    """Each keeps the piece's place in the control flow, and the last keeps only the names that it reads."""
    keywords, tokens = CPP_KEYWORDS if cpp else C_KEYWORDS, piece.tokens
    if piece.kind == "statement":
        if tokens[0].text == "goto":
            yield [tokens[0], *made("__computed__ ;", tokens[-1])]
        elif tokens[0].text not in ("break", "continue"):
            yield from (form + tokens[-1:] for form in _forms(tokens[:-1], keywords))
    elif piece.kind == "for" and tokens:
        parts = split(tokens, ";")
        parts = parts if len(parts) == 3 else [[], tokens, []]
        for plain in (_plain_arguments, _names):
            first, test, step = (plain(part, keywords) for part in parts)
            yield first + made(";", tokens[0]) + test + made(";", tokens[0]) + step
    elif piece.kind == "catch" and tokens:
        yield made("int", tokens[0])
    else:
        yield from _forms(tokens, keywords)


class Parsed:
    """A body's tree, and the way from its nodes back to the function's text."""

    def __init__(self, block: Node, tokens: list[PlacedToken]) -> None:
        self.block = block
        ends = list(accumulate(len(token.text) + 1 for token in tokens))
        self._starting = dict(zip([0, *ends], tokens, strict=False))
        self._ending = dict(zip(ends, tokens, strict=True))

    def first(self, node: Node) -> PlacedToken:
        return self._starting.get(node.start_byte, _NOWHERE)

    def before(self, node: Node) -> PlacedToken:
        return self._ending.get(node.start_byte, _NOWHERE)

    def last(self, node: Node) -> PlacedToken:
        return self._ending.get(node.end_byte + 1, _NOWHERE)


def _block(tokens: list[PlacedToken], cpp: bool) -> Node | None:
    data = as_ascii(" ".join([token.text for token in chain(_HEAD, tokens, _TAIL)]))
    # C++'s ambiguities take quadratic time too, with no error.
    root = parse(data, cpp, patience=0, most_reports=20 + len(tokens))
    if root is None or root.has_error or root.child_count != 1:
        return None
    return root.children[0].child_by_field_name("body")


def _readable(piece: Piece, cpp: bool) -> list[PlacedToken]:
    if not piece.kind:
        return piece.tokens
    before = "" if piece.kind == "statement" else f"{'try { } ' * (piece.kind == 'catch')}{piece.kind} ("
    for tokens in chain([piece.tokens], _plainer(piece, cpp)):
        block = _block(made(before, _NOWHERE) + tokens + made(before and ") { }", _NOWHERE), cpp)
        if block and block.named_child_count == 2:
            return tokens
    raise UnreadableError("tree-sitter could not read its statements")


def parsed(body: list[PlacedToken], code: str, cpp: bool) -> Parsed:
    pieces = _Cutter(body, code, cpp).cut()
    tokens = [token for piece in pieces for token in piece.tokens]
    if (block := _block(tokens, cpp)) is None:
        tokens = [token for piece in pieces for token in _readable(piece, cpp)]
        block = _block(tokens, cpp)
    if block is None:
        raise UnreadableError("tree-sitter could not read its statements")
    return Parsed(block, _HEAD + tokens + _TAIL)
