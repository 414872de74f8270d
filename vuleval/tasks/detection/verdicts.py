"""A detection run's rows as arrays: one entry for each test function and trial."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vuleval.metrics.detection import FAILED, Codes
from vuleval.metrics.resampling import Floats, Indices, Resamples
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_rows
from vuleval.tasks.base.measured import resamples_for

_COLUMNS = ["function_id", "variant", "trial", "predicted", "predicted_type", "score", "lines", "truncated", "unstable"]


def verdicts_of(rows: Sequence[Row]) -> Codes:
    return np.array([FAILED if row["predicted"] is None else row["predicted"] for row in rows], dtype=np.int8)


def scores_in(rows: Sequence[Row]) -> Floats | None:
    """None unless every verdict came with a score."""
    if any(row["score"] is None and row["predicted"] is not None for row in rows):
        return None
    return np.array([-np.inf if row["predicted"] is None else row["score"] for row in rows], dtype=float)


@dataclass
class Judged:
    run: Artifact

    def _labelled(self, part: str) -> list[Row]:
        return read_rows(self.run.path("labels"), where=("part", [part]))

    @cached_property
    def functions(self) -> list[Row]:
        return self._labelled("test")

    @cached_property
    def _every_variant(self) -> list[Row]:
        return read_rows(self.run.path("predictions"), _COLUMNS)

    def variant(self, name: str) -> dict[tuple[str, int], Row]:
        """By function and trial."""
        return {(row["function_id"], row["trial"]): row for row in self._every_variant if row["variant"] == name}

    @cached_property
    def rows(self) -> list[Row]:
        """The predictions for the functions as they were."""
        return list(self.variant("original").values())

    @cached_property
    def function_of(self) -> Indices:
        """Each row's position among `functions`."""
        positions = {row["function_id"]: position for position, row in enumerate(self.functions)}
        return np.array([positions[row["function_id"]] for row in self.rows], dtype=np.intp)

    @cached_property
    def labels(self) -> Codes:
        return np.array([row["label"] for row in self.functions], dtype=np.int8)[self.function_of]

    @cached_property
    def verdicts(self) -> Codes:
        return verdicts_of(self.rows)

    @cached_property
    def scores(self) -> Floats | None:
        return scores_in(self.rows)

    @cached_property
    def resamples(self) -> Resamples:
        return resamples_for([self.functions[position] for position in self.function_of.tolist()])

    def rows_of(self, positions: Sequence[int]) -> Indices:
        """The rows of the functions at these positions."""
        wanted = np.zeros(len(self.functions), dtype=bool)
        wanted[positions] = True
        return np.flatnonzero(wanted[self.function_of])

    def validation(self) -> tuple[Codes, Floats | None]:
        """Labels and scores. They are empty unless the method learns."""
        rows = read_rows(self.run.path("validation"), _COLUMNS)
        labels = {row["function_id"]: row["label"] for row in self._labelled("valid")}
        return np.array([labels[row["function_id"]] for row in rows], dtype=np.int8), scores_in(rows)
