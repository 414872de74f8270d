"""Reads the tokens of a declaration: its names, its parameters and the types that they have."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from vuleval.languages.c.words import (
    ATTRIBUTES,
    BASIC_TYPES,
    C_KEYWORDS,
    CLASS_KEYS,
    SPECIFIERS,
    TYPE_OPERATORS,
    is_word,
    looks_like_macro,
    spelled,
)

_NO_TYPE = re.compile(r"API|CALL|EXPORT|INLINE|CONSTEXPR|NODISCARD|UNUSED|DEPRECATED|STATIC|EXTERN|^Q_|^__\w+$")
_AUTO = re.compile(r"\bauto\b")
_NOT_NAMES = SPECIFIERS | {"class", "template", "override", "final", "using", "export"}
_POINTERS = ("*", "&", "&&", "^")
_LINE_END = re.compile(r"\\\r?\n|\r")
_NAME_STARTS = frozenset(("::", "~", "operator"))
_JOINING = _NAME_STARTS | {"(", "[", "<"}
_LONGEST_REMEMBERED = 24
_LONGEST_OPERATOR = 12
_MOST_LISTS = 8


class Item(NamedTuple):
    """A token, a whole qualified name, or a bracketed group, whose text is then its opening bracket."""

    text: str
    # Where it begins among the tokens.
    at: int
    # What a group holds, or a name's last template arguments.
    inner: Sequence[str] = ()
    # A name with all its template arguments, if it has any.
    spelling: str = ""

    @property
    def is_name(self) -> bool:
        return self.text not in C_KEYWORDS and is_word(self.text.lstrip("~:"))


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
    return _LINE_END.sub("", "".join(text))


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
    return Item("".join(parts), first, inner, joined(tokens[first:at]) if at - first > len(parts) else ""), at


def items_of(tokens: Sequence[str]) -> list[Item]:
    if _JOINING.isdisjoint(tokens):
        return [Item(token, at) for at, token in enumerate(tokens)]
    closers, items, at, last = _closers(tokens), [], 0, len(tokens) - 1
    while at <= last:
        token = tokens[at]
        if at in closers:
            items.append(Item(token, at, tokens[at + 1 : closers[at]]))
            at = closers[at] + 1
        elif token in _NAME_STARTS or (
            at < last and tokens[at + 1] in ("::", "<") and token not in C_KEYWORDS and is_word(token)
        ):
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


def type_text(items: Sequence[Item]) -> str:
    """A type without specifiers or macros, as in `const ns::Table<int>*&`. `?` if it is more than that."""
    basic, names, marks, const = [], [], "", ""
    for at, item in enumerate(items):
        text = item.text
        if text in BASIC_TYPES:
            basic.append(text)
        elif text in ("*", "&", "&&", "..."):
            # A reference to a constant pointer takes just what the pointer would.
            marks += "" if text == "&" and "*" in marks and items[at - 1].text == "const" else text
        elif text == "const":
            const = const if marks else "const "
        elif text in ("=", ":"):
            break
        elif text == "[":
            marks = marks if "[" in item.inner[:1] else f"*{marks}"
        elif text in TYPE_OPERATORS or (text == "(" and not (at and _takes_attributes(items[at - 1].text))):
            return "?"
        elif item.is_name and text not in _NOT_NAMES and not marks and not is_group(items, at + 1):
            names.append(item.spelling or text)
    name = " ".join(basic) or min(reversed(names), key=_is_doubtful, default="")
    return spelled(const + name + marks) if name else marks * (marks == "...")


def is_group(items: Sequence[Item], at: int) -> bool:
    return at < len(items) and items[at].text == "("


def _takes_attributes(name: str) -> bool:
    return name in ATTRIBUTES or looks_like_macro(name)


def _is_doubtful(name: str) -> tuple[bool, bool]:
    return looks_like_macro(name) and "<" not in name, _NO_TYPE.search(name) is not None


def generics_of(items: Sequence[Item]) -> tuple[str, ...]:
    """The names of the template parameters, with `_` for one that has none."""
    lists = [item.inner for item in items if item.text == "template"]
    parts = [part for listed in lists for part in split_at_commas(items_of(listed))]
    return tuple(_generic([*takewhile(lambda item: item.text != "=", part)]) for part in parts)


def _generic(head: Sequence[Item]) -> str:
    if head and head[-1].text == "(":
        return spelled(declared(head)[0]) or "_"
    return spelled(head[-1].text) if len(head) > 1 and is_word(head[-1].text) else "_"


def declared(items: Sequence[Item], exact: bool = True) -> tuple[str, str]:
    """The name that one parameter or field declares, and its type. Either may be empty.

    Unless it must be `exact`, the type is only a name, which is quicker.
    """
    names: list[Item] = []
    basic = False
    for at, item in enumerate(items):
        if item.text in ("=", ":", "["):
            break
        if item.text == "(" and at and items[at - 1].text not in ATTRIBUTES:
            inner = [token for token in item.inner if is_word(token) and token not in C_KEYWORDS]
            if "*" in item.inner[:2] and inner:
                return inner[-1], "?"
            if len(item.inner) == 1 and inner and (basic or len(names) > 1) and names:
                # A wrapper such as UNUSED(name).
                names[-1] = Item(inner[0], item.at)
        basic |= item.text in BASIC_TYPES
        # A name before `auto` is a concept's.
        names = [] if item.text == "auto" else names
        if item.is_name and item.text not in SPECIFIERS and (item.text != "class" or at):
            names.append(item)
    while len(names) > 2 - basic and looks_like_macro(names[-1].text):
        names.pop()
    name = names.pop() if len(names) >= 2 - basic else Item("", -1)
    if not exact:
        return name.text, spelled(names[-1].text) if names and not basic else ""
    return name.text, type_text(_around(items, name) if name.text else items)


def _around(items: Sequence[Item], name: Item) -> list[Item]:
    """What makes the type of a name: all before it, and the brackets of an array after it."""
    after = takewhile(lambda item: item.text == "[", (item for item in items if item.at > name.at))
    return [*(item for item in items if item.at < name.at), *after]


@lru_cache(maxsize=8192)
def _parameter(tokens: Sequence[str], exact: bool) -> tuple[str, str]:
    """A project writes a few parameters again and again."""
    return declared(items_of(tokens), exact)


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

    def typed(self, exact: bool = True) -> list[tuple[str, str]]:
        """(name, type) of each, named or not."""
        if not self.parts or list(self.tokens) == ["void"]:
            return []
        if len(self.tokens) > _LONGEST_REMEMBERED * len(self.parts) or not all(self.parts):
            return [declared(part, exact) for part in self.parts]
        ends = [*(part[0].at - 1 for part in self.parts[1:]), len(self.tokens)]
        return [
            _parameter(tuple(self.tokens[part[0].at : end]), exact) for part, end in zip(self.parts, ends, strict=True)
        ]

    def variables(self, old_style: bool, cpp: bool) -> tuple[tuple[str, str], ...]:
        """(name, type) of each."""
        if old_style:
            return tuple((part[0].text, "") for part in self.parts if part)
        return tuple(pair for pair in (self.generic() if cpp else self.typed(False)) if pair[0])

    def generic(self) -> list[tuple[str, str]]:
        """As `typed`, with a name for the template parameter that each `auto` stands for."""
        if "auto" not in self.tokens:
            return self.typed()
        return [(name, _AUTO.sub(f"auto_{at}", kind)) for at, (name, kind) in enumerate(self.typed())]


def _is_declaration(part: Sequence[Item]) -> bool:
    if not part:
        return False
    first = part[0].text
    if first in BASIC_TYPES or first in SPECIFIERS or first in CLASS_KEYS or first == "...":
        return True
    return len(part) > 1 and part[0].is_name and (is_word(part[1].text) or part[1].text in _POINTERS)
