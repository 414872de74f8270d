"""Reads and writes parquet tables, a batch at a time where they may be large."""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from vuleval.store.atomic import DamagedError, atomic_file, check_version
from vuleval.store.schemas import ADDED_COLUMNS, VERSION_KEY

Row = dict[str, Any]
# Keeps the rows whose value in a column is among the given ones.
Where = tuple[str, Collection[Any]] | None

_GROUP_BYTES = 32 << 20
_BATCH_ROWS = 2048
_DAMAGE = (OSError, ValueError, pa.ArrowException)


class _ColumnDigest:
    """Hashes values, not parquet bytes, which vary with the writer's version. Batch boundaries leave no trace."""

    def __init__(self) -> None:
        self._nulls, self._sizes, self._values = hashlib.sha256(), hashlib.sha256(), hashlib.sha256()
        self._items: _ColumnDigest | None = None

    def update(self, column: pa.Array) -> None:
        self._nulls.update(_numbers(column.is_null().cast(pa.int8())))
        column = column.drop_null()
        if pa.types.is_list(column.type):
            self._sizes.update(_numbers(pc.list_value_length(column)))
            self._items = self._items or _ColumnDigest()
            self._items.update(column.flatten())
        elif pa.types.is_string(column.type) or pa.types.is_binary(column.type):
            self._sizes.update(_numbers(pc.binary_length(column)))
            if len(column):
                _, offsets, data = column.buffers()
                ends = memoryview(offsets).cast("i")
                self._values.update(memoryview(data or b"")[ends[column.offset] : ends[column.offset + len(column)]])
        else:
            self._values.update(_numbers(column.cast(pa.int8()) if pa.types.is_boolean(column.type) else column))

    def digest(self) -> bytes:
        items = self._items.digest() if self._items else b""
        return self._nulls.digest() + self._sizes.digest() + self._values.digest() + items


def _numbers(column: pa.Array) -> memoryview:
    width = column.type.bit_width // 8
    return memoryview(column.buffers()[1] or b"")[column.offset * width : (column.offset + len(column)) * width]


class TableDigest:
    """Of the column names and the rows in order."""

    def __init__(self, names: Sequence[str]) -> None:
        self._columns = {name: _ColumnDigest() for name in names}
        self._unused = ADDED_COLUMNS.intersection(names)

    def update(self, batch: pa.RecordBatch) -> None:
        for name, digest in self._columns.items():
            digest.update(batch[name])
        self._unused = {name for name in self._unused if batch[name].null_count == batch.num_rows}

    def hexdigest(self) -> str:
        used = {name: column.digest() for name, column in self._columns.items() if name not in self._unused}
        return hashlib.sha256(",".join(used).encode() + b"".join(used.values())).hexdigest()


class TableWriter:
    """Takes rows in their final order, and holds little in memory."""

    def __init__(self, writer: pq.ParquetWriter, schema: pa.Schema) -> None:
        self._writer, self._schema = writer, schema
        self._pending: list[pa.RecordBatch] = []
        self._pending_bytes = 0
        self._digest = TableDigest(schema.names)
        self.rows = 0

    def add_rows(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """A column that a row lacks is null."""
        self.add_batch(pa.RecordBatch.from_pylist(list(rows), self._schema))

    def add_batch(self, batch: pa.RecordBatch) -> None:
        if not batch.num_rows:
            return
        batch = batch.cast(self._schema)
        self._digest.update(batch)
        self.rows += batch.num_rows
        self._pending.append(batch)
        self._pending_bytes += batch.nbytes
        if self._pending_bytes >= _GROUP_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._pending:
            self._writer.write_table(pa.Table.from_batches(self._pending, self._schema))
        self._pending, self._pending_bytes = [], 0

    @property
    def digest(self) -> str:
        return self._digest.hexdigest()


@contextmanager
def table_writer(path: Path, schema: pa.Schema) -> Iterator[TableWriter]:
    """The file appears only if the block ends well."""
    with (
        atomic_file(path) as temporary,
        # One function's code fills many rows. With room for all of it in the dictionary, it is stored once a group.
        pq.ParquetWriter(
            temporary, schema, compression="zstd", write_page_checksum=True, dictionary_pagesize_limit=_GROUP_BYTES
        ) as file,
    ):
        writer = TableWriter(file, schema)
        yield writer
        writer.flush()


def _check_stamp(path: Path, file: pq.ParquetFile) -> None:
    check_version(path, int((file.schema_arrow.metadata or {}).get(VERSION_KEY, 0)))


def check_stamp(path: Path) -> None:
    """Refuses a table from a newer version, before it is replaced. An absent or damaged one passes."""
    with suppress(*_DAMAGE), pq.ParquetFile(path) as file:
        _check_stamp(path, file)


def read_batches(path: Path, columns: Sequence[str] | None = None, where: Where = None) -> Iterator[pa.RecordBatch]:
    if where and not len(where[1]):
        return
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            _check_stamp(path, file)
            kept, start = None, 0
            if where and file.metadata.num_rows:
                wanted = where[1] if isinstance(where[1], pa.Array) else pa.array(list(where[1]))
                # For the whole file at once: hashing the wanted values again for each group would take quadratic time.
                kept = pc.is_in(file.read([where[0]])[0], value_set=wanted)
            for group in range(file.num_row_groups):
                size = file.metadata.row_group(group).num_rows
                keep, start = None if kept is None else kept.slice(start, size), start + size
                if keep is not None and not pc.any(keep).as_py():
                    continue
                table = file.read_row_group(group, columns)
                yield from (table if keep is None else table.filter(keep)).to_batches(_BATCH_ROWS)
    except MemoryError:
        raise
    except _DAMAGE as error:
        # A failing disk changes bytes and no date. With a new date the file is checked in full, and built again.
        with suppress(OSError):
            os.utime(path)
        raise DamagedError(f"{path} is missing or damaged ({error}). Run the command again.") from None


def read_rows(path: Path, columns: Sequence[str] | None = None, where: Where = None) -> list[Row]:
    return [row for batch in read_batches(path, columns, where) for row in batch.to_pylist()]


def read_table(path: Path, columns: Sequence[str], where: Where = None) -> pa.Table:
    """It takes a fifth of the memory of Python's rows."""
    batches = list(read_batches(path, columns, where))
    return pa.Table.from_batches(batches) if batches else pq.read_schema(path).empty_table().select(columns)


def read_frame(path: Path, columns: Sequence[str]) -> Any:
    """The columns as a pandas DataFrame."""
    return read_table(path, columns).to_pandas()


def replace_rows(path: Path, schema: pa.Schema, rows: Sequence[Row]) -> bool:
    """Writes the table unless it already holds these rows, and says whether it did."""
    with suppress(DamagedError):
        if read_rows(path) == list(rows):
            return False
    with table_writer(path, schema) as writer:
        writer.add_rows(rows)
    return True
