"""Gets a tree without errors from tree-sitter, or none at all."""

from itertools import accumulate, chain

from tree_sitter import Node

from vuleval.languages.c.flow.pieces import Piece
from vuleval.languages.c.flow.plainer import plainer
from vuleval.languages.c.flow.tokens import PlacedToken, UnreadableError, made
from vuleval.languages.c.grammars import as_ascii, parse

_NOWHERE = PlacedToken("", 0, 0)
# Without the semicolon, C++ may take the whole for a variable with an initialiser.
_HEAD, _TAIL = made("void f ( ) { ;", _NOWHERE), made("}", _NOWHERE)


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
