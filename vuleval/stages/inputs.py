"""The tables that a run stands on, and the parts that it draws from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyarrow.parquet import read_schema

from vuleval.corpus.sampling import limited
from vuleval.stages.collect import collected
from vuleval.stages.deps import deps
from vuleval.stages.imported import check_task
from vuleval.stages.plans import Plan
from vuleval.stages.runner import Study
from vuleval.stages.slice import sliced
from vuleval.stages.split import split
from vuleval.stages.transfer import Home
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_batches, read_rows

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

    @property
    def digests(self) -> dict[str, str]:
        found = {"functions": self.functions.digest("functions"), "split": self.split.digest("split")}
        return found | ({"dependencies": self.dependencies.digest("dependencies")} if self.dependencies else {})

    def part(self, name: str, limit: int | None = None) -> list[Row]:
        """The part's rows of a run's `labels` table, by id."""
        ids = {row["function_id"] for row in read_rows(self.split.path("split"), ["function_id"], ("part", [name]))}
        columns = ["function_id", "label", "fix_id", "types", "sole_change", "start_line"]
        found = read_rows(self.functions.path("functions"), columns, ("function_id", ids))
        # Where an import does not say where a function starts, lines count in its code.
        rows: dict[str, Row] = {
            row["function_id"]: row | {"part": name, "start_line": row["start_line"] or 1} for row in found
        }
        return [rows[chosen] for chosen in limited({key: row["label"] for key, row in rows.items()}, limit)]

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
        home = Home(other, gather(other, replace(here, split=plan.train_on.split)))
        return replace(gather(study, here), home=home)
    with study.locked():
        check_task(study, plan.task, plan.context)
        fixes, functions = collected(study), sliced(study)
        parts = split(study, plan.split, plan.protocol)
        dependencies = deps(study) if plan.task != "function" and plan.context != "tree" else None
    return Inputs(fixes, functions, parts, dependencies if plan.task == "dependency" or plan.reads_context else None)
