"""The other versions of test functions that a run may also judge."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from vuleval.core.records import Sample
from vuleval.runs.planning import Plan
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_rows
from vuleval.tasks.detection.units import FIXED, PERTURBED, Unit


def fixed_texts(plan: Plan, functions: Artifact, tested: Sequence[Row]) -> dict[str, str]:
    """By vulnerable function. A pair whose fixed half is a test function itself needs no second look."""
    if not plan.pairs:
        return {}
    safe_halves = Counter(row["pair_id"] for row in tested if row["pair_id"] and not row["label"])
    wanted = [row["function_id"] for row in tested if row["label"] and safe_halves[row["pair_id"]] != 1]
    rows = read_rows(functions.path("functions"), ["function_id", "fixed_code"], ("function_id", wanted))
    return {row["function_id"]: row["fixed_code"] for row in rows if row["fixed_code"]}


def with_variants(plan: Plan, units: Sequence[Unit], fixed: Mapping[str, str]) -> list[Unit]:
    more = [unit._replace(variant=FIXED) for unit in units if unit.function_id in fixed]
    return [*units, *more, *(unit._replace(variant=PERTURBED) for unit in units if plan.perturb)]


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
