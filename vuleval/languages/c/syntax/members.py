"""What one C++ statement outside any function declares: variables, functions without a body, or other names."""

from collections.abc import Sequence

from vuleval.languages.c.summaries import Signature
from vuleval.languages.c.syntax.constraints import constraint_of
from vuleval.languages.c.syntax.declarations import Item, declared, generics_of, split_at_commas, type_text
from vuleval.languages.c.syntax.declarators import find_declarator, follows_variable
from vuleval.languages.c.syntax.heads import declarator_end, index_of, own_items, remembering_short, signature_of
from vuleval.languages.c.words import C_KEYWORDS, CLASS_KEYS, looks_like_macro, spelled

# Names, each with its type or its signature.
Members = list[tuple[str, str]]


def _declarators(items: Sequence[Item]) -> Members:
    """`Font *one, two` shares all but the star."""
    first, *others = split_at_commas(items) or [[]]
    name, kind = declared(first)
    shared = first[: index_of([each.text for each in first], "*", "&", name)]
    found = [(name, kind), *(declared([*shared, *part]) for part in others)]
    return [(spelled(name), kind) for name, kind in found if name and kind and name not in C_KEYWORDS]


@remembering_short
def read_aliases(tokens: Sequence[str]) -> list[tuple[str, str, str]]:
    """(new name, old name, template parameters) in a `typedef`, `using a::B`, `using A = B` or `namespace a = b`."""
    items = own_items(tokens)
    texts = [item.text for item in items]
    equals = index_of(texts, "=")
    found: Members = []
    if 1 < equals < len(texts) and texts[equals - 2] in ("using", "namespace"):
        found = [(spelled(texts[equals - 1]), type_text(items[equals + 1 :]))]
    elif "typedef" in texts:
        found = _declarators(items[texts.index("typedef") + 1 :])
    elif "using" in texts:
        named = [item for item in items[texts.index("using") :] if "::" in item.text]
        found = [(spelled(item.text.rpartition("::")[2]), spelled(item.spelling or item.text)) for item in named]
    return [(name, target, " ".join(generics_of(items))) for name, target in found if target and name != target]


@remembering_short
def read_member(tokens: Sequence[str]) -> tuple[Members, Members]:
    """The variables and the functions that it declares."""
    items = own_items(tokens)
    texts = [item.text for item in items]
    if not texts or "typedef" in texts or "friend" in texts or "namespace" in texts:
        return [], []
    if "using" in texts:
        aliases = read_aliases(tokens) if "=" not in texts else []
        return [], [(name, Signature(target, flags=("using",)).text) for name, target, _ in aliases]
    if "(" in texts[: index_of(texts, "=")] and (found := find_declarator(items[: declarator_end(texts)])):
        if looks_like_macro(found.name) and follows_variable(items, found.first):
            items = items[: found.first]
        elif found.parameters.are_possible:
            return [], [(spelled(found.name), signature_of(items, found, constraint_of(tokens)).text)]
    # What is left of a macro before it, and a class that is only named, declare no variable.
    if len(texts) > 1 and texts[-2] in CLASS_KEYS:
        return [], []
    mutable = "mutable " * ("mutable" in texts)
    return [(name, mutable + kind) for name, kind in _declarators(items)], []


def enumerators(tokens: Sequence[str]) -> list[str]:
    """The names in the block of an enum."""
    depth, names = 0, []
    for before, token in zip((",", *tokens), tokens, strict=False):
        depth += (token == "(") - (token == ")")
        if before == "," and not depth and token.isidentifier():
            names.append(spelled(token))
    return names
