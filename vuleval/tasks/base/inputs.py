"""The tables that a run stands on, and the parts that it draws from them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from pyarrow.parquet import read_schema

from vuleval.core.choices import DOUBTFUL
from vuleval.core.errors import UsageError, VulevalError, unknown_name
from vuleval.core.records import FUNCTION
from vuleval.datasets.splits.sampling import limited
from vuleval.datasets.study import Study
from vuleval.store.artifacts import Artifact, Key, open_artifact
from vuleval.store.tables import Row, read_batches, read_rows, read_table

_SELECTING = ("view", "scope")


def model_folder(study: Study, functions: Artifact, key: Key) -> Path:
    """Where the model with this key is, or will be. Its key names the functions that it learns from.

    New CWEs or fixes change the table of functions and not their code. So a model from an earlier table serves too.
    """
    cache, now = study.dataset.cache_dir, functions.manifest["key"]
    stored = filter(None, map(open_artifact, sorted((cache / "slice").glob("[!.]*"))))
    alike = (each for each in stored if each.manifest["key"] | {"inputs": now["inputs"]} == now)
    keys = (replace(key, inputs={**key.inputs, "functions": each.digest("functions")}) for each in alike)
    folders = [cache / "models" / each.digest[:24] for each in (key, *keys)]
    return next((folder for folder in folders if folder.exists()), folders[0])


@dataclass(frozen=True)
class Selection:
    """Which of a dataset's functions a run is about. No views mean all of them, and no scope means both."""

    views: Sequence[str] = ()
    scope: str | None = FUNCTION
    # What `can_judge` reads.
    columns: ClassVar[Sequence[str]] = ("function_id", "label")

    def check(self, functions: Artifact, imported: bool, dataset: str) -> None:
        programs_only = self.scope not in (None, FUNCTION)
        if not self.views and not programs_only:
            return
        rows = read_rows(functions.path("functions"), ["view", "scope"]) if imported else []
        known = {row["view"].lower() for row in rows if row["view"]}
        if self.views and not known:
            raise UsageError(f"the dataset '{dataset}' has no views. Leave --view out.")
        for name in sorted(set(self.views) - known):
            raise unknown_name("view", name, known)
        if programs_only and not any(map(self.holds, rows)):
            raise UsageError(f"no sample of {', '.join(self.views) or dataset} is a whole program. Leave --scope out.")

    def holds(self, row: Row) -> bool:
        in_view = not self.views or (row.get("view") or "").lower() in self.views
        return in_view and self.scope in (None, row.get("scope") or FUNCTION)

    def can_judge(self, row: Row) -> bool:
        """Whether the function has a right answer."""
        return True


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
    # The label tiers, if the dataset has any, and whether the doubtful functions are left out.
    tiers: Artifact | None = None
    trusted_only: bool = False
    # The test part keeps only the fixes of later days than this, in UTC.
    after: str | None = None

    @property
    def digests(self) -> dict[str, str]:
        found = {table: self.functions.digest(table) for table in ("functions", *self.more_tables)}
        found["split"] = self.split.digest("split")
        found |= {"labels": self.tiers.digest("labels")} if self.tiers and self.trusted_only else {}
        return found | ({"dependencies": self.dependencies.digest("dependencies")} if self.dependencies else {})

    def rows(self, ids: Collection[str], columns: Sequence[str]) -> Iterator[Row]:
        """One at a time, as a limit may keep a few rows of millions. Only an import has all of the columns."""
        path = self.functions.path("functions")
        columns = [column for column in read_schema(path).names if column in columns]
        return (row for batch in read_batches(path, columns, ("function_id", ids)) for row in batch.to_pylist())

    def ids(self, *parts: str) -> Collection[str]:
        return read_table(self.split.path("split"), ["function_id"], ("part", parts))[0].combine_chunks()

    def texts(self, ids: Collection[str]) -> dict[str, str]:
        return {row["function_id"]: row["text_hash"] for row in self.rows(ids, ["function_id", "text_hash"])}

    @cached_property
    def _days(self) -> dict[str, str]:
        fixes = read_rows(self.fixes.path("fixes"), ["fix_id", "date"])
        return {fix["fix_id"]: fix["date"].date().isoformat() for fix in fixes if fix["date"]}

    def is_late_enough(self, fix_id: str | None) -> bool:
        """A function without a date is not."""
        return not self.after or self._days.get(fix_id or "", "") > self.after

    def check_after(self) -> None:
        if not self.after:
            return
        tested = {row["fix_id"] for row in self.rows(self.ids("test"), ["fix_id"])}
        if not (last := max((self._days.get(fix_id, "") for fix_id in tested), default="")):
            raise VulevalError("--after needs dates, and no function of the test part has one. Leave it out.")
        if last <= self.after:
            raise VulevalError(
                f"the test part has no fix after {self.after}; its last is of {last}. "
                "Give --after an earlier day, or collect later fixes."
            )

    def selected(self, part: str) -> Iterator[Row]:
        columns = [*self.selection.columns, *_SELECTING, *["fix_id"] * bool(self.after)]
        rows: Iterator[Row] = filter(self.selection.holds, self.rows(self.ids(part), columns))
        if self.after and part == "test":
            rows = (row for row in rows if self.is_late_enough(row["fix_id"]))
        if not (self.tiers and self.trusted_only):
            return rows
        doubtful = {row["function_id"] for row in read_rows(self.tiers.path("labels"), where=("tier", [DOUBTFUL]))}
        return (row for row in rows if row["function_id"] not in doubtful)

    def model_folder(self, key: Key) -> Path:
        return model_folder(self.study, self.functions, key)

    def part(self, name: str, limit: int | None = None) -> list[Row]:
        """The part's functions by id, with their labels."""
        labels = {row["function_id"]: row["label"] for row in filter(self.selection.can_judge, self.selected(name))}
        chosen = limited(labels, limit)
        columns = ["function_id", "label", "fix_id", "types", "sole_change", "start_line"]
        found = self.rows(chosen, [*columns, *_SELECTING])
        # Where an import does not say where a function starts, lines count in its code.
        rows = {row["function_id"]: row | {"part": name, "start_line": row["start_line"] or 1} for row in found}
        return [rows[key] for key in chosen]
