"""The tables that a run stands on, and the parts that it draws from them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from pyarrow.parquet import read_schema

from vuleval.core.type_table import type_table
from vuleval.datasets.splits.sampling import limited
from vuleval.datasets.stages.collect import collected
from vuleval.datasets.stages.deps import deps
from vuleval.datasets.stages.imported import check_task
from vuleval.datasets.stages.slice import sliced
from vuleval.datasets.stages.split import split
from vuleval.datasets.study import Study
from vuleval.runs.planning import Plan
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_batches, read_column, read_rows
from vuleval.tasks.base.transfer import Home
from vuleval.tasks.detection.executables import TABLES, check_executables
from vuleval.tasks.detection.selection import Selection

_IMPORTS_ONLY = ("pair_id", "view", "scope")


@dataclass(frozen=True)
class Inputs:
    fixes: Artifact
    functions: Artifact
    split: Artifact
    # None unless the run reads them, so that another engine leaves the run a cache hit.
    dependencies: Artifact | None
    # Where the training and validation parts come from, if that is another dataset.
    home: Home | None = None
    selection: Selection = field(default_factory=Selection)
    reads_executables: bool = False

    @property
    def digests(self) -> dict[str, str]:
        found = {"functions": self.functions.digest("functions"), "split": self.split.digest("split")}
        found |= {table: self.functions.digest(table) for table in TABLES if self.reads_executables}
        return found | ({"dependencies": self.dependencies.digest("dependencies")} if self.dependencies else {})

    def _rows(self, ids: Collection[str], columns: Sequence[str]) -> Iterator[Row]:
        path = self.functions.path("functions")
        columns = [*columns, *(column for column in ("view", "scope") if column in read_schema(path).names)]
        return (row for batch in read_batches(path, columns, ("function_id", ids)) for row in batch.to_pylist())

    def _selected(self, name: str) -> Iterator[Row]:
        """One at a time, as a limit may keep a few rows of millions."""
        ids = read_column(self.split.path("split"), "function_id", ("part", [name]))
        return filter(
            self.selection.holds, self._rows(ids, ["function_id", "label", *["types"] * self.selection.typed])
        )

    def untyped(self) -> int:
        """How many vulnerable samples the type task leaves out of the test part."""
        return sum(not self.selection.can_judge(row) for row in self._selected("test")) if self.selection.typed else 0

    def part(self, name: str, limit: int | None = None) -> list[Row]:
        """The part's rows of a run's `labels` table, by id."""
        labels = {row["function_id"]: row["label"] for row in filter(self.selection.can_judge, self._selected(name))}
        chosen = limited(labels, limit)
        found = list(self._rows(chosen, ["function_id", "label", "fix_id", "types", "sole_change", "start_line"]))
        if self.selection.typed:
            found = [row | {"types": type_table().types_of(row["types"] if row["label"] else ())} for row in found]
        # Where an import does not say where a function starts, lines count in its code.
        rows: dict[str, Row] = {
            row["function_id"]: row | {"part": name, "start_line": row["start_line"] or 1} for row in found
        }
        return [rows[key] for key in chosen]

    def described(self, rows: Sequence[Row]) -> list[Row]:
        """The rows, with all else that scores are grouped by. A run keeps this, as the dataset may change."""
        path = self.functions.path("functions")
        columns = ["function_id", "changed_lines", "code", *(set(_IMPORTS_ONLY) & set(read_schema(path).names))]
        facts = {}
        for batch in read_batches(path, columns, ("function_id", [row["function_id"] for row in rows])):
            for row in batch.to_pylist():
                facts[row["function_id"]] = {"line_count": row.pop("code").strip().count("\n") + 1} | row
        fixes = {fix["fix_id"]: fix for fix in read_rows(self.fixes.path("fixes"), ["fix_id", "repo", "date"])}
        absent = dict.fromkeys([*_IMPORTS_ONLY, "repo", "date"])
        return [absent | row | facts[row["function_id"]] | fixes.get(row["fix_id"], {}) for row in rows]


def gather(study: Study, plan: Plan) -> Inputs:
    """Runs whatever is missing or stale upstream."""
    if plan.train_on:
        other, here = plan.train_on.study(study), replace(plan, train_on=None)
        home = Home(other, gather(other, replace(here, split=plan.train_on.split, selection=Selection())))
        return replace(gather(study, here), home=home)
    with study.exclusively():
        check_task(study, plan.task, plan.context)
        fixes, functions = collected(study), sliced(study)
        plan.selection.check(functions, study.dataset.is_imported, study.dataset.name)
        if plan.method.card.executable:
            check_executables(plan, functions)
        parts = split(study, plan.split, plan.protocol)
        dependencies = deps(study) if plan.task in ("dependency", "repo") and plan.context != "tree" else None
    read = dependencies if plan.task == "dependency" or plan.reads_context else None
    return Inputs(fixes, functions, parts, read, None, plan.selection, plan.method.card.executable)
