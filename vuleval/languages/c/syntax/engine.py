"""Summarises a file chunk by chunk, reading only the chunks that it has not met in another version of the file."""

import hashlib
from typing import NamedTuple

from vuleval.core.engines import BUILTIN
from vuleval.languages.c.lexing import MAX_NESTING, TooDeepError
from vuleval.languages.c.summaries import Definition, FileSummary, Macro, quickly
from vuleval.languages.c.syntax.bodies import Body, Code, read_body
from vuleval.languages.c.syntax.fingerprint import fingerprint
from vuleval.languages.c.syntax.grammars import Grammars
from vuleval.languages.c.syntax.memory import Memory
from vuleval.languages.c.syntax.repair import trimmed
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


def _weight(body: Body | Definition) -> int:
    """About how many bytes it keeps alive."""
    return 500 + 200 * len(body.calls) + 150 * len(body.mentions)


def _weight_of_all(found: Findings) -> int:
    size = 150 * (len(found.includes) + len(found.aliases) + len(found.usings) + len(found.unparsed))
    for definition in found.definitions:
        size += _weight(definition)
    for macro in found.macros:
        size += 250 + 30 * len(macro.body)
    for each in found.classes:
        size += 300 + 100 * (len(each.fields) + len(each.methods))
    return size


def _merged(spans: list[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    merged: list[tuple[int, int]] = []
    for first, last in sorted(spans):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(last, merged[-1][1]))
        else:
            merged.append((first, last))
    return tuple(merged)


class SyntaxEngine:
    name = BUILTIN

    def __init__(self, memory_bytes: int = 200 * 2**20) -> None:
        self._grammars = Grammars()
        self._chunks: Memory[_Chunk] = Memory(memory_bytes * 2 // 3)
        # For a function that is unchanged in a chunk that is not, such as one method of a class.
        self._bodies: Memory[Body] = Memory(memory_bytes // 3)

    def fingerprint(self) -> str:
        return fingerprint()

    def summarise(self, data: bytes, language: str) -> FileSummary:
        if len(data) > MAX_BYTES:
            return FileSummary(language, failure=TOO_LARGE)
        if data.startswith((b"\xff\xfe", b"\xfe\xff")):
            return FileSummary(language, failure=NOT_TEXT)
        try:
            return self._summarise(data.decode("latin-1"), len(_BOM) if data.startswith(_BOM) else 0, language)
        except TooDeepError:
            return FileSummary(language, failure=TOO_DEEP)

    def _summarise(self, text: str, position: int, language: str) -> FileSummary:
        state, line, whole = State(cpp=language == "c++"), 1, Findings()
        while position < len(text):
            chunk, end = self._chunk(text, position, state)
            found = chunk.found
            for name, first, last, start_byte, end_byte, *rest in found.definitions:
                place = (first + line, last + line, start_byte + position, end_byte + position)
                whole.definitions.append(quickly(Definition, (name, *place, *rest)))
            if found.macros:
                whole.macros += [
                    quickly(Macro, (name, at + line, names, body)) for name, at, names, body in found.macros
                ]
            if found.unparsed:
                whole.unparsed += [(first + line, last + line) for first, last in found.unparsed]
            whole.includes += found.includes
            if found.classes or found.aliases or found.usings:
                whole.classes += found.classes
                whole.aliases += found.aliases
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
        chunk = _Chunk(text[least:end], settled is None, scanner.line(end), scanner.state, found)
        self._chunks.put(key, chunk, 1200 + end - start + _weight_of_all(found))
        return chunk, end

    def _body(self, code: Code) -> Body:
        code = code._replace(source=trimmed(code.source))
        key = hashlib.sha256(f"{code[1:]}{code.source}".encode("latin-1")).digest()
        body = self._bodies.get(key)
        if body is None:
            body = read_body(code, self._grammars)
            self._bodies.put(key, body, _weight(body))
        return body
