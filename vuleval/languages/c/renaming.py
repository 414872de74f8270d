"""Rewrites a function without its comments and with other local names. Every line keeps its number."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import count

import tree_sitter_c
import tree_sitter_cpp
from tree_sitter import Language, Node, Parser, Query, QueryCursor

from vuleval.languages.c.lexing import CPP_KEYWORDS, STATEMENTS
from vuleval.languages.c.tokens import token_spans

_DECLARATIONS = "(declaration) @found (parameter_declaration) @found"
_CPP_DECLARATIONS = f"{_DECLARATIONS} (optional_parameter_declaration) @found (for_range_loop) @found"
# After these, a word is a member, a tag or a label, even if a variable is spelled alike.
_NOT_VARIABLE_AFTER = {".", "->", "::", "struct", "union", "enum", "class", "goto"}
# The parser's recovery from errors is quadratic, so a larger function only loses its comments and first names.
_MOST_PARSED = 1 << 16


@cache
def _grammar(cpp: bool) -> tuple[Parser, Query]:
    language = Language((tree_sitter_cpp if cpp else tree_sitter_c).language())
    return Parser(language), Query(language, _CPP_DECLARATIONS if cpp else _DECLARATIONS)


def _variable(declarator: Node | None) -> Node | None:
    """The name that a declarator gives to a variable. A function's prototype gives none."""
    around = None
    while declarator and declarator.type != "identifier":
        around = declarator.type
        wraps = around in ("reference_declarator", "parenthesized_declarator") and declarator.named_child_count
        declarator = declarator.named_children[-1] if wraps else declarator.child_by_field_name("declarator")
    return None if around == "function_declarator" else declarator


def _local_names(code: str, cpp: bool) -> Iterator[str]:
    parser, query = _grammar(cpp)
    data = code.encode(errors="replace")[:_MOST_PARSED]
    for node in QueryCursor(query).captures(parser.parse(data).root_node).get("found", ()):
        kind = node.child_by_field_name("type")
        # A macro can make a statement, or the function's own head, look like a declaration.
        if node.has_error or not kind or data[kind.start_byte : kind.end_byte].decode() in STATEMENTS:
            continue
        if not any(data[child.start_byte : child.end_byte] == b"extern" for child in node.children):
            for name in filter(None, map(_variable, node.children_by_field_name("declarator"))):
                yield data[name.start_byte : name.end_byte].decode()


def _without_comments(gap: str) -> str:
    if "/" not in gap:
        return gap
    # A directive that a comment spans lines in must stay one directive.
    breaks = "".join(re.findall(r"(?:\\\r?)?\n", gap))
    return breaks + re.split(r"[^ \t]", gap)[-1] if breaks else " "


def perturbed(code: str, language: str) -> str:
    """Parameters and local variables become v1, v2 and so on. Names in capitals may be macros, and stay."""
    spans = list(token_spans(code))
    words = [code[start:end] for start, end in spans]
    local = {name for name in _local_names(code, language == "c++") if not name.isupper()} - CPP_KEYWORDS
    taken = set(words)
    fresh = (name for number in count(1) if (name := f"v{number}") not in taken)
    names: dict[str, str] = {}
    parts, position = [], 0
    for (start, end), before, word, after in zip(spans, ["", *words], words, [*words[1:], ""], strict=False):
        if word in local and before not in _NOT_VARIABLE_AFTER and after != "::":
            word = names.get(word) or names.setdefault(word, next(fresh))
        parts += [_without_comments(code[position:start]), word]
        position = end
    return "".join(parts) + "\n" * code.count("\n", position)
