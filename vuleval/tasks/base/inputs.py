"""The tables that a run stands on, and the parts that it draws from them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from pyarrow.parquet import read_schema

from vuleval.datasets.splits.sampling import limited
from vuleval.datasets.study import Study
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_batches, read_column
from vuleval.tasks.base.selection import Selection

_SELECTING = ("view", "scope")


@dataclass(frozen=True)
class Inputs:
    study: Study
    fixes: Artifact
    functions: Artifact
    split: Artifact
    # None unless the run reads them, so that another engine leaves the run a cache hit.
    dependencies: Artifact | None
    selection: Selection
    # Tables beside the functions' own that the run reads.
    more_tables: Sequence[str] = ()

    @property
    def digests(self) -> dict[str, str]:
        found = {table: self.functions.digest(table) for table in ("functions", *self.more_tables)}
        found["split"] = self.split.digest("split")
        return found | ({"dependencies": self.dependencies.digest("dependencies")} if self.dependencies else {})

    def rows(self, ids: Collection[str], columns: Sequence[str]) -> Iterator[Row]:
        """One at a time, as a limit may keep a few rows of millions. Only an import has all of the columns."""
        path = self.functions.path("functions")
        columns = [column for column in read_schema(path).names if column in columns]
        return (row for batch in read_batches(path, columns, ("function_id", ids)) for row in batch.to_pylist())

    def ids(self, *parts: str) -> Collection[str]:
        return read_column(self.split.path("split"), "function_id", ("part", parts))

    def selected(self, part: str) -> Iterator[Row]:
        return filter(self.selection.holds, self.rows(self.ids(part), [*self.selection.columns, *_SELECTING]))

    def part(self, name: str, limit: int | None = None) -> list[Row]:
        """The part's functions by id, with their labels."""
        labels = {row["function_id"]: row["label"] for row in filter(self.selection.can_judge, self.selected(name))}
        chosen = limited(labels, limit)
        columns = ["function_id", "label", "fix_id", "types", "sole_change", "start_line"]
        found = self.rows(chosen, [*columns, *_SELECTING])
        # Where an import does not say where a function starts, lines count in its code.
        rows = {row["function_id"]: row | {"part": name, "start_line": row["start_line"] or 1} for row in found}
        return [rows[key] for key in chosen]
