"""A cache of JSON records by key, which kills, other processes and damage cannot corrupt.

Each writer makes a pack of its own and renames it into place. A pack is a stamp, then compressed records, then a
directory. Each record has a checksum; a pack that fails one is removed, and its keys are misses.
"""

import json
import struct
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import pyarrow as pa

from vuleval.store.atomic import atomic_file

FORMAT_VERSION = 1

_STAMP = f"vuleval summaries, format version {FORMAT_VERSION}\n".encode()
# A record's stored length, its full length, and the checksum of its text.
_HEAD = struct.Struct("<III")
# Records are small and many, and zlib takes longer to set up for one than this takes to finish.
_CODEC = pa.Codec("lz4_raw")
_BEST_RATIO = 256
_TRAILER = struct.Struct("<Q")
_DAMAGE = (OSError, ValueError, TypeError, LookupError, struct.error, pa.ArrowException)

Value = TypeVar("Value")

to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
# Gives the value that a text begins with, and where that ends.
from_json = json.JSONDecoder().raw_decode


class PackWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = file.write(_STAMP)
        self.directory: dict[str, int] = {}

    def add(self, text: str) -> int:
        """Returns the record's offset, for the directory or for another record to point to."""
        raw = text.encode()
        data = _CODEC.compress(raw, asbytes=True)
        offset = self._size
        self._size += self._file.write(_HEAD.pack(len(data), len(raw), zlib.crc32(raw)) + data)
        return offset


def read_text(pack: BinaryIO, offset: int) -> str:
    pack.seek(offset)
    stored, length, checksum = _HEAD.unpack(pack.read(_HEAD.size))
    if length > _BEST_RATIO * stored:
        raise ValueError("damaged length")
    raw = _CODEC.decompress(pack.read(stored), length, asbytes=True)
    if zlib.crc32(raw) != checksum:
        raise ValueError("damaged record")
    return raw.decode()


class Packs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listed: set[Path] = set()
        self._places: dict[str, tuple[Path, int]] = {}
        self._stale = True

    @contextmanager
    def writer(self) -> Iterator[PackWriter]:
        with atomic_file(self._folder / f"{uuid.uuid4().hex}.pack") as temporary, temporary.open("wb") as file:
            writer = PackWriter(file)
            yield writer
            file.write(_TRAILER.pack(writer.add(to_json(writer.directory))))
        self.refresh()

    def refresh(self) -> None:
        """The next look-up also sees packs that were written since the last."""
        self._stale = True

    def __contains__(self, key: str) -> bool:
        if self._stale:
            self._list()
        return key in self._places

    def get(self, key: str, build: Callable[[BinaryIO, Any], Value]) -> Value | None:
        """`build` is given the open pack and the key's record."""
        if key not in self:
            return None
        path, offset = self._places[key]
        with _discarded_if_damaged(path), path.open("rb") as pack:
            return build(pack, json.loads(read_text(pack, offset)))
        return None

    def _list(self) -> None:
        self._stale = False
        for path in sorted(set(self._folder.glob("*.pack")) - self._listed):
            self._listed.add(path)
            with _discarded_if_damaged(path):
                self._places |= {key: (path, offset) for key, offset in _directory(path).items()}


def _directory(path: Path) -> dict[str, int]:
    with path.open("rb") as pack:
        if pack.read(len(_STAMP)) != _STAMP:
            raise ValueError("not a pack")
        pack.seek(-_TRAILER.size, 2)
        return dict(json.loads(read_text(pack, _TRAILER.unpack(pack.read())[0])))


@contextmanager
def _discarded_if_damaged(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        with suppress(OSError):
            path.unlink()
