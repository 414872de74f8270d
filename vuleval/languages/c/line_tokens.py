"""Tokens line by line, remembering each line: the versions of a function that a dataset meets differ in few."""

import re
from functools import lru_cache

from vuleval.languages.c.tokens import token_lines, tokens

_LONGEST_REMEMBERED = 64 * 1024
_END = "$end_of_line$"
_RAW_STRING = re.compile(r'R"[^\s()\\]{0,16}\(')


_NOT_SIMPLE = re.compile(r"""/[/*]|'|\r|"(?<=[uULR8]")""")
# On any other line of ASCII this gives what `tokens` does, in half the time.
_SIMPLE_TOKEN = re.compile(
    r"""([A-Za-z_$][\w$]*+|[(),;\[\]{}]|"(?:[^"\\]++|\\.)*+"?|\.?\d(?:[eEpP][+-]|[\w.])*+"""
    r"|<<=?|->|\+\+|--|&&|\|\||::|##|\.\.\.|[-+*/%&|^<>=!]=|\S)\s*+"
)


@lru_cache(maxsize=1 << 16)
def _read(line: str) -> tuple[str, bool]:
    """The line's tokens, and whether it ends inside a comment."""
    if line.isascii() and not _NOT_SIMPLE.search(line):
        return "\0".join(_SIMPLE_TOKEN.findall(line)), False
    found = tokens(f"{line}\n{_END}")
    return ("\0".join(found[:-1]), False) if found[-1:] == [_END] else ("\0".join(found), True)


def _slowly(code: str) -> list[str]:
    lines: list[list[str]] = [[] for _ in range(code.count("\n") + 1)]
    for line, token in token_lines(code, 0):
        lines[line].append(token)
    return ["\0".join(line) for line in lines]


def tokens_by_line(code: str) -> list[str]:
    """For each line, the tokens that start on it, joined by NULs."""
    return list(_remembered(code)) if len(code) <= _LONGEST_REMEMBERED else _by_line(code)


def _by_line(code: str) -> list[str]:
    # Apart from a comment, only these let anything run on into the next line.
    if _RAW_STRING.search(code) or "\\\n" in code or "\\\r\n" in code or code.endswith(("\\", "\\\r")):
        return _slowly(code)
    found, in_comment = [], False
    for line in code.split("\n"):
        joined, in_comment = _read("/* " + line if in_comment else line.lstrip())
        found.append(joined)
    return found


# A changed function is compared, then hashed, and its new version is often the next fix's old one.
_remembered = lru_cache(maxsize=512)(_by_line)


def joined_tokens(code: str) -> str:
    return "\0".join(filter(None, tokens_by_line(code)))
