"""Gets a tree without errors from tree-sitter, or none at all."""

from functools import cache
from itertools import accumulate, chain

import tree_sitter_c
import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

from vuleval.languages.c.flow.pieces import Piece
from vuleval.languages.c.flow.plainer import plainer
from vuleval.languages.c.flow.tokens import Token, UnreadableError, made

_NOWHERE = Token("", 0, 0)
# Without the semicolon, C++ may take the whole for a variable with an initialiser.
_HEAD, _TAIL = made("void f ( ) { ;", _NOWHERE), made("}", _NOWHERE)
_CHUNK = 4096
# Any letter will do for one outside ASCII, as names are taken from the tokens and not from the tree.
_ASCII = bytes(range(128)) + b"x" * 128


class Parsed:
    """A body's tree, and the way from its nodes back to the function's text."""

    def __init__(self, block: Node, tokens: list[Token]) -> None:
        self.block = block
        ends = list(accumulate(len(token.text) + 1 for token in tokens))
        self._starting = dict(zip([0, *ends], tokens, strict=False))
        self._ending = dict(zip(ends, tokens, strict=True))

    def first(self, node: Node) -> Token:
        return self._starting.get(node.start_byte, _NOWHERE)

    def before(self, node: Node) -> Token:
        return self._ending.get(node.start_byte, _NOWHERE)

    def last(self, node: Node) -> Token:
        return self._ending.get(node.end_byte + 1, _NOWHERE)


@cache
def _language(cpp: bool) -> Language:
    return Language((tree_sitter_cpp if cpp else tree_sitter_c).language())


def _block(tokens: list[Token], cpp: bool) -> Node | None:
    data = " ".join([token.text for token in chain(_HEAD, tokens, _TAIL)]).encode("latin-1").translate(_ASCII)
    # Recovery from errors and C++'s ambiguities take quadratic time. Counting steps gives one result on every machine.
    reports = 20 + len(tokens)

    def gives_up(_offset: int, in_error: bool) -> bool:
        nonlocal reports
        reports -= 1
        return in_error or reports < 0

    try:
        root = Parser(_language(cpp)).parse(lambda at, _: data[at : at + _CHUNK], progress_callback=gives_up).root_node
    except ValueError:
        return None
    return None if root.has_error or root.child_count != 1 else root.children[0].child_by_field_name("body")


def _readable(piece: Piece, cpp: bool) -> list[Token]:
    if not piece.kind:
        return piece.tokens
    before = "" if piece.kind == "statement" else f"{'try { } ' * (piece.kind == 'catch')}{piece.kind} ("
    for tokens in chain([piece.tokens], plainer(piece, cpp)):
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
