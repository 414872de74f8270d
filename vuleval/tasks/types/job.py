"""Offers a detector the types of vulnerability, and reads which one its outcome names."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import Any

from vuleval.core.display import visible
from vuleval.core.errors import VulevalError
from vuleval.core.hashing import digest
from vuleval.core.records import Failure, FailureKind, Outcome, Sample
from vuleval.core.type_table import NO_VULNERABILITY, type_table
from vuleval.store.artifacts import Output
from vuleval.store.tables import Row
from vuleval.tasks.base.inputs import Inputs, Selection
from vuleval.tasks.base.job import Plan
from vuleval.tasks.detection.job import DetectionJob
from vuleval.tasks.detection.rows import Given
from vuleval.tasks.types.options import SCOPE


def with_type(outcome: Outcome, choices: Sequence[str]) -> Outcome:
    """The type that it names, or else that of its most severe finding among the choices. A failure stays one."""
    if isinstance(outcome, Failure):
        return outcome
    table, named = type_table(), outcome.predicted_type
    if named is None and outcome.findings:
        found: str | None = table.type_found(outcome.findings, choices) or NO_VULNERABILITY
    elif named is None:
        found = None if outcome.predicted else NO_VULNERABILITY
    elif named.lower() == NO_VULNERABILITY.lower():
        found = NO_VULNERABILITY
    else:
        found = next(iter(table.types_of([named])), None)
    if found is None:
        detail = f"{visible(named[:80])!r} is no known type" if named else "it says vulnerable, and names no type"
        return Failure(outcome.id, FailureKind.UNREADABLE, detail, outcome.reply)
    return replace(outcome, predicted=found != NO_VULNERABILITY, predicted_type=found)


class _Typed(Selection):
    columns = (*Selection.columns, "types")

    def can_judge(self, row: Row) -> bool:
        """A vulnerable sample without a type has no right answer, and is not safe either."""
        return not row["label"] or bool(type_table().types_of(row["types"]))


class TypeJob(DetectionJob):
    @classmethod
    def selection(cls, plan: Plan) -> Selection:
        return _Typed(super().selection(plan).views, plan[SCOPE])

    @property
    def fingerprints(self) -> dict[str, Any]:
        return super().fingerprints | {"types": {"table": digest(asdict(type_table()))}}

    def _untyped(self) -> int:
        return sum(not self.inputs.selection.can_judge(row) for row in self.inputs.selected("test"))

    def sample_notes(self) -> list[str]:
        notes = super().sample_notes() + ([f"scope {self.plan[SCOPE]}"] if self.plan[SCOPE] else [])
        return notes + ([f"{untyped:,} without a known type left out"] if (untyped := self._untyped()) else [])

    def test_part(self) -> list[Row]:
        rows = super().test_part()
        # With every vulnerable function left out, saying "safe" to all would score as perfect.
        if not any(row["label"] for row in rows) and (untyped := self._untyped()):
            raise VulevalError(
                f"--task type needs types, and none of the test part's vulnerable functions ({untyped:,}) has a CWE "
                "that configs/types.toml knows. Use --task function."
            )
        return [row | {"types": type_table().types_of(row["types"] if row["label"] else ())} for row in rows]

    def warn_of(self, test: Sequence[Row]) -> None:
        """Types can be scored without any safe sample."""
        self.warn_if_few(sum(row["label"] for row in test), "vulnerable functions")

    def read(self, inputs: Inputs, rows: Sequence[Row], stack: ExitStack, output: Output | None) -> Given:
        offered = {row["function_id"]: type_table().choices(row["view"]) for row in rows}
        return {key: replace(sample, choices=offered[key]) for key, sample in self.samples(inputs, rows).items()}

    def settled(self, sample: Sample, outcome: Outcome) -> Outcome:
        return with_type(outcome, sample.choices)
