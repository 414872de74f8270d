"""Rewrites a function without its comments and with other local names. Every line keeps its number."""

import re
from collections.abc import Iterator
from itertools import count

from vuleval.languages.c.grammars import captures, declared_name, has_stray_run, parse
from vuleval.languages.c.tokens import token_spans
from vuleval.languages.c.words import CPP_KEYWORDS, STATEMENTS

_DECLARATIONS = "(declaration) @found (parameter_declaration) @found"
_CPP_DECLARATIONS = f"{_DECLARATIONS} (optional_parameter_declaration) @found (for_range_loop) @found"
# After these, a word is a member, a tag or a label, even if a variable is spelled alike.
_NOT_VARIABLE_AFTER = {".", "->", "::", "struct", "union", "enum", "class", "goto"}
# Only the names that are declared in this many bytes are changed, and none in text that keeps the grammar in error.
_MOST_PARSED = 1 << 16


def _local_names(code: str, words: list[str], cpp: bool) -> Iterator[str]:
    data = code.encode(errors="replace")[:_MOST_PARSED]
    # A row of punctuation in a comment or a literal costs the grammar nothing.
    bare = " ".join('""' if word[-1] in "\"'" else word for word in words).encode(errors="replace")
    if has_stray_run(bare) or (root := parse(data, cpp)) is None:
        return
    for node in captures(root, _CPP_DECLARATIONS if cpp else _DECLARATIONS, cpp).get("found", ()):
        kind = node.child_by_field_name("type")
        # A macro can make a statement, or the function's own head, look like a declaration.
        if node.has_error or not kind or data[kind.start_byte : kind.end_byte].decode() in STATEMENTS:
            continue
        if not any(data[child.start_byte : child.end_byte] == b"extern" for child in node.children):
            for name, around in map(declared_name, node.children_by_field_name("declarator")):
                # Neither a prototype nor a pack of parameters names a variable.
                if name and not (around and around.type in ("function_declarator", "variadic_declarator")):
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
    local = {name for name in _local_names(code, words, language == "c++") if not name.isupper()} - CPP_KEYWORDS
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
