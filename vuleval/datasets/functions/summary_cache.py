"""File summaries on disk by blob id and language, and function bodies by their text, for one engine fingerprint."""

import hashlib
from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from cachetools import LRUCache

from vuleval.core.hashing import opaque_id
from vuleval.languages.c.summaries import Body, Call, Class, Code, Definition, FileSummary, Macro, UnreadBody
from vuleval.store.packs import FORMAT_VERSION, Packs, PackWriter, from_json, read_text, to_json

# A record's name, which is the same in every pack that holds its text, and its offset in this one.
_Place = tuple[str, int]
_MOST_RECENT = 20_000
_MOST_UNSAVED = 20_000


class Version(NamedTuple):
    """One version of a file. The path is no part of the key: it only says which versions have much in common."""

    path: str
    blob: str
    language: str

    @property
    def key(self) -> str:
        return f"{self.blob} {self.language}"


def cache_folder(root: Path, fingerprint: str, group: str) -> Path:
    return root / f"summaries-{FORMAT_VERSION}" / opaque_id(fingerprint) / opaque_id(group)


def _body_text(definition: Definition) -> str:
    """An unread body's source follows the JSON as it is, which spares escaping it."""
    if isinstance(definition.body, UnreadBody):
        source, *rest = definition.body.code
        return to_json((None, rest)) + source
    return to_json(definition.body)


def _write_versions(writer: PackWriter, versions: Iterable[tuple[Version, FileSummary]]) -> None:
    """Versions of a file point to one record for a function that they share, and for their macros and classes."""
    places: dict[str, _Place] = {}

    def place(text: str) -> _Place:
        name = hashlib.sha256(text.encode()).hexdigest()[:24]
        if name not in places:
            places[name] = name, writer.add(text)
        return places[name]

    for version, summary in versions:
        definitions = [(*each[:7], place(_body_text(each)), *each[8:]) for each in summary.definitions]
        # Macros move far more often than they change, so their lines are kept apart.
        macros = [(name, names, body) for name, _, names, body in summary.macros]
        declarations = place(to_json((macros, summary.classes)))
        lines = [macro.line for macro in summary.macros]
        outline = summary.language, definitions, declarations, lines, summary.includes
        writer.directory[version.key] = writer.add(to_json(outline + summary[5:]))


def _body(calls: Any, mentions: Any) -> Body:
    return Body(
        tuple([Call(c[0], c[1], c[2], None if c[3] is None else tuple(c[3]), *c[4:]) for c in calls]),
        tuple([(name, tuple(offsets)) for name, offsets in mentions]),
    )


def _stored_body(text: str) -> Body | UnreadBody:
    (calls, rest), end = from_json(text)
    if calls is not None:
        return _body(calls, rest)
    line, parameters, cpp = rest
    return UnreadBody(Code(text[end:], line, tuple(map(tuple, parameters)), cpp))


def _declarations(text: str) -> tuple[list[Any], tuple[Class, ...]]:
    macros, classes = from_json(text)[0]
    return (
        [(name, None if names is None else tuple(names), tuple(body)) for name, names, body in macros],
        tuple([Class(*_tuples(record)) for record in classes]),
    )


def _tuples(value: list[Any]) -> tuple[Any, ...]:
    return tuple([_tuples(item) if type(item) is list else item for item in value])


class SummaryCache:
    """Sees what is stored at its first look-up. `group`, such as a repository, keeps that listing short."""

    def __init__(self, root: Path, fingerprint: str, group: str) -> None:
        self._packs = Packs(cache_folder(root, fingerprint, group))
        # For each path, the records of the version read last, and about as many as they weigh in functions.
        self._recent: LRUCache[str, tuple[dict[Any, Any], int]] = LRUCache(_MOST_RECENT, itemgetter(1))

    def store(self, summaries: Iterable[tuple[Version, FileSummary]]) -> int:
        """Returns their number. Versions of a file should come in a row."""
        with self._packs.writer() as writer:
            for _, versions in groupby(summaries, lambda pair: pair[0].path):
                _write_versions(writer, versions)
        return len(writer.directory)

    def refresh(self) -> None:
        """What other processes have stored comes into view."""
        self._packs.refresh()

    def __contains__(self, version: Version) -> bool:
        return version.key in self._packs

    def get(self, version: Version) -> FileSummary | None:
        """Functions that are as in the last version read of this path are mostly the same objects."""
        return self._packs.get(version.key, partial(self._summary, version.path))

    def _summary(self, path: str, pack: BinaryIO, record: Any) -> FileSummary:
        known, _ = self._recent.get(path, ({}, 0))
        used: dict[object, Any] = {}

        def shared(place: _Place, build: Callable[[str], Any]) -> Any:
            name, offset = place
            # An empty body and a file without declarations have the same text, and so the same name.
            found = used[name, build] = known.get((name, build)) or build(read_text(pack, offset))
            return found

        language, outlines, declarations, lines, includes, *rest = record
        definitions = [
            Definition(
                name, first, last, start, end, static, tuple(arity), shared(body, _stored_body), tuple(words), types
            )
            for name, first, last, start, end, static, arity, body, words, types in outlines
        ]
        placeless, classes = shared(declarations, _declarations)
        macros = [Macro(name, line, names, body) for (name, names, body), line in zip(placeless, lines, strict=True)]
        if (weight := len(used) + len(macros) // 4) <= _MOST_RECENT:
            self._recent[path] = used, weight
        return FileSummary(language, tuple(definitions), tuple(macros), tuple(includes), classes, *_tuples(rest))


class BodyCache:
    """Has each distinct function body read once, in this build or a later one."""

    def __init__(self, root: Path, fingerprint: str, group: str, read: Callable[[Code], Body]) -> None:
        self._packs = Packs(cache_folder(root, fingerprint, group) / "bodies")
        self._read = read
        self._unsaved: dict[str, Body] = {}
        self.saved = 0

    def get(self, code: Code) -> Body:
        if len(self._unsaved) >= _MOST_UNSAVED:
            self.save()
        key = hashlib.sha256(f"{code[1:]!a}{code.source}".encode()).hexdigest()[:32]
        known = self._unsaved.get(key) or self._packs.get(key, lambda _, record: _body(*record))
        return known or self._unsaved.setdefault(key, self._read(code))

    def save(self) -> None:
        """Stores the bodies that had to be read, and counts them. Other processes' come into view."""
        unsaved, self._unsaved = self._unsaved, {}
        if unsaved:
            with self._packs.writer() as writer:
                writer.directory = {key: writer.add(to_json(body)) for key, body in unsaved.items()}
        self._packs.refresh()
        self.saved += len(unsaved)
