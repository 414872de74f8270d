"""Runs tree-sitter over a repaired body."""

from functools import cache

import tree_sitter_c
import tree_sitter_cpp
from tree_sitter import Language, Node, Parser, Query, QueryCursor

_C_QUERY = "(call_expression) @call (declaration) @variable"
_CPP_QUERY = f"""{_C_QUERY}
(for_range_loop) @variable (parameter_declaration) @variable (new_expression) @new (field_initializer) @initialiser
(field_declaration_list (function_definition declarator: (function_declarator) @method))
(field_declaration declarator: (function_declarator) @method)
"""
_ASCII = bytes(range(128)) + b"x" * 128


@cache
def _compiled(cpp: bool) -> tuple[Language, Query]:
    language = Language((tree_sitter_cpp if cpp else tree_sitter_c).language())
    return language, Query(language, _CPP_QUERY if cpp else _C_QUERY)


class Grammars:
    """The C and the C++ parser of one thread."""

    def __init__(self) -> None:
        self._parsers: dict[bool, Parser] = {}

    def nodes(self, source: str, cpp: bool) -> dict[str, list[Node]]:
        language, query = _compiled(cpp)
        if cpp not in self._parsers:
            self._parsers[cpp] = Parser(language)
        # Any letter will do for one outside ASCII, as names are cut from the source and not from the tree.
        data = source.encode("latin-1").translate(_ASCII)
        return QueryCursor(query).captures(self._parsers[cpp].parse(data).root_node)
