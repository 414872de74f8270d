"""Which of a dataset's functions a run is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from vuleval.core.errors import UsageError, unknown_name
from vuleval.core.records import FUNCTION
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_rows


@dataclass(frozen=True)
class Selection:
    """No views mean all of them, and no scope means both."""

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
