"""Parts a function's head from its body. Macros make heads the hardest text for a grammar, so it never sees them."""

from typing import NamedTuple

from vuleval.languages.c.flow.tokens import PlacedToken, UnreadableError, made, outermost, split
from vuleval.languages.c.words import ATTRIBUTES, C_KEYWORDS, TYPE_OPERATORS, is_word, looks_like_macro

_NOT_NAMES = ATTRIBUTES | TYPE_OPERATORS | {"requires"}


class FunctionParts(NamedTuple):
    head: list[PlacedToken]
    parameters: list[PlacedToken]
    # A constructor's initialisers as assignments, and then the block.
    body: list[PlacedToken]


def _name(parameter: list[PlacedToken]) -> PlacedToken | None:
    parameter = split(parameter, "=")[0]
    names: list[PlacedToken] = []
    angles = 0
    for start, end in outermost(parameter):
        token = parameter[start]
        if token.text == "(" and parameter[start + 1].text in ("*", "&"):
            names += [each for each in parameter[start:end] if is_word(each.text) and each.text not in C_KEYWORDS][:1]
            break
        angles = max(angles + (token.text == "<") - token.text.count(">"), 0)
        if not angles and is_word(token.text) and token.text not in C_KEYWORDS:
            names.append(token)
    if not names:
        return None
    # In `int flags UNUSED` the last word is not the name.
    if plain := [name for name in names[1:] if len(name.text) <= 2 or not looks_like_macro(name.text)]:
        return plain[-1]
    before = [token.text for token in parameter if token.start < names[0].start]
    follows_type = before and before[-1] not in ("const", "volatile", "register", "struct", "union", "enum")
    return names[0 if follows_type else -1]


def _parameters(head: list[PlacedToken]) -> list[PlacedToken]:
    groups = [
        (head[start - 1].text, head[start + 1 : end - 1])
        for start, end in outermost(head)
        if start and head[start].text == "(" and head[start - 1].text not in _NOT_NAMES and end - start > 2
    ]
    if not groups:
        return []
    # A macro's arguments are single words, and a parameter has a type too.
    typed = [group for _, group in groups if len(first := split(group, ",")[0]) > 1 and is_word(first[0].text)]
    named = [group for before, group in groups if not looks_like_macro(before)]
    if head[-1].text == ";":
        # K&R: the later brackets belong to the parameters' declarations.
        named = named[:1] or [groups[0][1]]
    chosen = next((group for group in reversed(named) if group in typed), (named or typed or [groups[-1][1]])[0])
    return [name for parameter in split(chosen, ",") if (name := _name(parameter))]


def _assignments(initialisers: list[PlacedToken]) -> list[PlacedToken]:
    statements: list[PlacedToken] = []
    for start, end in outermost(initialisers):
        if start and end - start > 1:
            target, last = initialisers[start - 1], initialisers[end - 1]
            statements += [target, *made("=", target)] if is_word(target.text) else []
            statements += [*made("__initial__ (", target), *initialisers[start + 1 : end - 1], *made(") ;", last)]
    return statements


def parts_of_function(tokens: list[PlacedToken]) -> FunctionParts:
    colon, called = None, False
    for start, _ in outermost(tokens):
        text, before = tokens[start].text, tokens[start - 1].text if start else ""
        called = called or text == "("
        if text == ":" and called and colon is None:
            colon = start
        elif text == "{" and start and (colon is None or not (is_word(before) or before in (">", ">>"))):
            head = tokens[: colon or start]
            guard = [head.pop()] if len(head) > 1 and head[-1].text == "try" else []
            initialisers = _assignments(tokens[colon + 1 : start]) if colon else []
            ends = [end for first, end in outermost(tokens, start) if tokens[first].text == "{"]
            if (len(ends) > 1 and not guard) or any(token.text == "}" for token in tokens[ends[-1] :]):
                raise UnreadableError("its brackets do not balance")
            return FunctionParts(head, _parameters(head), initialisers + guard + tokens[start : ends[-1]])
    raise UnreadableError("it is not a function with a body")
