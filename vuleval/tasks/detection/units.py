"""A unit of work is one function, in one variant, on one trial. A method sees only its opaque id."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from vuleval.core.hashing import opaque_id
from vuleval.core.records import Failure, Sample
from vuleval.store.tables import Row
from vuleval.tasks.base.job import Job
from vuleval.tasks.base.options import TRIALS
from vuleval.tasks.detection.options import PAIRS, PERTURB

ORIGINAL = "original"
FIXED = "fixed"
PERTURBED = "perturbed"

# What a detector is shown, by function. One that cannot be shown as the task demands has a failure instead.
Given = Mapping[str, Sample | Failure]


class Unit(NamedTuple):
    function_id: str
    variant: str = ORIGINAL
    trial: int = 0

    @property
    def id(self) -> str:
        """The function's own id for its first plain trial, and otherwise a hash of the same form."""
        return self.function_id if self == Unit(self.function_id) else opaque_id("unit", *self)


class Work:
    """The units of a test part, and the samples that stand for them."""

    def __init__(self, job: Job, test: Sequence[Row]) -> None:
        # A pair whose fixed half is a test function itself needs no second look.
        safe_halves = Counter(row["pair_id"] for row in test if row["pair_id"] and not row["label"])
        wanted = [row["function_id"] for row in test if row["label"] and safe_halves[row["pair_id"]] != 1]
        rows = job.inputs.rows(wanted, ["function_id", "fixed_code"]) if job.plan[PAIRS] else ()
        self._fixed = {row["function_id"]: row["fixed_code"] for row in rows if row["fixed_code"]}
        units = [Unit(row["function_id"], ORIGINAL, trial) for row in test for trial in range(job.plan[TRIALS])]
        pairs = [unit._replace(variant=FIXED) for unit in units if unit.function_id in self._fixed]
        self.units = [*units, *pairs, *(unit._replace(variant=PERTURBED) for unit in units if job.plan[PERTURB])]

    def _text_of(self, unit: Unit, sample: Sample) -> str:
        if unit.variant == PERTURBED:
            from vuleval.languages.c.renaming import perturbed

            return perturbed(sample.code, sample.language)
        return self._fixed[unit.function_id] if unit.variant == FIXED else sample.code

    def samples(self, given: Given, also: Iterable[Unit] = ()) -> list[Sample]:
        """In the order of their ids, which hints at neither label nor variant. All versions share one context."""
        made = (
            replace(sample, id=unit.id, trial=unit.trial, code=self._text_of(unit, sample))
            for unit in (*also, *self.units)
            if isinstance(sample := given.get(unit.function_id), Sample)
        )
        return sorted(made, key=lambda sample: sample.id)
