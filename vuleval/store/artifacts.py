"""A finished folder of tables, with a manifest that holds its key and shows whether it is still whole."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from vuleval.core.hashing import file_digest
from vuleval.store.atomic import atomic_folder
from vuleval.store.keys import Key
from vuleval.store.manifests import DamagedError, read_manifest, write_manifest
from vuleval.store.tables import TableWriter, read_batches, table_writer

MANIFEST = "manifest.json"


def mark_of(path: Path) -> dict[str, Any]:
    stat = path.stat()
    return {"size": stat.st_size, "mtime_ns": stat.st_mtime_ns, "sha256": file_digest(path)}


def matches(path: Path, mark: Mapping[str, Any]) -> bool:
    """Whether the file is as it was marked. Only a file that was touched or copied is read to find out."""
    try:
        stat = path.stat()
    except FileNotFoundError:
        return False
    return stat.st_size == mark["size"] and (
        stat.st_mtime_ns == mark["mtime_ns"] or file_digest(path) == mark["sha256"]
    )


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
    with atomic_folder(folder) as temporary:
        output = Output(temporary)
        summary = build(output)
        write_manifest(temporary / MANIFEST, {"key": key.as_json(), "summary": summary, "tables": output.tables})
    return Artifact(folder, read_manifest(folder / MANIFEST))


def open_artifact(folder: Path) -> Artifact | None:
    """None if the folder is absent, unfinished or damaged."""
    try:
        artifact = Artifact(folder, read_manifest(folder / MANIFEST))
        whole = all(matches(artifact.path(table), mark) for table, mark in artifact.manifest["tables"].items())
    except (DamagedError, KeyError):
        return None
    return artifact if whole and "summary" in artifact.manifest and "key" in artifact.manifest else None
