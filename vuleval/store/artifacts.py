"""A finished folder of tables, with a manifest that holds its cache key and shows whether it is still whole."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from vuleval.core.hashing import digest, file_digest
from vuleval.store.atomic import DamagedError, atomic_folder, read_manifest, write_manifest
from vuleval.store.tables import TableWriter, check_stamp, read_batches, table_writer

KEY_FORMAT = 1
MANIFEST = "manifest.json"
_ALWAYS_READ_BYTES = 1 << 20


@dataclass(frozen=True)
class Key:
    """The SHA-256 of everything that shapes a result, and of nothing else.

    `inputs` are content digests. Paths, clock time and the number of workers never belong in a key.
    """

    stage: str
    version: int
    inputs: Mapping[str, str] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)
    fingerprints: Mapping[str, Any] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return {"key_format": KEY_FORMAT, **asdict(self)}

    @property
    def digest(self) -> str:
        return digest(self.as_json())


def mark_of(path: Path) -> dict[str, Any]:
    stat = path.stat()
    return {"size": stat.st_size, "mtime_ns": stat.st_mtime_ns, "sha256": file_digest(path)}


@lru_cache(maxsize=1024)
def _remembered_digest(path: Path, *state: int) -> str:
    return file_digest(path)


def matches(path: Path, mark: Mapping[str, Any]) -> bool:
    """Whether the file is as it was marked. A large one is read to find out only if it was touched or copied."""
    try:
        stat = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    if stat.st_size != mark["size"]:
        return False
    if stat.st_size <= _ALWAYS_READ_BYTES:
        return file_digest(path) == mark["sha256"]
    state = stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns
    return stat.st_mtime_ns == mark["mtime_ns"] or _remembered_digest(path, *state) == mark["sha256"]


@dataclass(frozen=True)
class Artifact:
    folder: Path
    manifest: Mapping[str, Any]

    @property
    def summary(self) -> Mapping[str, Any]:
        return self.manifest["summary"]

    def has(self, table: str) -> bool:
        return table in self.manifest["tables"]

    def path(self, table: str) -> Path:
        return self.folder / f"{table}.parquet"

    def digest(self, table: str) -> str:
        return self.manifest["tables"][table]["digest"]

    def rows(self, table: str) -> int:
        return self.manifest["tables"][table]["rows"]


class Output:
    """Where a stage writes its tables."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.tables: dict[str, dict[str, Any]] = {}

    @contextmanager
    def writer(self, table: str, schema: pa.Schema) -> Iterator[TableWriter]:
        path = self.folder / f"{table}.parquet"
        with table_writer(path, schema) as writer:
            yield writer
        self.tables[table] = {"digest": writer.digest, "rows": writer.rows, **mark_of(path)}

    def write(self, table: str, schema: pa.Schema, rows: Iterable[Mapping[str, Any]]) -> None:
        with self.writer(table, schema) as writer:
            writer.add_rows(rows)

    def join(self, table: str, schema: pa.Schema, parts: Iterable[Artifact]) -> None:
        """One table from the tables of that name in several artifacts, in their order."""
        with self.writer(table, schema) as writer:
            for part in parts:
                for batch in read_batches(part.path(table)):
                    writer.add_batch(batch)


# Writes the tables, and returns a summary of them as JSON.
Build = Callable[[Output], Mapping[str, Any]]


def create_artifact(folder: Path, key: Key, build: Build) -> Artifact:
    return write_artifact(folder, key.as_json(), build)


def write_artifact(folder: Path, key: Mapping[str, Any], build: Build) -> Artifact:
    with atomic_folder(folder) as temporary:
        output = Output(temporary)
        summary = build(output)
        if not all((temporary / f"{table}.parquet").exists() for table in output.tables):
            raise DamagedError(f"{folder} was removed while it was being written. Run the command again.")
        write_manifest(temporary / MANIFEST, {"key": key, "summary": summary, "tables": output.tables})
        manifest = read_manifest(temporary / MANIFEST)
    return Artifact(folder, manifest)


def open_artifact(folder: Path) -> Artifact | None:
    """None if the folder is absent, unfinished or damaged."""
    try:
        artifact = Artifact(folder, read_manifest(folder / MANIFEST))
        changed = [name for name, mark in artifact.manifest["tables"].items() if not matches(artifact.path(name), mark)]
    except (DamagedError, KeyError, FileNotFoundError):
        return None
    for table in changed:
        check_stamp(artifact.path(table))
    return artifact if not changed and "summary" in artifact.manifest and "key" in artifact.manifest else None
