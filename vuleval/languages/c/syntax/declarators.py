"""Picks a function's name and parameters out of a declaration that has macros around and inside it.

No macro is known, and layout is never consulted, so that reformatting cannot move a function. What is left to go by
is where types stand, what the brackets hold, and the habit of writing macros in capitals.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vuleval.languages.c.syntax.declarations import Item, Parameters, is_group, items_of, joined
from vuleval.languages.c.words import (
    ATTRIBUTES,
    BASIC_TYPES,
    CLASS_KEYS,
    SPECIFIERS,
    TYPE_OPERATORS,
    looks_like_macro,
    words,
)

_QUALIFIERS = words("const volatile override final noexcept throw try & && ( [ #") | ATTRIBUTES
_ATTRIBUTE_MACRO = re.compile(
    r"ATTR|PRINTF|SCANF|FORMAT|DEPRECAT|NON_?NULL|SANITI|ALIGN|TARGET|SECTION|VISIB|INLINE|ALLOC_SIZE|DECLSPEC"
    r"|(?:^|_)(?:API|TEMPLATE|REQUIRES)(?:_|$)|^_[A-Z]\w*_$",
    re.IGNORECASE,
)
_STATEMENT_MACRO = re.compile(
    r"(?:^|_)(?:BEGIN|END|ENTER|EXIT|PUSH|POP|DIAG|DIAGNOSTICS?|PRAGMA|NAMESPACE|OBJECT|DECLARE|WARNINGS)(?:_|$)"
)
_MOST_NESTED = 8
_MOST_CANDIDATES = 8


class Declarator(NamedTuple):
    name: str
    parameters: Parameters
    # The items that it covers, end excluded.
    first: int
    end: int


def _is_type(items: Sequence[Item], at: int) -> bool:
    """Whether an item is a return type or the end of one."""
    item = items[at]
    if item.text in BASIC_TYPES or item.text in TYPE_OPERATORS or item.text in ("*", "&"):
        return True
    if not item.is_name or item.text in SPECIFIERS or item.text == "template" or is_group(items, at + 1):
        return False
    return not _is_statement_macro(item.text)


def _is_statement_macro(name: str) -> bool:
    return name.isupper() and _STATEMENT_MACRO.search(name) is not None


def has_type_before(items: Sequence[Item], at: int) -> bool:
    """Whether a type stands between an item and the macro call before it."""
    for before in range(at - 1, -1, -1):
        if _is_type(items, before):
            return True
        if items[before].text == "(" and before:
            owner = items[before - 1]
            if owner.is_name and not _ATTRIBUTE_MACRO.search(owner.text):
                return False
    return False


def _inside(items: Sequence[Item], at: int, nesting: int) -> Declarator | None:
    """A declarator in brackets: `(CALLCONV name)(int)`, or `(*name(int))(void)` where a pointer is returned."""
    inner = items_of(items[at].inner)
    if 0 < len(inner) <= 2 and all(item.is_name for item in inner) and is_group(items, at + 1):
        return Declarator(inner[-1].text, Parameters(items[at + 1].inner), at, at + 2)
    if nesting < _MOST_NESTED and (found := next(_candidates(inner, nesting + 1), None)):
        return found._replace(first=at, end=at + 1 + is_group(items, at + 1))
    return None


def _returns_pointer(items: Sequence[Item], at: int) -> bool:
    inner = items[at].inner
    follows = at + 1 < len(items) and items[at + 1].text in ("(", "[")
    return "(" in inner and (inner[0] in ("*", "&") or (follows and "*" in inner[: inner.index("(")]))


def _candidate(items: Sequence[Item], at: int, nesting: int) -> Declarator | None:
    """The declarator whose first bracketed group is item `at`."""
    group, owner = items[at], items[at - 1] if at else Item("*", 0)
    if owner.text in ATTRIBUTES or owner.text in TYPE_OPERATORS or owner.text in ("(", "[", "_Pragma", "__pragma"):
        return None
    if not owner.is_name or _returns_pointer(items, at):
        return _inside(items, at, nesting)
    if is_group(items, at + 1):
        if "*" in group.inner[:2]:
            return None
        if not looks_like_macro(owner.text) and (owner.text.endswith("_t") or not has_type_before(items, at - 1)):
            return _inside(items, at, nesting)
        return Declarator(f"{owner.text}({joined(group.inner)})", Parameters(items[at + 1].inner), at - 1, at + 2)
    if group.inner and group.inner[0] == "(" and at > 1 and items[at - 2].is_name:
        # `name PROTO((int a))` or `name P1((a), int a)`, from the days when a compiler might lack prototypes.
        first, *others = items_of(group.inner)
        # `name P((int a), (a), (int a;))` gives the new form first.
        is_flat = len(others) > 1 and others[1].text != "("
        listed = group.inner[others[0].at + 1 :] if is_flat else first.inner
        return Declarator(items[at - 2].text, Parameters(listed), at - 2, at + 1)
    return Declarator(owner.text, Parameters(group.inner), at - 1, at + 1)


def _candidates(items: Sequence[Item], nesting: int = 0) -> Iterator[Declarator]:
    """From the last to the first."""
    groups = [at for at, item in enumerate(items) if item.text == "("]
    for at in reversed(groups[-2 * _MOST_CANDIDATES :]):
        if found := _candidate(items, at, nesting):
            yield found


def _only_qualifiers(items: Sequence[Item]) -> bool:
    return all(item.text in _QUALIFIERS or (item.is_name and looks_like_macro(item.text)) for item in items)


def _is_annotation(items: Sequence[Item], last: Declarator, before: Declarator) -> bool:
    """Whether `last` only annotates `before`, as in `void f(int a) LOCKS(m)`."""
    if not looks_like_macro(last.name) or last.parameters.are_declarations:
        return False
    if not _only_qualifiers(items[before.end : last.first]):
        return False
    if looks_like_macro(before.name):
        return has_type_before(items, before.first)
    return has_type_before(items, before.first) or before.parameters.are_declarations or not before.parameters.parts


def find_declarator(items: Sequence[Item]) -> Declarator | None:
    """The function that the items declare. They end before any initialisers or trailing return type."""
    candidates = _candidates(items)
    found = next(candidates, None)
    if found is None:
        return None
    last = found
    if looks_like_macro(last.name):
        for before in candidates:
            if _is_annotation(items, last, before):
                found = before
            elif not (looks_like_macro(before.name) and _only_qualifiers(items[before.end : last.first])):
                break
            if not looks_like_macro(before.name):
                break
    after = items[found.end :]
    if _only_qualifiers(after):
        return found
    odd = [item for item in after if item.text not in _QUALIFIERS]
    sure = found.parameters.are_declarations or has_type_before(items, found.first)
    sure = sure or not (found.parameters.parts or looks_like_macro(found.name))
    return found if sure and all(item.is_name for item in odd) else None


def _names_something(group: Item) -> bool:
    first, *rest = group.inner or ("",)
    return rest[:1] == [","] and first.isidentifier() and first not in BASIC_TYPES and not looks_like_macro(first)


def declaration_start(items: Sequence[Item], name: int, needs_type: bool) -> int:
    """The first item of the declaration, leaving out macros before it that are statements of their own."""
    typed = not needs_type
    start = name
    at = name - 1
    while at >= 0:
        item = items[at]
        if item.text == "#":
            if typed:
                break
            at -= 1
            continue
        if item.text == "(" and at and items[at - 1].text != "(":
            at -= 1
            owner = items[at]
            if owner.text in ("_Pragma", "__pragma"):
                break
            if owner.is_name and not _ATTRIBUTE_MACRO.search(owner.text):
                continues = at > 0 and (items[at - 1].text in SPECIFIERS or items[at - 1].text in BASIC_TYPES)
                # As in `static GETTER(size, "n")`, which is a whole definition.
                continues &= not ("static" in (each.text for each in items[at:name]) or _names_something(item))
                if typed and not continues and not (at > 0 and items[at - 1].text in CLASS_KEYS):
                    break
                typed = True
            typed |= owner.text in TYPE_OPERATORS
        elif _is_statement_macro(item.text) and (typed or at == 0):
            break
        elif item.text not in ("*", "&"):
            # A word in capitals may be a calling convention, with the type still to come.
            inner = items[at - 1].inner if looks_like_macro(item.text) and at and items[at - 1].text == "(" else ()
            after_type_macro = inner and "," not in inner and (inner[0] in BASIC_TYPES or inner[-1] == "*")
            typed |= _is_type(items, at) and not after_type_macro
        start = at
        at -= 1
    return start


def follows_variable(items: Sequence[Item], at: int) -> bool:
    """Whether a type and a name come before an item, as before the macro in `int hits GUARDED_BY(lock)`."""
    while at > 1 and (
        items[at - 1].text == "[" or (items[at - 1].text == "(" and looks_like_macro(items[at - 2].text))
    ):
        at -= 1 if items[at - 1].text == "[" else 2
    if at < 2 or not items[at - 1].is_name or looks_like_macro(items[at - 1].text):
        return False
    return items[at - 1].text not in SPECIFIERS and items[at - 2].text != "template" and has_type_before(items, at - 1)
