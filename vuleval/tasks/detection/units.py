"""A unit of work is one function, in one variant, on one trial. A method sees only its opaque id."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from vuleval.core.hashing import opaque_id
from vuleval.core.records import Sample
from vuleval.store.tables import Row
from vuleval.tasks.base.job import Job
from vuleval.tasks.base.options import TRIALS
from vuleval.tasks.base.plan import Plan
from vuleval.tasks.detection.options import PAIRS, PERTURB

ORIGINAL = "original"
FIXED = "fixed"
PERTURBED = "perturbed"


class Unit(NamedTuple):
    function_id: str
    variant: str = ORIGINAL
    trial: int = 0

    @property
    def id(self) -> str:
        """The function's own id for its first plain trial, and otherwise a hash of the same form."""
        return self.function_id if self == Unit(self.function_id) else opaque_id("unit", *self)


def fixed_texts(job: Job, test: Sequence[Row]) -> dict[str, str]:
    """By vulnerable function. A pair whose fixed half is a test function itself needs no second look."""
    if not job.plan[PAIRS]:
        return {}
    safe_halves = Counter(row["pair_id"] for row in test if row["pair_id"] and not row["label"])
    wanted = [row["function_id"] for row in test if row["label"] and safe_halves[row["pair_id"]] != 1]
    rows = job.inputs.rows(wanted, ["function_id", "fixed_code"])
    return {row["function_id"]: row["fixed_code"] for row in rows if row["fixed_code"]}


def units_of(plan: Plan, test: Sequence[Row], fixed: Mapping[str, str]) -> list[Unit]:
    units = [Unit(row["function_id"], ORIGINAL, trial) for row in test for trial in range(plan[TRIALS])]
    pairs = [unit._replace(variant=FIXED) for unit in units if unit.function_id in fixed]
    return [*units, *pairs, *(unit._replace(variant=PERTURBED) for unit in units if plan[PERTURB])]


def _text_of(unit: Unit, sample: Sample, fixed: Mapping[str, str]) -> str:
    if unit.variant == PERTURBED:
        from vuleval.languages.c.renaming import perturbed

        return perturbed(sample.code, sample.language)
    return fixed[unit.function_id] if unit.variant == FIXED else sample.code


def samples_for(units: Iterable[Unit], samples: Mapping[str, Sample], fixed: Mapping[str, str]) -> list[Sample]:
    """In the order of their ids, which hints at neither label nor variant. All versions share one context."""
    made = (
        replace(sample, id=unit.id, trial=unit.trial, code=_text_of(unit, sample, fixed))
        for unit in units
        if (sample := samples.get(unit.function_id))
    )
    return sorted(made, key=lambda sample: sample.id)
