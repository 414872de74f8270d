"""Which of a dataset's samples a run is about: by `--view`, by `--scope`, and by what its task can judge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vuleval.core.errors import UsageError, unknown_name
from vuleval.core.records import FUNCTION
from vuleval.core.type_table import type_table
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_rows

TYPE_TASK = "type"


@dataclass(frozen=True)
class Selection:
    """No views mean all of them, and no scope means both."""

    views: tuple[str, ...] = ()
    scope: str | None = FUNCTION
    typed: bool = False

    @classmethod
    def of(cls, task: str, views: Sequence[str], scope: str | None) -> "Selection":
        if scope not in (None, FUNCTION) and task != TYPE_TASK:
            raise UsageError(f"--scope {scope} belongs to --task type. Leave it out, or change the task.")
        if views and task == "dependency":
            raise UsageError("--view belongs to detectors. Leave it out, or change the task.")
        names = sorted({name.strip().lower() for text in views for name in text.split(",")})
        return cls(tuple(names), scope if task == TYPE_TASK else FUNCTION, task == TYPE_TASK)

    @property
    def settings(self) -> dict[str, Any]:
        """The options that narrow the run, as the command line spells them."""
        given = {"view": ",".join(self.views), "scope": self.typed and self.scope}
        return {name: value for name, value in given.items() if value}

    def check(self, functions: Artifact, imported: bool, dataset: str) -> None:
        if not self.settings:
            return
        rows = read_rows(functions.path("functions"), ["view", "scope"]) if imported else []
        known = {row["view"].lower() for row in rows if row["view"]}
        if self.views and not known:
            raise UsageError(f"the dataset '{dataset}' has no views. Leave --view out.")
        for name in sorted(set(self.views) - known):
            raise unknown_name("view", name, known)
        if self.scope not in (None, FUNCTION) and not any(map(self.holds, rows)):
            raise UsageError(f"no sample of {', '.join(self.views) or dataset} is a whole program. Leave --scope out.")

    def holds(self, row: Row) -> bool:
        in_view = not self.views or (row.get("view") or "").lower() in self.views
        return in_view and self.scope in (None, row.get("scope") or FUNCTION)

    def can_judge(self, row: Row) -> bool:
        """A vulnerable sample without a type has no right answer, and is not safe either."""
        return not (self.typed and row["label"]) or bool(type_table().types_of(row["types"]))
