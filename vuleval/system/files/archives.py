"""Files as streams, wherever they are: plain, compressed, in a folder, or in a zip or tar archive."""

import bz2
import gzip
import io
import lzma
import os
import posixpath
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

from vuleval.core.errors import VulevalError

GIB = 1 << 30
MOST_UNPACKED_BYTES = 64 * GIB
MOST_ENTRIES = 1_000_000

_CHUNK_BYTES = 1 << 20
_COMPRESSED_SUFFIX = re.compile(r"(?i)\.(?:gz|bz2|xz|zstd?)$")
_ZSTD = b"\x28\xb5\x2f\xfd"
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


def _damaged(place: str, error: Exception) -> VulevalError:
    return VulevalError(f"{place} is damaged or cut short ({error}). Download or copy it again.")


@dataclass
class _Allowance:
    """What one file on disk may unpack to. Reading a member twice counts once."""

    path: Path
    most_bytes: int
    sizes: dict[str, int] = field(default_factory=dict)
    total: int = 0

    def count(self, place: str, size: int) -> None:
        known = self.sizes.get(place, 0)
        self.sizes[place] = max(known, size)
        self.total += max(0, size - known)
        if self.total > self.most_bytes:
            raise VulevalError(
                f"{self.path} unpacks to more than {self.most_bytes / GIB:.3g} GiB. "
                "If you trust it, raise --max-unpacked."
            )
        if len(self.sizes) > MOST_ENTRIES:
            raise VulevalError(f"{self.path} has more than {MOST_ENTRIES:,} entries. Unpack the files that you need.")


class _Unpacking(io.RawIOBase):
    def __init__(self, stream: Any, place: str, allowance: _Allowance) -> None:
        self._stream, self._place, self._allowance, self._size = stream, place, allowance, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._stream.read(len(buffer))
        except _DAMAGE as error:
            raise _damaged(self._place, error) from None
        self._size += len(data)
        self._allowance.count(self._place, self._size)
        buffer[: len(data)] = data
        return len(data)


def _unzstd(stream: IO[bytes]) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(stream, "zstd")


def _decompressor(head: bytes) -> Callable[[Any], Any] | None:
    if re.match(rb"BZh[1-9](?:1AY&SY|\x17rE8P)", head):
        return bz2.open
    openers: dict[bytes, Callable[[Any], Any]] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ\0": lzma.open, _ZSTD: _unzstd}
    return next((opener for magic, opener in openers.items() if head.startswith(magic)), None)


@dataclass(frozen=True)
class Member:
    """One file. `name` is its path in the folder or archive, less a suffix such as `.gz`; `place` is for messages."""

    name: str
    place: str
    # The path that the user gave, and whether it is this very file.
    given: Path
    named: bool
    _raw: Callable[[], Any]
    _allowance: _Allowance
    _path: Path | None = None

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """Its bytes, decompressed if they begin like gzip, bzip2, xz or zstd."""
        with ExitStack() as stack:
            try:
                stream = stack.enter_context(self._raw())
            except (RuntimeError, KeyError, zipfile.BadZipFile) as error:
                # A password, or a method that zipfile lacks, such as Deflate64.
                raise VulevalError(f"cannot read {self.place} ({error}). Unpack the archive first.") from None
            if not self._path:
                stream = io.BufferedReader(_Unpacking(stream, self.place, self._allowance), _CHUNK_BYTES)
            if opener := _decompressor(stream.peek(16)):
                inner = stack.enter_context(opener(stream))
                stream = io.BufferedReader(_Unpacking(inner, self.place, self._allowance), _CHUNK_BYTES)
            yield stream

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """A plain file with its bytes, for a reader that must seek."""
        if self._path and not _decompressor(_head(self._path)):
            yield self._path
            return
        with tempfile.TemporaryDirectory(prefix="vuleval-") as folder:
            path = Path(folder, "unpacked")
            with self.open() as stream, path.open("wb") as file:
                shutil.copyfileobj(stream, file, _CHUNK_BYTES)
            yield path


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


def _inside(archive: Path, name: str) -> str:
    """The entry's plain relative path. Windows' spelling is read too, as its programs would obey it."""
    plain = posixpath.normpath(name.replace("\\", "/"))
    if re.match(r"/|[A-Za-z]:|\.\.(?:/|$)", plain):
        raise VulevalError(f"{archive} is refused: its entry {name!r} reaches outside its folder. Get a sound copy.")
    return plain


def _is_hidden(name: str) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in name.split("/"))


Entry = tuple[str, int, Callable[[], Any] | None]


def _zip_entries(path: Path, stack: ExitStack) -> Iterator[Entry]:
    archive = stack.enter_context(zipfile.ZipFile(path))
    if {"[Content_Types].xml", "META-INF/manifest.xml"} & set(archive.namelist()):
        raise VulevalError(f"{path} is a spreadsheet (.xlsx, .ods). Save it as CSV.")
    for entry in sorted(archive.infolist(), key=lambda entry: entry.filename):
        is_link = entry.external_attr >> 28 == 0xA
        if is_link:
            with archive.open(entry) as link:
                _inside(path, posixpath.join(posixpath.dirname(entry.filename), os.fsdecode(link.read(4096))))
        yield entry.filename, entry.file_size, None if is_link or entry.is_dir() else partial(archive.open, entry)


def _tar_entries(path: Path, stack: ExitStack) -> Iterator[Entry]:
    """In the archive's own order, as going back in a compressed one means starting again."""
    if _head(path).startswith(_ZSTD):
        raise VulevalError(f"{path} is a tar archive compressed with zstd. Unpack it first.")
    archive = stack.enter_context(tarfile.open(path))  # noqa: SIM115
    for entry in archive:
        if entry.issym() or entry.islnk():
            _inside(path, posixpath.join(posixpath.dirname(entry.name) if entry.issym() else "", entry.linkname))
        yield entry.name, entry.size, partial(archive.extractfile, entry) if entry.isfile() or entry.islnk() else None


def _members_of_file(path: Path, name: str, given: Path, most_bytes: int, stack: ExitStack) -> Iterator[Member]:
    allowance = _Allowance(path, most_bytes)
    opener = partial(path.open, "rb")
    whole = Member(_COMPRESSED_SUFFIX.sub("", name), str(path), given, path == given, opener, allowance, path)
    with whole.open() as stream:
        head = stream.read(512)
    is_zip = _head(path).startswith((b"PK\x03\x04", b"PK\x05\x06"))
    if not is_zip and head[257:262] != b"ustar":
        yield whole
        return
    allowance = _Allowance(path, most_bytes)
    try:
        for entry, size, raw in (_zip_entries if is_zip else _tar_entries)(path, stack):
            inner = _inside(path, entry)
            allowance.count(f"{path}/{inner}", size)
            if raw and not _is_hidden(inner):
                full = _COMPRESSED_SUFFIX.sub("", inner if path == given else f"{name}/{inner}")
                yield Member(full, f"{path}/{inner}", given, False, raw, allowance)
    except _DAMAGE as error:
        raise _damaged(str(path), error) from None


def files_under(path: Path, ignored: Collection[Path] = ()) -> dict[str, Path]:
    """The file itself, or a folder's files by their paths in it. Hidden ones and `ignored` folders are passed over."""
    if not path.is_dir():
        if not path.is_file():
            problem = "is not a plain file" if path.exists() else "does not exist"
            raise VulevalError(f"{path} {problem}. Name a file, a folder or an archive.")
        return {path.name: path}
    found: dict[str, Path] = {}
    for folder, folders, names in os.walk(path):
        folders[:] = [name for name in folders if not _is_hidden(name) and Path(folder, name).resolve() not in ignored]
        files = (Path(folder, name) for name in names if not _is_hidden(name))
        found |= {file.relative_to(path).as_posix(): file for file in files if file.is_file()}
    return dict(sorted(found.items()))


@contextmanager
def open_members(
    paths: Sequence[Path], most_bytes: int = MOST_UNPACKED_BYTES, ignored: Collection[Path] = ()
) -> Iterator[list[Member]]:
    """Every file that the paths hold. Each archive is checked whole before any of it is read."""
    with ExitStack() as stack:
        yield [
            member
            for given in paths
            for name, path in files_under(given, ignored).items()
            for member in _members_of_file(path, name, given, most_bytes, stack)
        ]
