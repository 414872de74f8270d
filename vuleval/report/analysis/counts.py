"""Counts a dataset's functions and dependencies by fix and by part. It reads no code, and keeps the ids in Arrow."""

from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_batches

_ID = pa.field("function_id", pa.string())


def _read(artifact: Artifact, table: str, fields: Sequence[pa.Field]) -> pa.Table:
    return pa.Table.from_batches(
        read_batches(artifact.path(table), [field.name for field in fields]), pa.schema(fields)
    )


def _runs_of(dependencies: Artifact) -> Iterable[pa.Table]:
    """For each batch, a row for each function in it. A function's dependencies stand together, so there are few."""
    for batch in read_batches(dependencies.path("dependencies"), ["function_id", "related"]):
        sums = [("function_id", "count"), ("related", "sum", pc.ScalarAggregateOptions(min_count=0))]
        yield pa.table(batch).group_by("function_id", use_threads=False).aggregate(sums)


class Counts:
    def __init__(self, shown: Mapping[str, Artifact]) -> None:
        self._functions = shown["slice"]
        self.has_dependencies = "deps" in shown
        own = list(_runs_of(shown["deps"])) if self.has_dependencies else []
        self._dependencies = pa.concat_tables(own) if own else None

    def _dependencies_by(self, table: pa.Table, column: str) -> dict[str | None, Row]:
        if (own := self._dependencies) is None:
            return {}
        places = pc.index_in(own["function_id"], value_set=table["function_id"].combine_chunks())
        placed = own.append_column(column, table[column].take(places)).filter(places.is_valid())
        rows = placed.group_by(column).aggregate([("function_id_count", "sum"), ("related_sum", "sum")]).to_pylist()
        return {
            row[column]: {"Dependencies": row["function_id_count_sum"], "Related": row["related_sum_sum"]}
            for row in rows
        }

    def by_fix(self) -> dict[str | None, Row]:
        """`Functions`, `Vulnerable`, `Dependencies` and `Related`. None is the fix of functions that name none."""
        fields = [_ID, pa.field("fix_id", pa.string()), pa.field("label", pa.int64())]
        table = _read(self._functions, "functions", fields)
        linked, none = self._dependencies_by(table, "fix_id"), {"Dependencies": 0, "Related": 0}
        return {
            row["fix_id"]: {"Functions": row["label_count"], "Vulnerable": row["label_sum"]}
            | linked.get(row["fix_id"], none)
            for row in table.group_by("fix_id").aggregate([("label", "count"), ("label", "sum")]).to_pylist()
        }

    def by_part(self, split: Artifact) -> dict[str, dict[str, int]]:
        """`Dependencies` and `Related`, each by part. Nothing if dependencies are not built."""
        if not self.has_dependencies:
            return {}
        found = self._dependencies_by(_read(split, "split", [_ID, pa.field("part", pa.string())]), "part")
        return {name: {str(part): row[name] for part, row in found.items()} for name in ("Dependencies", "Related")}
