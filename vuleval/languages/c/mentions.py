"""Finds the names of functions and source files without parsing: in a message, an advisory or a lone function."""

import re
from itertools import pairwise

from vuleval.languages.c.paths import language_of
from vuleval.languages.c.tokens import tokens

_NAME = re.compile(
    r"(?ax) (?P<called>\b(?:function|method|routine)\ [`'\"]?)?"
    r"\b(?P<name>[A-Za-z_]\w*+)(?P<suffix>\.[a-zCH]{1,3}\b)?"
    r"(?=(?P<call>\(|[`'\"]?\ (?:function|method|routine)\b))?"
)
# These stand beside the word "function" without being one.
_FILLERS = {"a", "an", "and", "at", "for", "in", "is", "of", "on", "or", "that", "the", "this", "to", "which", "with"}
_QUALIFIED = re.compile(r"(?a)::~?([A-Za-z_]\w*)")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def words_of(text: str) -> list[str]:
    """In lower case, with names taken apart: `readHTTP_line` has three."""
    return [word.lower() for word in _WORD.findall(text)]


def names_in(prose: str) -> set[str]:
    """Without folders and classes. A plain word such as `read` counts only where it is marked as a function."""
    found = set(_QUALIFIED.findall(prose))
    for word in _NAME.finditer(re.sub(r"\w+://\S+", " ", prose)):
        name, file = word["name"], word["name"] + (word["suffix"] or "")
        if language_of(file):
            found.add(file)
        elif word["called"] or word["call"] or re.search(r"_|[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2}", name):
            found.add(name)
    return {name for name in found if name.lower() not in _FILLERS}


def file_name(path: str) -> str:
    """As `names_in` spells it, which knows no hyphens: `print-ip.c` is `ip.c`."""
    return "".join(re.findall(r"(?a)[A-Za-z_]\w*\.\w+$", path))


def defined_name(code: str) -> str:
    """The word before a function's first bracket, passing over a macro if it can."""
    head = tokens(code.partition("{")[0])
    names = [word for word, after in pairwise(head) if after == "(" and word.isidentifier()]
    return next((name for name in names if not name.isupper() and name != "__attribute__"), "".join(names[:1]))
