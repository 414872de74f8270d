"""Cuts the text of a C++ expression into names, literals, operators and bracketed groups, which stay text."""

import re
from collections.abc import Sequence
from functools import lru_cache

from vuleval.languages.c.words import PLAIN_TYPES

Atoms = tuple[str, ...]

_IN_ANGLES = r"[\w\s:,*$?]|&(?!&\s*[\w(`])|\.\.\.|\(\)|\[\]"
ANGLES = rf"<(?:{_IN_ANGLES})*>"
for _ in range(3):
    ANGLES = rf"<(?:{_IN_ANGLES}|{ANGLES})*>"
_PART = rf"[^\W\d][\w$]*(?:\s*{ANGLES}(?=\s*(?:[({{]|::)))?"
_ATOM = re.compile(
    rf"""`[^`]*`|\w*"[^"]*"|\w*'[^']*'|\.?\d(?:[eEpP][+-]|[\w.'])*|new\b|const\b|@\w+|\$\d+"""
    rf"|(?:::\s*)?{_PART}(?:\s*::\s*(?:template\s+)?{_PART})*|->|\.\.\.|\+\+|--|&&|\|\||<<=?|>>=?|[-+*/%&|^<>=!]=|\S"
)
_BRACKET = re.compile(r"[()\[\]{}]")
_TYPE = re.compile(rf"\(\s*(?:[\w:]++\s*(?:{ANGLES}\s*)?)+?(?:const\b|[*&\s])*\)")
_CALLED = re.compile(rf"\s*({ANGLES})?\s*([({{].*)", re.DOTALL)
_LEVELS = ",  = += -= *= /= %= &= |= ^= <<= >>= ?  || or  && and  |  ^  &  == !=  < > <= >=  << >>  + -  * / %"
PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS.split("  ")) for operator in operators.split()}


@lru_cache(maxsize=1 << 14)
def atoms_of(text: str) -> Atoms:
    atoms, position = [], 0
    while found := _ATOM.search(text, position):
        start, position = found.span()
        if found[0] in "([{":
            depth, position = 0, len(text)
            for bracket in _BRACKET.finditer(text, start):
                if not (depth := depth + (1 if bracket[0] in "([{" else -1)):
                    position = bracket.end()
                    break
        if found[0] not in ("template", "typename", "..."):
            atoms.append(text[start:position])
    return tuple(atoms)


def listed(group: str) -> list[Atoms]:
    """What stands between the commas in a pair of brackets."""
    parts: list[list[str]] = [[]]
    for atom in atoms_of(group[1:-1]):
        if atom == ",":
            parts.append([])
        else:
            parts[-1].append(atom)
    # A macro with nothing for its `...` leaves a comma at the end.
    return [tuple(part) for part in (parts if parts[-1] else parts[:-1])]


@lru_cache(maxsize=1 << 14)
def called_with(written: str) -> tuple[str, Sequence[Atoms] | None]:
    """The template arguments, with their brackets, and the arguments in `<int>(a, b)`."""
    found = _CALLED.fullmatch(written)
    return (found[1] or "", listed(found[2])) if found else ("", None)


def is_name(atom: str) -> bool:
    return (atom[0].isalpha() or atom[0] == "_" or atom.startswith("::")) and atom[-1] not in "\"'"


def is_cast(atoms: Sequence[str], at: int) -> bool:
    """Whether a group that follows no operand is a type, with something to convert after it."""
    group = atoms[at]
    if group[0] != "(" or at + 1 == len(atoms) or not _TYPE.fullmatch(group):
        return False
    if group[:-1].rstrip()[-1] in "*&" or group[1:-1].split()[-1] in PLAIN_TYPES or group.endswith("_t)"):
        return True
    return (
        atoms[at + 1] not in PRECEDENCE
        and atoms[at + 1] not in (".", "->", ":", "++", "--")
        and atoms[at + 1][0] != "["
    )


def weakest_operator(atoms: Atoms) -> int | None:
    """Where the operator of two operands stands that is applied last."""
    best, lowest, after_operand = None, len(PRECEDENCE), False
    for at, atom in enumerate(atoms):
        if (level := PRECEDENCE.get(atom)) is not None:
            # Assignments and conditions bind from the right.
            if after_operand and (level < lowest or level == lowest != 1):
                best, lowest = at, level
            after_operand = False
        elif atom not in ("++", "--"):
            after_operand = atom not in ("!", "~", ":", "not", "new") and (after_operand or not is_cast(atoms, at))
    return best
