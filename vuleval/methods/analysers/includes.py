"""Gives a tool that preprocesses the headers that a file needs, without building the project.

Each `#include` is pointed at a copy of the header that it most likely means, or switched off. So no include folder
has to be guessed, and the code cannot make the tool read a file outside its tree. No line moves.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable

from vuleval.core.hashing import opaque_id
from vuleval.core.records import SourceTree
from vuleval.languages.c.comments import CLOSED_COMMENT
from vuleval.languages.c.tokens import SPLICE, pattern
from vuleval.methods.analysers.adapter import read_text

HEADER_PREFIX = "header-"
_SPACE = rf"(?:[ \t\f\v]|{SPLICE}|{CLOSED_COMMENT})*+"
_DIRECTIVE = pattern(
    rf"""^(?P<start>{_SPACE}\#)(?P<space>{_SPACE})
    (?: (?:include_next|include|import)\b(?:[ \t]*(?:"(?P<quoted>[^"\n]*)"|<(?P<angled>[^>\n]*)>))?
      | (?:error|line|file|endfile)\b | (?=\d) )""",
    re.MULTILINE | re.VERBOSE,
)
# A project's own <stdint.h> is there for some other platform, and tools know the standard ones.
_STANDARD = re.compile(
    r"(?:assert|ctype|errno|fcntl|float|inttypes|limits|locale|math|setjmp|signal|std(?:arg|bool|def|int|io|lib)"
    r"|strings?|time|unistd|wchar)\.h|\w+"
)


def _redirected(text: str, target: Callable[[str, bool], str | None]) -> str:
    """`#error` goes too, as it mostly complains of a generated config.h, and `#line`, which would move findings."""

    def rewrite(found: re.Match[str]) -> str:
        name = found["quoted"] or found["angled"]
        file = target(name, bool(found["quoted"])) if name else None
        head = f'include "{file}"' if file else "warning "
        return found["start"] + head + "\\\n" * found["space"].count("\n")

    return _DIRECTIVE.sub(rewrite, text)


def without_headers(text: str) -> str:
    return _redirected(text, lambda name, quoted: None)


def _shared_folders(one: str, other: str) -> int:
    return len(posixpath.commonprefix([one.split("/")[:-1], other.split("/")[:-1]]))


class _Headers:
    def __init__(self, tree: SourceTree) -> None:
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in tree.paths():
            self._by_name[posixpath.basename(path)].append(path)

    def find(self, name: str, quoted: bool, includer: str) -> str | None:
        """The file beside the includer, or else the nearest whose path ends in `name`."""
        namesakes = self._by_name.get(posixpath.basename(name), [])
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), name))
        if quoted and beside in namesakes:
            return beside
        if not quoted and _STANDARD.fullmatch(name):
            return None
        ending = "/" + posixpath.normpath(name)
        fitting = [path for path in namesakes if f"/{path}".endswith(ending) and path != includer]
        return min(fitting, key=lambda path: (-_shared_folders(path, includer), path.count("/"), path), default=None)


def with_headers(tree: SourceTree, path: str, text: str) -> tuple[str, dict[str, str]]:
    """The file's new text, and every header that it reaches by the name to give it in the file's folder."""
    headers = _Headers(tree)
    copies: dict[str, str] = {}
    pending: list[tuple[str, str]] = []

    def redirected(includer: str, text: str) -> str:
        def target(name: str, quoted: bool) -> str | None:
            header = headers.find(name, quoted, includer)
            # A header that includes its includer would have been stopped by the guard, or by `#pragma once`.
            if header is None or header == path:
                return None
            copy = f"{HEADER_PREFIX}{opaque_id(header)}.h"
            if copy not in copies:
                copies[copy] = ""
                pending.append((header, copy))
            return copy

        return _redirected(text, target)

    text = redirected(path, text)
    while pending:
        header, copy = pending.pop()
        try:
            copies[copy] = redirected(header, read_text(tree, header))
        except FileNotFoundError:
            continue
    return text, copies
