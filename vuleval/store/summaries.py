"""File summaries on disk, by blob id and language, in a folder per engine fingerprint.

Each writer makes a pack of its own and renames it into place, so kills and other processes can do no harm. A pack is
a stamp, then compressed JSON records, then a directory. Versions of a file point to the same record for a function
that they share. Each record has zlib's checksum; a pack that fails it is removed, and its blobs are misses.
"""

import json
import struct
import uuid
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from vuleval.core.hashing import opaque_id
from vuleval.core.summaries import Call, Class, Definition, FileSummary, Macro
from vuleval.store.atomic import atomic_file

FORMAT_VERSION = 1

_STAMP = f"vuleval summaries, format version {FORMAT_VERSION}\n".encode()
_LENGTH = struct.Struct("<I")
_TRAILER = struct.Struct("<Q")
_DAMAGE = (OSError, ValueError, TypeError, LookupError, struct.error, zlib.error)

_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Version(NamedTuple):
    """One version of a file. The path is no part of the key: it only says which versions have much in common."""

    path: str
    blob: str
    language: str

    @property
    def key(self) -> str:
        return f"{self.blob} {self.language}"


class _PackWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = file.write(_STAMP)
        self._directory: dict[str, int] = {}

    def _record(self, text: str) -> int:
        data = zlib.compress(text.encode(), 1)
        offset = self._size
        self._size += self._file.write(_LENGTH.pack(len(data)) + data)
        return offset

    def add_versions(self, versions: Iterable[tuple[Version, FileSummary]]) -> None:
        by_text: dict[str, int] = {}
        # An engine hands back the same objects for a function that it remembers. Holding them keeps their ids unique.
        by_identity: dict[tuple[int, int], tuple[int, object]] = {}

        def shared(first: object, second: object) -> int:
            identity = id(first), id(second)
            if identity not in by_identity:
                text = _to_json((first, second))
                if text not in by_text:
                    by_text[text] = self._record(text)
                by_identity[identity] = by_text[text], (first, second)
            used.add(identity)
            return by_identity[identity][0]

        for version, summary in versions:
            used: set[tuple[int, int]] = set()
            definitions = [(*d[:7], shared(d.calls, d.mentions), d.specifiers) for d in summary.definitions]
            outline = summary.language, definitions, shared(summary.macros, summary.classes), summary.includes
            rest = summary.usings, summary.unparsed, summary.failure
            self._directory[version.key] = self._record(_to_json(outline + rest))
            by_identity = {identity: by_identity[identity] for identity in used}

    def finish(self) -> None:
        self._file.write(_TRAILER.pack(self._record(_to_json(self._directory))))


def _read(file: BinaryIO, offset: int) -> Any:
    file.seek(offset)
    (length,) = _LENGTH.unpack(file.read(_LENGTH.size))
    return json.loads(zlib.decompress(file.read(length)))


def _body(calls: Any, mentions: Any) -> tuple[Any, Any]:
    return (
        tuple([Call(c[0], c[1], c[2], None if c[3] is None else tuple(c[3]), *c[4:]) for c in calls]),
        tuple([(name, tuple(offsets)) for name, offsets in mentions]),
    )


def _declarations(macros: Any, classes: Any) -> tuple[Any, Any]:
    return (
        tuple([Macro(m[0], m[1], None if m[2] is None else tuple(m[2]), tuple(m[3])) for m in macros]),
        tuple([Class(*_tuples(record)) for record in classes]),
    )


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


class SummaryCache:
    """Sees the packs that exist at its first look-up. `group`, such as a repository, keeps that listing short."""

    def __init__(self, root: Path, fingerprint: str, group: str) -> None:
        self._folder = root / f"summaries-{FORMAT_VERSION}" / opaque_id(fingerprint) / opaque_id(group)
        self._places: dict[str, tuple[Path, int]] | None = None
        # For each path, the records of the version read last.
        self._recent: dict[str, tuple[Path, dict[int, tuple[Any, Any]]]] = {}

    def store(self, summaries: Iterable[tuple[Version, FileSummary]]) -> None:
        """Versions of a file should come in a row."""
        with atomic_file(self._folder / f"{uuid.uuid4().hex}.pack") as temporary, temporary.open("wb") as file:
            writer = _PackWriter(file)
            for _, versions in groupby(summaries, lambda pair: pair[0].path):
                writer.add_versions(versions)
            writer.finish()
        self._places = None

    def __contains__(self, version: Version) -> bool:
        return version.key in self._listing()

    def get(self, version: Version) -> FileSummary | None:
        """Functions that are as in the last version read of this path are the same objects."""
        if not (place := self._listing().get(version.key)):
            return None
        try:
            with place[0].open("rb") as file:
                return self._summary(version.path, file, *place)
        except _DAMAGE:
            _discard(place[0])
            return None

    def _summary(self, path: str, file: BinaryIO, pack: Path, offset: int) -> FileSummary:
        last_pack, last = self._recent.get(path, (None, {}))
        known = last if last_pack == pack else {}
        used: dict[int, tuple[Any, Any]] = {}

        def shared(at: int, build: Callable[[Any, Any], tuple[Any, Any]]) -> tuple[Any, Any]:
            found = used[at] = known.get(at) or used.get(at) or build(*_read(file, at))
            return found

        language, outlines, declarations, includes, usings, unparsed, failure = _read(file, offset)
        definitions = [Definition._make((*d[:6], tuple(d[6]), *shared(d[7], _body), tuple(d[8]))) for d in outlines]
        macros, classes = shared(declarations, _declarations)
        self._recent[path] = pack, used
        return FileSummary(
            language, tuple(definitions), macros, tuple(includes), classes, tuple(usings), _tuples(unparsed), failure
        )

    def _listing(self) -> dict[str, tuple[Path, int]]:
        if self._places is None:
            self._places = {}
            for pack in sorted(self._folder.glob("*.pack")):
                try:
                    self._places |= {key: (pack, offset) for key, offset in _directory(pack).items()}
                except _DAMAGE:
                    _discard(pack)
        return self._places


def _directory(pack: Path) -> dict[str, int]:
    with pack.open("rb") as file:
        if file.read(len(_STAMP)) != _STAMP:
            raise ValueError("not a pack")
        file.seek(-_TRAILER.size, 2)
        return dict(_read(file, _TRAILER.unpack(file.read())[0]))


def _discard(pack: Path) -> None:
    with suppress(OSError):
        pack.unlink()
