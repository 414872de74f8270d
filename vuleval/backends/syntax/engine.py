"""Plain tree-sitter over a whole file."""

import re

import tree_sitter_c
import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

from vuleval.core.summaries import Call, Definition, FileSummary, Macro
from vuleval.core.tokens import decode, tokens

_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)(?:\(([^)]*)\))?((?:\\\r?\n|.)*)", re.MULTILINE)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)', re.MULTILINE)


def _find(root: Node, kind: str, descend: bool) -> list[Node]:
    found, stack = [], [root]
    while stack:
        node = stack.pop()
        if node.type == kind:
            found.append(node)
        if descend or node.type != kind:
            stack += reversed(node.named_children)
    return found


def _text(node: Node | None) -> str:
    return "".join(decode(node.text or b"").split()) if node else ""


class SyntaxEngine:
    name = "tree-sitter"

    def fingerprint(self) -> str:
        return "tree-sitter-0"

    def summarise(self, data: bytes, language: str) -> FileSummary:
        grammar = tree_sitter_c if language == "c" else tree_sitter_cpp
        definitions = []
        for node in _find(Parser(Language(grammar.language())).parse(data).root_node, "function_definition", False):
            head = node.child_by_field_name("declarator")
            if not (heads := _find(head, "function_declarator", False) if head else []):
                continue
            row = node.start_point[0]
            calls = tuple(
                Call(_text(call.child_by_field_name("function")), call.start_point[0] - row, call.end_point[0] - row)
                for call in _find(node, "call_expression", True)
            )
            name, static = _text(heads[0].child_by_field_name("declarator")), _text(node).startswith("static")
            span = (row + 1, node.end_point[0] + 1, node.start_byte, node.end_byte)
            definitions.append(Definition(name, *span, static, (0, -1), calls))
        text = decode(data)
        macros = tuple(
            Macro(
                m[1],
                text.count("\n", 0, m.start()) + 1,
                None if m[2] is None else tuple(re.findall(r"\w+", m[2])),
                tuple(tokens(m[3])),
            )
            for m in _DEFINE.finditer(text)
        )
        return FileSummary(language, tuple(definitions), macros, tuple(_INCLUDE.findall(text)))
