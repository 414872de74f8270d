"""Reads the tokens of a declaration: its names, its parameters and the types that they have."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from vuleval.languages.c.words import (
    ATTRIBUTES,
    BASIC_TYPES,
    C_KEYWORDS,
    CLASS_KEYS,
    SPECIFIERS,
    is_word,
    looks_like_macro,
    spelled,
)

_SMART_POINTER = re.compile(r"(?:ptr|pointer|holder|ref|optional)$", re.IGNORECASE)
_POINTERS = ("*", "&", "&&", "^")
_LONGEST_OPERATOR = 12
_MOST_LISTS = 8


class Item(NamedTuple):
    """A token, a whole qualified name, or a bracketed group, whose text is then its opening bracket."""

    text: str
    # Where it begins among the tokens.
    at: int
    # What a group holds, or a name's last template arguments.
    inner: Sequence[str] = ()

    @property
    def is_name(self) -> bool:
        return is_word(self.text.lstrip("~:")) and self.text not in C_KEYWORDS


def _closers(tokens: Sequence[str]) -> dict[int, int]:
    closers: dict[int, int] = {}
    stack: list[int] = []
    for at, token in enumerate(tokens):
        if token in "([":
            stack.append(at)
        elif token == "<":
            if at and is_word(tokens[at - 1]) and tokens[at - 1] != "operator":
                stack.append(at)
        elif token == ">":
            if stack and tokens[stack[-1]] == "<" and "operator" not in tokens[max(at - 2, 0) : at]:
                closers[stack.pop()] = at
        elif token in ")]":
            while stack and tokens[stack[-1]] == "<":
                stack.pop()
            if stack:
                closers[stack.pop()] = at
    for at in stack[:_MOST_LISTS]:
        if at and tokens[at - 1] == "template" and (end := _list_end(tokens, at, closers)):
            closers[at] = end
    return closers


def _list_end(tokens: Sequence[str], at: int, closers: dict[int, int]) -> int | None:
    """For template parameters among which a `<` compares: the first `>` that a declaration follows."""
    while (at := at + 1) + 2 < len(tokens):
        token, after, then = tokens[at : at + 3]
        if token == "(":
            at = closers.get(at, at)
        elif token == ">" and (is_word(after) or after == "[") and then not in ("=", ">", ","):
            return at
    return None


def joined(tokens: Sequence[str]) -> str:
    """Tokens as text, spaced the same whatever their layout was."""
    text = []
    for before, token in zip(("", *tokens), tokens, strict=False):
        text.append(" " + token if before == "," or (is_word(before) and is_word(token)) else token)
    return re.sub(r"\\\r?\n|\r", "", "".join(text))


def _operator_end(tokens: Sequence[str], at: int, closers: dict[int, int]) -> int:
    """Where the name that begins with `operator` ends. In C that word is an ordinary name."""
    if list(tokens[at + 1 : at + 4]) == ["(", ")", "("]:
        return at + 3
    end = at + 1
    for _ in range(_LONGEST_OPERATOR):
        if end == len(tokens) or tokens[end] == ")":
            break
        if tokens[end] == "(":
            return end
        end = closers.get(end, end) + 1
    return at + 1


def _name(tokens: Sequence[str], first: int, closers: dict[int, int]) -> tuple[Item, int]:
    parts, at = [], first
    inner: Sequence[str] = ()
    while at < len(tokens):
        if tokens[at] in ("::", "~"):
            parts.append(tokens[at])
            at += 1
            continue
        if not is_word(tokens[at]):
            break
        end = _operator_end(tokens, at, closers) if tokens[at] == "operator" else at + 1
        parts.append(joined(tokens[at:end]) if end > at + 1 else tokens[at])
        at, inner = end, ()
        if at in closers and tokens[at] == "<":
            at, inner = closers[at] + 1, tokens[at + 1 : closers[at]]
        if at == len(tokens) or tokens[at] != "::" or parts[-1] in C_KEYWORDS or parts[-1] in ("template", "virtual"):
            break
    return Item("".join(parts), first, inner), at


def items_of(tokens: Sequence[str]) -> list[Item]:
    closers, items, at = _closers(tokens), [], 0
    while at < len(tokens):
        token = tokens[at]
        if at in closers:
            items.append(Item(token, at, tokens[at + 1 : closers[at]]))
            at = closers[at] + 1
        elif token not in C_KEYWORDS and (is_word(token) or token in ("::", "~")):
            item, at = _name(tokens, at, closers)
            items.append(item)
        else:
            items.append(Item(token, at))
            at += 1
    return items


def split_at_commas(items: Sequence[Item]) -> list[list[Item]]:
    parts: list[list[Item]] = [[]]
    for item in items:
        if item.text == ",":
            parts.append([])
        else:
            parts[-1].append(item)
    return parts if items else []


def type_name(item: Item) -> str:
    """The class that `->` or `.` reaches: `Page` for both `Page` and `std::shared_ptr<Page>`."""
    if item.inner and _SMART_POINTER.search(item.text):
        item = next((each for each in items_of(item.inner) if each.is_name), item)
    return spelled(item.text.removeprefix("::"))


def declared(items: Sequence[Item]) -> tuple[str, str]:
    """The name that one parameter or field declares, and its type if that is a name. Either may be empty."""
    names: list[Item] = []
    basic = False
    for at, item in enumerate(items):
        if item.text in ("=", ":", "["):
            break
        if item.text == "(" and at and items[at - 1].text not in ATTRIBUTES:
            inner = [token for token in item.inner if is_word(token) and token not in C_KEYWORDS]
            if "*" in item.inner[:2] and inner:
                return inner[-1], ""
            if len(item.inner) == 1 and inner and (basic or len(names) > 1) and names:
                # A wrapper such as UNUSED(name).
                names[-1] = Item(inner[0], item.at)
        basic |= item.text in BASIC_TYPES
        if item.is_name and item.text not in SPECIFIERS and (item.text != "class" or at):
            names.append(item)
    while len(names) > 2 - basic and looks_like_macro(names[-1].text):
        names.pop()
    if len(names) < 2 - basic:
        return "", type_name(names[0]) if names else ""
    return names[-1].text, "" if basic else type_name(names[-2])


class Parameters:
    """What stands between the brackets of a declarator, or of a macro that looks like one."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = tokens
        self.parts = split_at_commas(items_of(tokens))

    @property
    def are_bare_names(self) -> bool:
        return bool(self.parts) and all(len(part) == 1 and part[0].is_name for part in self.parts)

    @property
    def are_declarations(self) -> bool:
        """Whether each can only be a parameter, and no argument."""
        return bool(self.parts) and all(map(_is_declaration, self.parts))

    @property
    def are_possible(self) -> bool:
        """Whether each could be a parameter, which a literal or a sum cannot."""
        return all(part and (is_word(part[0].text) or part[0].text[0] in ".:[") for part in self.parts)

    def arity(self, cpp: bool) -> tuple[int, int]:
        if list(self.tokens) == ["void"]:
            return 0, 0
        if not self.parts:
            return 0, 0 if cpp else -1
        texts = [[item.text for item in part] for part in self.parts]
        # A lone word in capitals may be a macro for any number of parameters.
        open_ended = ["..." in part or (len(part) == 1 and looks_like_macro(part[0])) for part in texts]
        fewest = sum(not loose and "=" not in part for part, loose in zip(texts, open_ended, strict=True))
        return fewest, -1 if any(open_ended) else len(texts)

    def variables(self, old_style: bool) -> tuple[tuple[str, str], ...]:
        """(name, type) of each."""
        if old_style:
            return tuple((part[0].text, "") for part in self.parts if part)
        return tuple(pair for pair in map(declared, self.parts) if pair[0])


def _is_declaration(part: Sequence[Item]) -> bool:
    if not part:
        return False
    first = part[0].text
    if first in BASIC_TYPES or first in SPECIFIERS or first in CLASS_KEYS or first == "...":
        return True
    return len(part) > 1 and part[0].is_name and (is_word(part[1].text) or part[1].text in _POINTERS)
