"""Gets a tree without errors from tree-sitter, or none at all.

A piece that the grammar refuses, such as `va_arg(list, char *)` or `int UNUSED n = 0;`, is tried in ever plainer forms.
"""

import re
from collections.abc import Iterator
from itertools import accumulate, chain

from tree_sitter import Node

from vuleval.languages.c.flow.pieces import Piece
from vuleval.languages.c.flow.tokens import PlacedToken, UnreadableError, made, outermost, split
from vuleval.languages.c.grammars import as_ascii, parse
from vuleval.languages.c.words import ATTRIBUTES, C_KEYWORDS, CPP_KEYWORDS, is_word, looks_like_macro

# The grammars take these for keywords.
_BUILT_IN = re.compile(r"(?:s?size|ptrdiff|u?intptr|charptr|nullptr|max_align|u?int\d+|char\d+)_t")
_SELECTORS = (".", "->", "::")

_NOWHERE = PlacedToken("", 0, 0)
# Without the semicolon, C++ may take the whole for a variable with an initialiser.
_HEAD, _TAIL = made("void f ( ) { ;", _NOWHERE), made("}", _NOWHERE)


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
        for first, test, step in zip(*(_ends(part, keywords) for part in parts), strict=True):
            yield first + made(";", tokens[0]) + test + made(";", tokens[0]) + step
    elif piece.kind == "catch" and tokens:
        yield made("int", tokens[0])
    else:
        yield from _forms(tokens, keywords)


def _ends(tokens: list[PlacedToken], keywords: frozenset[str]) -> tuple[list[PlacedToken], list[PlacedToken]]:
    return _plain_arguments(tokens, keywords), _names(tokens, keywords)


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


def parsed(pieces: list[Piece], cpp: bool) -> Parsed:
    tokens = [token for piece in pieces for token in piece.tokens]
    if (block := _block(tokens, cpp)) is None:
        tokens = [token for piece in pieces for token in _readable(piece, cpp)]
        block = _block(tokens, cpp)
    if block is None:
        raise UnreadableError("tree-sitter could not read its statements")
    return Parsed(block, _HEAD + tokens + _TAIL)
