"""Reads preprocessor lines. No condition is evaluated, except that `#if 0` is never true."""

from functools import lru_cache
from typing import NamedTuple

from vuleval.languages.c.summaries import Macro
from vuleval.languages.c.tokens import (
    DIRECTIVE,
    GAP,
    SPLICE,
    WORD,
    declaration_tokens,
    match_at,
    pattern,
    text_without,
    tokens,
)
from vuleval.languages.c.words import spelled
from vuleval.system.files.decoding import decode

OPENING = ("if", "ifdef", "ifndef")
ALTERNATIVE = ("else", "elif", "elifdef", "elifndef")

_LINE = pattern(DIRECTIVE)
_KIND = pattern(rf"\#{GAP}(\w*+)")
_DEFINE = pattern(rf"{GAP}({WORD})(?:(?:{SPLICE})*+\(({text_without(')')})\))?")
_INCLUDE = pattern(rf'{GAP}["<]([^">\n]++)')
_TO_HASH = pattern(text_without("#"))
_LONGEST_REMEMBERED = 400


class Directive(NamedTuple):
    kind: str
    # For a branch: its test without brackets or `defined`, and whether that must hold. `#else` has no test.
    test: str = ""
    holds: bool = True
    dead: bool = False
    macro: Macro | None = None
    include: str | None = None


def _branch(kind: str, rest: str) -> Directive:
    test = [token for token in declaration_tokens(rest) if token not in ("(", ")", "defined")]
    if kind in ("if", "elif") and (test == ["0"] or (test[:2] == ["0", "&&"] and "|" not in test)):
        return Directive(kind, dead=True)
    if len(test) == 2 and test[0] == "!":
        return Directive(kind, test[1], holds=False)
    return Directive(kind, " ".join(test), holds=not kind.endswith("ndef"))


def _macro(rest: str) -> Macro | None:
    found = _DEFINE.match(rest)
    if not found:
        return None
    parameters = None
    if found[2] is not None:
        listed = "".join(declaration_tokens(found[2])).split(",")
        parameters = tuple(spelled(name.removesuffix("...") or "__VA_ARGS__") for name in listed if name)
    body = tokens(decode(rest[found.end() :].encode("latin-1")))
    return Macro(spelled(found[1]), 0, parameters, tuple(body))


def _parse(line: str) -> Directive:
    found = match_at(_KIND, line, 0)
    kind, rest = found[1], line[found.end() :]
    if kind in OPENING or (kind in ALTERNATIVE and kind != "else"):
        return _branch(kind, rest)
    if kind == "define":
        return Directive(kind, macro=_macro(rest))
    if kind in ("include", "include_next", "import") and (path := _INCLUDE.match(rest)):
        return Directive(kind, include=spelled(path[1]))
    return Directive(kind)


# The versions of a header repeat most of its lines.
_parse_short = lru_cache(maxsize=20_000)(_parse)


def _line_at(text: str, start: int) -> tuple[Directive, int]:
    line = match_at(_LINE, text, start)[0]
    return (_parse_short if len(line) <= _LONGEST_REMEMBERED else _parse)(line), start + len(line)


def _end_of_dead_branch(text: str, position: int) -> int:
    depth = 0
    while (start := match_at(_TO_HASH, text, position).end()) < len(text):
        before = text[position:start].rpartition("\n")[2].strip()
        directive, position = _line_at(text, start)
        if before and not before.endswith("*/"):
            # Dead text may be prose that speaks of an #if.
            continue
        if directive.kind in OPENING:
            depth += 1
        elif directive.kind == "endif" and depth:
            depth -= 1
        elif not depth and (directive.kind == "endif" or directive.kind in ALTERNATIVE):
            return start
    return len(text)


def read_directive(text: str, start: int) -> tuple[Directive, int]:
    """The directive at `start`, and where reading goes on: past its whole branch if that is dead."""
    directive, end = _line_at(text, start)
    return directive, _end_of_dead_branch(text, end) if directive.dead else end
