"""Tells the braces and the constraints that may stand in the head of a C++ template from the body that follows."""

import re
from collections.abc import Sequence

from vuleval.languages.c.syntax.declarations import Item, items_of, joined, split_at_commas
from vuleval.languages.c.words import BASIC_TYPES, CLASS_KEYS

_JOINS = ("&&", "|", "and", "or", "!", "not")
_CONDITION = re.compile(r"requires|(?:en|dis)able_?if|void_t$|^sizeof$", re.IGNORECASE)
_SWITCHES = ("enable_if", "enable_if_t")
_ANY_ARGUMENT = BASIC_TYPES | {"class", "typename", "template"}


def constraint_of(tokens: Sequence[str]) -> str:
    """Empty unless they declare a template that may refuse its arguments, by a concept, a clause or `enable_if`."""
    if "template" not in tokens:
        return ""
    listed = (split_at_commas(items_of(item.inner)) for item in items_of(tokens) if item.text == "template")
    kinds = (part[0].text for parts in listed for part in parts if part)
    if any(map(_CONDITION.search, tokens)) or any(it not in _ANY_ARGUMENT and it[-2:] != "_t" for it in kinds):
        return _condition(tokens) or "?"
    return ""


def _condition(tokens: Sequence[str]) -> str:
    asked = [_first_argument(tokens, at + 2) for at, token in enumerate(tokens) if token in _SWITCHES]
    items = items_of(tokens)
    for at, item in enumerate(items):
        if item.text == "requires":
            end = _clause_end(items, at + 1)
            asked.append(joined(tokens[item.at + 1 : items[end].at if end < len(items) else None]))
        for part in split_at_commas(items_of(item.inner)) if item.text == "template" else ():
            if len(part) > 1 and part[0].text not in _ANY_ARGUMENT and not _CONDITION.search(part[0].text):
                asked.append(asking(part[0], part[1].text))
    return "&&".join(f"({each})" for each in asked)


def asking(concept: Item, name: str) -> str:
    """As `same_as<int> T` asks for `same_as<T, int>`."""
    return f"{concept.text}<{', '.join(filter(None, (name, joined(concept.inner))))}>"


def _first_argument(tokens: Sequence[str], start: int) -> str:
    depth = 0
    for at in range(start, len(tokens)):
        depth += (tokens[at] in ("<", "(")) - (tokens[at] in (">", ")"))
        if depth < 0 or (not depth and tokens[at] == ","):
            return joined(tokens[start:at])
    return "?"


def opens_requirements(tokens: Sequence[str]) -> bool:
    """Whether a brace after these tokens belongs to a requires-expression."""
    if "requires" not in tokens:
        return False
    if tokens[-1] == "requires":
        return len(tokens) > 1 and tokens[-2] not in CLASS_KEYS
    texts = [item.text for item in items_of(tokens) if item.text not in ("const", "volatile")]
    if len(texts) < 3 or texts[-2:] != ["requires", "("]:
        return False
    if texts[-3] != "&&":
        return texts[-3] in ("requires", "=", "<", ",", *_JOINS)
    # In `f() && requires (…) {`, the `&&` qualifies the method and the brace opens its body.
    qualifies = len(texts) > 4 and texts[-4] == "(" and texts[-5] not in ("requires", "=", *_JOINS)
    return not qualifies and not {"requires", "="}.isdisjoint(texts[:-3])


def without_constraints(items: list[Item]) -> list[Item]:
    """Leaves out each requires-clause. In C, `requires` is an ordinary name."""
    kept: list[Item] = []
    at = 0
    while at < len(items):
        if items[at].text == "requires" and any(item.text in ("template", "(") for item in kept):
            at = _clause_end(items, at + 1)
        else:
            kept.append(items[at])
            at += 1
    return kept


def _clause_end(items: Sequence[Item], at: int) -> int:
    wants_term = True
    while at < len(items):
        text = items[at].text
        if text == "requires":
            # The scanner has left only its closing brace.
            at += at + 1 < len(items) and items[at + 1].text == "("
        elif text in _JOINS:
            wants_term = True
        elif wants_term:
            wants_term = False
        elif text != "}":
            break
        at += 1
    return at
