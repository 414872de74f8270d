"""Summarises a file chunk by chunk, reading only the chunks that it has not met in another version of the file."""

import hashlib
from collections.abc import Hashable, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

from cachetools import LRUCache

from vuleval.languages.c.summaries import Body, Code, Definition, FileSummary, Macro, UnreadBody
from vuleval.languages.c.syntax.blocks import MAX_NESTING, TooDeepError
from vuleval.languages.c.syntax.bodies import BodyReader
from vuleval.languages.c.syntax.fingerprint import fingerprint
from vuleval.languages.c.syntax.scanner import Scanner
from vuleval.languages.c.syntax.state import Findings, State

MAX_BYTES = 16 * 2**20
TOO_LARGE = f"file larger than {MAX_BYTES // 2**20} MiB"
TOO_DEEP = f"nested more than {MAX_NESTING} deep"
NOT_TEXT = "not text in an 8-bit encoding"

_BOM = b"\xef\xbb\xbf"


class _Chunk(NamedTuple):
    # A chunk is filed under its text up to the first `}`. This is what follows that.
    rest: str
    # It was read to the end of the file, so it stands only for text that ends there too.
    is_last: bool
    lines: int
    state: State
    found: Findings
    # About how many bytes it keeps alive.
    weight: int


def _weight(body: Body | UnreadBody) -> int:
    return 500 if isinstance(body, UnreadBody) else 500 + 200 * len(body.calls) + 150 * len(body.mentions)


def _weight_of_all(found: Findings) -> int:
    size = 150 * (len(found.includes) + len(found.aliases) + len(found.usings) + len(found.unparsed))
    size += 200 * (len(found.variables) + len(found.prototypes) + 2 * len(found.macro_uses))
    for definition in found.definitions:
        size += _weight(definition.body)
    for macro in found.macros:
        size += 250 + 30 * len(macro.body)
    for each in found.classes:
        size += 300 + 100 * (len(each.fields) + len(each.methods))
    return size


def _remember(memory: LRUCache[Any, Any], key: Hashable, value: object) -> None:
    # One huge entry must not push out everything else.
    if memory.getsizeof(value) * 8 <= memory.maxsize:
        memory[key] = value


def _merged(spans: list[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    merged: list[tuple[int, int]] = []
    for first, last in sorted(spans):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(last, merged[-1][1]))
        else:
            merged.append((first, last))
    return tuple(merged)


def _has_overloads(text: str, definitions: Sequence[Definition]) -> bool:
    """Whether a function is followed by another of its name, in what can only be the same `#if` branch."""
    return any(
        one.name == other.name and one.name.isidentifier() and "#" not in text[one.start_byte : other.start_byte]
        for one, other in pairwise(definitions)
    )


class SyntaxEngine:
    def __init__(self, memory_bytes: int = 200 * 2**20) -> None:
        self._chunks: LRUCache[tuple[State, str], _Chunk] = LRUCache(memory_bytes * 2 // 3, attrgetter("weight"))
        # For a function that is unchanged in a chunk that is not, such as one method of a class.
        self._bodies: LRUCache[bytes, Body] = LRUCache(memory_bytes // 3, _weight)

    def fingerprint(self) -> str:
        return fingerprint()

    def summarise(self, data: bytes, language: str) -> FileSummary:
        if len(data) > MAX_BYTES:
            return FileSummary(language, failure=TOO_LARGE)
        if data.startswith((b"\xff\xfe", b"\xfe\xff")):
            return FileSummary(language, failure=NOT_TEXT)
        try:
            text, start = data.decode("latin-1"), len(_BOM) if data.startswith(_BOM) else 0
            summary = self._summarise(text, start, language)
            if summary.language == "c" and _has_overloads(text, summary.definitions):
                # It is for C++ after all, whose calls need the parameters' types.
                typed = {each.end_byte: each.signature for each in self._summarise(text, start, "c++").definitions}
                signed = [each._replace(signature=typed.get(each.end_byte, "")) for each in summary.definitions]
                return summary._replace(definitions=tuple(signed))
            return summary
        except TooDeepError:
            return FileSummary(language, failure=TOO_DEEP)

    def _summarise(self, text: str, position: int, language: str) -> FileSummary:
        state, line, whole = State(cpp=language == "c++"), 1, Findings()
        while position < len(text):
            chunk, end = self._chunk(text, position, state)
            found = chunk.found
            for name, first, last, start_byte, end_byte, *rest in found.definitions:
                place = (first + line, last + line, start_byte + position, end_byte + position)
                whole.definitions.append(Definition._make((name, *place, *rest)))
            whole.macros += [Macro(name, at + line, names, body) for name, at, names, body in found.macros]
            whole.unparsed += [(first + line, last + line) for first, last in found.unparsed]
            for scope, name, group, first, last, start_byte, end_byte in found.macro_uses:
                whole.macro_uses.append(
                    (scope, name, group, first + line, last + line, start_byte + position, end_byte + position)
                )
            whole.includes += found.includes
            whole.classes += found.classes
            whole.aliases += found.aliases
            whole.variables += found.variables
            whole.prototypes += found.prototypes
            whole.usings += found.usings
            position, line, state = end, line + chunk.lines, chunk.state
        return FileSummary(
            language="c++" if state.cpp else language,
            definitions=tuple(whole.definitions),
            macros=tuple(whole.macros),
            includes=tuple(whole.includes),
            classes=tuple(whole.classes),
            usings=tuple(whole.usings),
            aliases=tuple(whole.aliases),
            variables=tuple(whole.variables),
            prototypes=tuple(whole.prototypes),
            macro_uses=tuple(whole.macro_uses),
            unparsed=_merged(whole.unparsed),
        )

    def _chunk(self, text: str, start: int, state: State) -> tuple[_Chunk, int]:
        least = text.find("}", start) + 1 or len(text)
        key = (state, text[start:least])
        chunk = self._chunks.get(key)
        if chunk and text.startswith(chunk.rest, least):
            end = least + len(chunk.rest)
            if not chunk.is_last or end == len(text):
                return chunk, end
        scanner = Scanner(text, start, state, self._body)
        settled = scanner.read(least)
        end, found = settled or len(text), scanner.found
        weight = 1200 + end - start + _weight_of_all(found)
        chunk = _Chunk(text[least:end], settled is None, scanner.line(end), scanner.state, found, weight)
        _remember(self._chunks, key, chunk)
        return chunk, end

    def _body(self, code: Code) -> Body | UnreadBody:
        return self.read(code)

    def read(self, code: Code) -> Body:
        # Indentation must not decide how much of a body fits one of the grammar's windows.
        code = code._replace(source="\n".join([line.strip(" \t\r") for line in code.source.split("\n")]))
        key = hashlib.sha256(f"{code[1:]}{code.source}".encode()).digest()
        body = self._bodies.get(key)
        if body is None:
            body = BodyReader(code).read()
            _remember(self._bodies, key, body)
        return body


class OutlineEngine(SyntaxEngine):
    """Leaves each function's body unread, until its code is given to `read`.

    Reading bodies is three quarters of the work, and a dataset needs only those of its functions and their callers.
    """

    def __init__(self) -> None:
        # The chunks that it remembers hold their text twice.
        super().__init__(memory_bytes=100 * 2**20)

    def fingerprint(self) -> str:
        return f"{super().fingerprint()}, outlines 1"

    def _body(self, code: Code) -> UnreadBody:
        return UnreadBody(code)
