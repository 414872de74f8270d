"""Runs tree-sitter over a repaired body.

Its recovery from errors takes quadratic time: 12 KB of stray punctuation can cost 20 seconds. So it gets a window at
a time, and is stopped when it stays in error. The limits count bytes or steps, so every machine gives one result.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import accumulate

import tree_sitter_c
import tree_sitter_cpp
from tree_sitter import Language, Node, Parser, Query, QueryCursor, Range, Tree

_C_QUERY = "(call_expression) @call (declaration) @variable"
_CPP_QUERY = f"""{_C_QUERY}
(for_range_loop) @variable (parameter_declaration) @variable (new_expression) @new (field_initializer) @initialiser
(field_declaration_list (function_definition declarator: (function_declarator) @method))
(field_declaration declarator: (function_declarator) @method)
"""
_WINDOW = 4096
# In progress reports, of which tree-sitter makes one every hundred steps.
_PATIENCE = 8
# A long run of operators is the slowest input of all, and is not always reported as an error.
_STRAY_RUN = b"." * 48
_AS_DOTS = bytes(byte if chr(byte).isalnum() or chr(byte) in '{};"' else ord(".") for byte in range(256))
_BRACE = re.compile(rb"[{}]")
# Any letter will do for one outside ASCII, as names are cut from the source and not from the tree.
_ASCII = bytes(range(128)) + b"x" * 128


@cache
def _compiled(cpp: bool) -> tuple[Language, Query]:
    language = Language((tree_sitter_cpp if cpp else tree_sitter_c).language())
    return language, Query(language, _CPP_QUERY if cpp else _C_QUERY)


def _windows(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Runs of whole statements, each closed with braces, and the offset that keeps its text in its place."""
    if len(data) <= _WINDOW:
        yield 0, data
        return
    start = 0
    while start < len(data):
        end = len(data) if len(data) - start <= _WINDOW else data.rfind(b";", start, start + _WINDOW) + 1
        if not end:
            # One statement fills the window, as a data table does.
            start = data.find(b";", start) + 1 or len(data)
            continue
        depths = [0, *accumulate(1 if brace == b"{" else -1 for brace in _BRACE.findall(data, start, end))]
        opened = max(-min(depths), 0) + 1 if start else 0
        head = b"{" * min(opened, start)
        yield start - len(head), head + data[start:end] + b"}" * (opened + depths[-1])
        start = end


class Grammars:
    """The C and the C++ parser of one thread."""

    def __init__(self) -> None:
        self._parser = Parser()

    def nodes(self, source: str, cpp: bool) -> dict[str, list[Node]]:
        """The captured nodes by kind. They have no text, only offsets into the source."""
        language, query = _compiled(cpp)
        self._parser.language = language
        nodes: dict[str, list[Node]] = {}
        for offset, window in _windows(source.encode("latin-1").translate(_ASCII)):
            if tree := self._parse(offset, window):
                for kind, found in QueryCursor(query).captures(tree.root_node).items():
                    nodes.setdefault(kind, []).extend(found)
        return nodes

    def _parse(self, offset: int, window: bytes) -> Tree | None:
        if _STRAY_RUN in window.translate(_AS_DOTS, b" \t\n\v\f\r"):
            return None
        patience = _PATIENCE

        def gives_up(_offset: int, in_error: bool) -> bool:
            nonlocal patience
            patience -= in_error
            return patience < 0

        self._parser.included_ranges = [Range((0, 0), (len(window), 0), offset, offset + len(window))]
        try:
            return self._parser.parse(lambda at, _: window[max(at - offset, 0) :], progress_callback=gives_up)
        except ValueError:
            # Or the next parse would go on with this one.
            self._parser.reset()
            return None
