"""File summaries on disk by blob id and language, and function bodies by their text, for one engine fingerprint."""

import hashlib
from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from vuleval.core.hashing import opaque_id
from vuleval.core.summaries import Call, Class, Definition, FileSummary, Macro
from vuleval.core.unread import Body, Unread
from vuleval.store.packs import FORMAT_VERSION, Packs, PackWriter, read_record, to_json

_Pair = tuple[Any, Any]


class Version(NamedTuple):
    """One version of a file. The path is no part of the key: it only says which versions have much in common."""

    path: str
    blob: str
    language: str

    @property
    def key(self) -> str:
        return f"{self.blob} {self.language}"


def _folder(root: Path, fingerprint: str, group: str) -> Path:
    return root / f"summaries-{FORMAT_VERSION}" / opaque_id(fingerprint) / opaque_id(group)


def _write_versions(writer: PackWriter, versions: Iterable[tuple[Version, FileSummary]]) -> None:
    """Versions of a file point to one record for a function that they share."""
    by_text: dict[str, int] = {}
    # An engine hands back the same objects for a function that it remembers. Holding them keeps their ids unique.
    last: dict[tuple[int, int], tuple[int, object]] = {}

    def shared(first: object, second: object) -> int:
        identity = id(first), id(second)
        if identity not in last:
            text = to_json((None, first.code) if isinstance(first, Unread) else (first, second))
            if text not in by_text:
                by_text[text] = writer.add(text)
            last[identity] = by_text[text], (first, second)
        used[identity] = last[identity]
        return last[identity][0]

    for version, summary in versions:
        used: dict[tuple[int, int], tuple[int, object]] = {}
        definitions = [(*d[:7], shared(d.calls, d.mentions), d.specifiers) for d in summary.definitions]
        outline = summary.language, definitions, shared(summary.macros, summary.classes), summary.includes
        writer.directory[version.key] = writer.add(to_json(outline + summary[5:]))
        last = used


def _body(calls: Any, mentions: Any) -> Body:
    if calls is None:
        return Unread.of(_tuples(mentions)), ()
    return (
        tuple([Call(c[0], c[1], c[2], None if c[3] is None else tuple(c[3]), *c[4:]) for c in calls]),
        tuple([(name, tuple(offsets)) for name, offsets in mentions]),
    )


def _declarations(macros: Any, classes: Any) -> _Pair:
    return (
        tuple([Macro(m[0], m[1], None if m[2] is None else tuple(m[2]), tuple(m[3])) for m in macros]),
        tuple([Class(*_tuples(record)) for record in classes]),
    )


def _tuples(value: list[Any]) -> tuple[Any, ...]:
    return tuple([_tuples(item) if type(item) is list else item for item in value])


class SummaryCache:
    """Sees what is stored at its first look-up. `group`, such as a repository, keeps that listing short."""

    def __init__(self, root: Path, fingerprint: str, group: str) -> None:
        self._packs = Packs(_folder(root, fingerprint, group))
        # For each path, the pack and the records of the version read last.
        self._recent: dict[str, tuple[str, dict[int, _Pair]]] = {}

    def store(self, summaries: Iterable[tuple[Version, FileSummary]]) -> None:
        """Versions of a file should come in a row."""
        with self._packs.writer() as writer:
            for _, versions in groupby(summaries, lambda pair: pair[0].path):
                _write_versions(writer, versions)

    def __contains__(self, version: Version) -> bool:
        return version.key in self._packs

    def get(self, version: Version) -> FileSummary | None:
        """Functions that are as in the last version read of this path are mostly the same objects."""
        return self._packs.get(version.key, partial(self._summary, version.path))

    def _summary(self, path: str, pack: BinaryIO, record: Any) -> FileSummary:
        last_pack, last = self._recent.get(path, (None, {}))
        known = last if last_pack == pack.name else {}
        used: dict[int, _Pair] = {}

        def shared(at: int, build: Callable[[Any, Any], _Pair]) -> _Pair:
            found = used[at] = known.get(at) or used.get(at) or build(*read_record(pack, at))
            return found

        language, outlines, declarations, includes, *rest = record
        definitions = [Definition._make((*d[:6], tuple(d[6]), *shared(d[7], _body), tuple(d[8]))) for d in outlines]
        macros, classes = shared(declarations, _declarations)
        self._recent[path] = pack.name, used
        return FileSummary(language, tuple(definitions), macros, tuple(includes), classes, *_tuples(rest))


class BodyCache:
    """Has each distinct function body read once, in this build or a later one."""

    def __init__(self, root: Path, fingerprint: str, group: str, read: Callable[[Unread], Body]) -> None:
        self._packs = Packs(_folder(root, fingerprint, group) / "bodies")
        self._read = read
        self._unsaved: dict[str, Body] = {}

    def get(self, unread: Unread) -> Body:
        key = hashlib.sha256(f"{unread.code[1:]!a}{unread.code[0]}".encode()).hexdigest()[:32]
        known = self._unsaved.get(key) or self._packs.get(key, lambda _, record: _body(*record))
        return known or self._unsaved.setdefault(key, self._read(unread))

    def save(self) -> int:
        """Stores the bodies that had to be read, and returns their number. Other processes' come into view."""
        unsaved, self._unsaved = self._unsaved, {}
        if unsaved:
            with self._packs.writer() as writer:
                writer.directory = {key: writer.add(to_json(body)) for key, body in unsaved.items()}
        self._packs.refresh()
        return len(unsaved)
