"""Runs tree-sitter's C and C++ grammars.

Its recovery from errors takes quadratic time: 12 KB of stray punctuation can cost 20 seconds. So every parse is
stopped when it stays in error. The limits count bytes or steps, so every machine gives one result.
"""

import sys
from functools import cache

import tree_sitter_c
import tree_sitter_cpp
from tree_sitter import Language, Node, Parser, Query, QueryCursor, Range

WRAPPERS = ("reference_declarator", "parenthesized_declarator", "attributed_declarator", "variadic_declarator")

_CHUNK = 4096
_STRAY_RUN = b"." * 48
_AS_DOTS = bytes(byte if chr(byte).isalnum() or chr(byte) in '{};"' else ord(".") for byte in range(256))
_ASCII = bytes(range(128)) + b"x" * 128


@cache
def _language(cpp: bool) -> Language:
    return Language((tree_sitter_cpp if cpp else tree_sitter_c).language())


@cache
def _query(source: str, cpp: bool) -> Query:
    return Query(_language(cpp), source)


def as_ascii(source: str) -> bytes:
    """Latin-1 text for a grammar. Any letter will do for one outside ASCII, as no name is taken from the tree."""
    return source.encode("latin-1").translate(_ASCII)


def has_stray_run(data: bytes) -> bool:
    """A long run of operators is the slowest input of all, and is not always reported as an error."""
    return _STRAY_RUN in data.translate(_AS_DOTS, b" \t\n\v\f\r")


def parse(
    data: bytes, cpp: bool, *, patience: int = 8, most_reports: int = sys.maxsize, offset: int = 0
) -> Node | None:
    """The root of a tree whose nodes have no text, only places that count from `offset`.

    tree-sitter reports once in a hundred steps. There is no tree if over `patience` reports find it in error.
    """

    def gives_up(_offset: int, in_error: bool) -> bool:
        nonlocal patience, most_reports
        patience -= in_error
        most_reports -= 1
        return patience < 0 or most_reports < 0

    def read(at: int, _point: object) -> bytes:
        start = max(at - offset, 0)
        return data[start : start + _CHUNK]

    parser = Parser(_language(cpp), included_ranges=[Range((0, 0), (len(data), 0), offset, offset + len(data))])
    try:
        return parser.parse(read, progress_callback=gives_up).root_node
    except ValueError:
        return None


def captures(root: Node, query: str, cpp: bool) -> dict[str, list[Node]]:
    return QueryCursor(_query(query, cpp)).captures(root)


def declared_name(declarator: Node) -> tuple[Node | None, Node | None]:
    """The name in a declarator, and the part that is directly around it."""
    node: Node | None = declarator
    around = None
    while node and node.type != "identifier":
        around = node
        wraps = node.type in WRAPPERS and node.named_child_count
        node = node.named_children[-1] if wraps else node.child_by_field_name("declarator")
    return node, around
