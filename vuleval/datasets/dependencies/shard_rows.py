"""A shard's dependencies on disk. One function is the dependency of many, so a shard holds its code once."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pyarrow as pa

from vuleval.datasets.dependencies.finding import Dependency
from vuleval.store import schemas
from vuleval.store.artifacts import Artifact, Output
from vuleval.store.tables import TableWriter, read_batches

_ROWS_PER_BATCH = 1024
_CODE = schemas.DEPENDENCIES.get_field_index("code")
# In place of the code, its row in `codes`.
_LINKS = schemas.DEPENDENCIES.set(_CODE, pa.field("code", pa.int64()))
_CODES = pa.schema([("code", pa.string())], metadata=schemas.DEPENDENCIES.metadata)


class ShardWriter:
    def __init__(self, links: TableWriter, codes: TableWriter) -> None:
        self._links, self._codes = links, codes
        self._numbers: dict[str, int] = {}
        self._pending: list[Dependency] = []
        self.related = 0

    def add(self, rows: Iterable[Dependency]) -> None:
        self._pending += rows
        if len(self._pending) >= _ROWS_PER_BATCH:
            self.flush()

    def flush(self) -> None:
        if not self._pending:
            return
        columns = dict(zip(Dependency._fields, zip(*self._pending, strict=True), strict=True))
        fresh = [code for code in dict.fromkeys(columns["code"]) if code not in self._numbers]
        self._numbers.update({code: number for number, code in enumerate(fresh, len(self._numbers))})
        columns["code"] = tuple(map(self._numbers.__getitem__, columns["code"]))
        self._codes.add_batch(pa.RecordBatch.from_pydict({"code": fresh}, _CODES))
        self._links.add_batch(pa.RecordBatch.from_pydict(columns, _LINKS))
        self.related += sum(columns["related"])
        self._pending = []


@contextmanager
def shard_writer(output: Output) -> Iterator[ShardWriter]:
    with output.writer("links", _LINKS) as links, output.writer("codes", _CODES) as codes:
        writer = ShardWriter(links, codes)
        yield writer
        writer.flush()


def join_dependencies(output: Output, parts: Iterable[Artifact]) -> None:
    with output.writer("dependencies", schemas.DEPENDENCIES) as writer:
        for part in filter(lambda part: part.rows("links"), parts):
            codes = pa.concat_arrays([batch["code"] for batch in read_batches(part.path("codes"))])
            for batch in read_batches(part.path("links")):
                writer.add_batch(batch.set_column(_CODE, "code", codes.take(batch["code"])))
            # Now, while the workers are busy, and not after the last of them.
            writer.flush()
