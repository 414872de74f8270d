"""Reads a macro's replacement once, into the names that it uses and how it uses them."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from vuleval.languages.c.words import COMMON_KEYWORDS, PLAIN_TYPES, STATEMENTS

# The pieces that `##` joins into one name. A number stands for the parameter at that position.
Word = tuple[str | int, ...]
# One word per argument, which is empty unless the argument is a single name.
Words = tuple[Word, ...]

_KEYWORDS = COMMON_KEYWORDS | {"defined", "extern", "this", "volatile"}
_BEFORE_NAME = PLAIN_TYPES | {"*", "&", ">", "::"}
_AFTER_PARAMETERS = ("const", ("override",), ("noexcept",), ("final",))
_LONGEST_TEXT = 200
_TYPE = re.compile(r"[\w$][\w$: ]*+(?:<[\w$:,*<> ]*>)?[*& ]*+")
_NO_TYPES = (*STATEMENTS, "throw", "new", ("delete",), ("using",), ("typedef",))
_BEFORE_CALL = ("", ";", "{", "}", ")", "?", ":", "=", "else", "do", "return")
# The arguments of `printf x`, where `x` is a parameter that brings its own brackets.
UNKNOWN_ARGUMENTS = ("...",)


class Use(NamedTuple):
    word: Word
    # The argument lists after it: none for a plain name, one for `f(x)`, two for `PREFIX(f)(x)`.
    lists: tuple[Words, ...]
    qualifier: str
    receiver: str | None
    # Whether it ends the replacement, so that a list which follows the macro belongs to it.
    last: bool
    # As in a Call, with `$0` for the first parameter. It is empty unless it is asked for, and so is `receiver`.
    written: str = ""


_Item = str | Word


def _items(parameters: tuple[str, ...], body: tuple[str, ...]) -> list[_Item]:
    """The tokens, with each name or chain of pasted pieces turned into a word."""
    items: list[_Item] = []
    for before, token in zip(("", *body), body, strict=False):
        piece = parameters.index(token) if token in parameters else token
        if before == "##" and items and isinstance(items[-1], tuple):
            items[-1] = (*items[-1], piece)
        elif before == "#":
            items[-1] = '""'
        elif (token.isidentifier() or token.isdigit()) and token not in _KEYWORDS:
            items.append((piece,))
        elif token != "##":
            items.append(token)
    return _without_wrapping(items)


def _without_wrapping(items: list[_Item]) -> list[_Item]:
    """Drops the parentheses that careful macros put around a name: `(f)(x)` and `(*f)(x)` call f."""
    kept: list[_Item] = []
    for item in items:
        if item == ")" and len(kept) >= 2 and isinstance(kept[-1], tuple):
            opening = len(kept) - (3 if kept[-2] in ("*", "&") else 2)
            if opening >= 0 and kept[opening] == "(" and not (opening and _takes_list(kept[opening - 1])):
                kept[opening:] = kept[-1:]
                continue
        kept.append(item)
    return kept


def _takes_list(item: _Item) -> bool:
    return isinstance(item, tuple) or item in (")", "]", "if", "while", "switch", "sizeof")


def _argument_lists(items: list[_Item]) -> dict[int, tuple[Words, int]]:
    """For each opening parenthesis that is closed: its arguments, and the position after the closing one."""
    found = {}
    open_lists: list[list[int]] = []
    for at, item in enumerate(items):
        if item == "(":
            open_lists.append([at])
        elif item == "," and open_lists:
            open_lists[-1].append(at)
        elif item == ")" and open_lists:
            marks = open_lists.pop()
            alone = [items[a + 1] if b == a + 2 else "" for a, b in zip(marks, [*marks[1:], at], strict=True)]
            words = tuple(word if isinstance(word, tuple) else () for word in alone)
            found[marks[0]] = (words if at > marks[0] + 1 else ()), at + 1
    return found


def _qualifier(items: list[_Item], at: int) -> str:
    parts: list[str] = []
    while at >= 1 and items[at - 1] == "::":
        if at < 2 or not isinstance(word := items[at - 2], tuple):
            return "::".join(parts) or "::"
        parts.insert(0, _text([word]))
        at -= 2
    return "::".join(parts)


def _text(items: list[_Item]) -> str:
    def spelling(item: _Item) -> str:
        if isinstance(item, str):
            return {'"': '""', "'": "'00'" if item[1:-1].isalnum() and item[3:] else "'0'"}.get(item[-1], item)
        return "`?`" if item[1:] else f"${item[0]}" if isinstance(item[0], int) else item[0]

    return " ".join(map(spelling, items)).replace("> >", ">>") if len(items) <= _LONGEST_TEXT else ""


def _typed(items: list[_Item], lists: dict[int, tuple[Words, int]], heads: set[int]) -> list[_Item]:
    """With each variable that the replacement declares turned into its type, as in `syntax/locals.py`."""
    parameters = {at for head in heads for at in range(head + 2, lists[head + 1][1])}
    typed, kinds, start = list(items), dict[Word, str](), 0
    for at, item in enumerate(items[:-1]):
        if item in (";", "{", "}") or (at + 1 in parameters and item in ("(", ",")):
            start = at + 1
        elif isinstance(item, tuple) and items[at - 1] not in (".", "->", "::"):
            ends = items[at + 1] in ((",", ")", "=") if at in parameters else ("=", ";"))
            if ends and _TYPE.fullmatch(kind := _text(items[start:at])) and items[start] not in _NO_TYPES:
                kinds[item] = "`?`" if "auto" in kind.split() else f"`{kind}`"
            typed[at] = kinds.get(item, item)
    return typed


@lru_cache(maxsize=1 << 12)
def fields_of(parameters: tuple[str, ...] | None, body: tuple[str, ...]) -> tuple[tuple[Word, str], ...]:
    """The name and the type of each variable that it declares outside any braces."""
    items, found, depth, start = [*_items(parameters or (), body), ";"], [], 0, 0
    for at, item in enumerate(items):
        depth += (item == "{") - (item == "}")
        if item in (";", "}", ":", "static"):
            start = at + 1
        elif not depth and isinstance(item, tuple) and items[at + 1] in ("=", ";"):
            found += [(item, kind)] if _TYPE.fullmatch(kind := _text(items[start:at])) else []
    return tuple(found)


def _object_start(items: list[_Item], at: int) -> int:
    """Where the object begins whose `.` or `->` stands at this place."""
    depth = 0
    for start in range(at, max(at - _LONGEST_TEXT, 0), -1):
        item, before = items[start], items[start - 1]
        depth += (item in (")", "]")) - (item in ("(", "["))
        joins = before in (".", "->", "::") or item in (".", "->", "::")
        if not depth and not joins and not (item in ("(", "[") and (isinstance(before, tuple) or before == "]")):
            return start
    return 0


def _after_template_arguments(items: list[_Item], at: int) -> int:
    """Where the `(` stands in `<int>(`, and otherwise the same place."""
    depth = 0
    for end, item in enumerate(items[at : at + _LONGEST_TEXT] if items[at : at + 1] == ["<"] else (), at + 1):
        depth += (item == "<") - (item == ">")
        if not depth:
            return end if items[end : end + 1] == ["("] else at
        if isinstance(item, str) and item not in ("<", ">", ",", "::", "*", "&") and item not in _KEYWORDS:
            break
    return at


def _is_given_its_list(items: list[_Item], at: int) -> bool:
    """As `printf` is in `#define LOG(x) printf x`. A type before a variable passes too, but in C it is no function."""
    given = items[at + 1] if at + 1 < len(items) else ""
    if not (isinstance(given, tuple) and isinstance(given[0], int) and len(given) == 1):
        return False
    earlier, before, after = (items[near] if 0 <= near < len(items) else "" for near in (at - 2, at - 1, at + 2))
    return after in ("", ";", ")", ",", ":") and (
        before in _BEFORE_CALL or (before == "(" and not _takes_list(earlier))
    )


def _heads(items: list[_Item], argument_lists: dict[int, tuple[Words, int]]) -> Iterator[int]:
    """Where the names of the functions stand that the replacement defines."""
    depth = 0
    for at, item in enumerate(items if "{" in items else ()):
        depth += (item == "{") - (item == "}")
        if not depth and isinstance(item, tuple) and at + 1 in argument_lists:
            after = (each for each in items[argument_lists[at + 1][1] :] if each not in _AFTER_PARAMETERS)
            before = items[at - 1] if at else ""
            if next(after, "") == "{" and (isinstance(before, tuple) or before in _BEFORE_NAME):
                yield at


@lru_cache(maxsize=1 << 14)
def heads_of(parameters: tuple[str, ...] | None, body: tuple[str, ...]) -> tuple[tuple[str, Word, bool], ...]:
    """The qualifier and the name of each function that it defines, and whether that is static."""
    items = _items(parameters or (), body) if "{" in body else []
    heads, found, is_static = set(_heads(items, _argument_lists(items))), [], False
    for at, item in enumerate(items):
        is_static = item == "static" or (is_static and item not in (";", "}"))
        if at in heads and isinstance(item, tuple):
            found.append((_qualifier(items, at), item, is_static))
    return tuple(found)


@lru_cache(maxsize=1 << 16)
def uses_of(parameters: tuple[str, ...] | None, body: tuple[str, ...], with_text: bool = False) -> tuple[Use, ...]:
    """Every use that could be a call or another macro. A constant has none."""
    items = _items(parameters or (), body)
    argument_lists = _argument_lists(items)
    uses, heads = [], set(_heads(items, argument_lists))
    typed = _typed(items, argument_lists, heads) if with_text and ";" in body else items
    for at, word in enumerate(items):
        before = items[at - 1] if at else ""
        # After a type, `f(...)` declares f. A number matters only as an argument that may be pasted.
        if (
            not isinstance(word, tuple)
            or before in PLAIN_TYPES
            or at in heads
            or (isinstance(word[0], str) and word[0][0].isdigit())
        ):
            continue
        lists: list[Words] = []
        end = _after_template_arguments(items, at + 1)
        written = _text(typed[at + 1 : argument_lists[end][1]]) if with_text and end in argument_lists else ""
        while end in argument_lists:
            words, end = argument_lists[end]
            lists.append(words)
        if not with_text and _is_given_its_list(items, at):
            lists, end = [(UNKNOWN_ARGUMENTS,)], end + 1
        last = end == len(items)
        receiver = (
            None if before not in (".", "->") else _text(typed[_object_start(items, at - 1) : at]) if with_text else ""
        )
        # What an argument hides is seen where it is written, and a field hides nothing.
        if lists or last or (receiver is None and (len(word) > 1 or isinstance(word[0], str))):
            uses.append(Use(word, tuple(lists), _qualifier(items, at), receiver, last, written))
    return tuple(dict.fromkeys(uses))
