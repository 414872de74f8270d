"""Chooses the fixes that are scanned, and their targets."""

from collections import defaultdict
from typing import NamedTuple

from vuleval.core.choices import DOUBTFUL
from vuleval.datasets.splits.sampling import limited
from vuleval.languages.c.paths import is_auxiliary
from vuleval.store.tables import Row, read_batches, read_rows
from vuleval.tasks.base.inputs import Inputs


class Chosen(NamedTuple):
    # Each also has `sole_change`, and under `targets` the tier of each target by its id.
    fixes: list[Row]
    # How many fixes of the test part have no target, as they only delete functions or change tests.
    without_target: int


def _tested_fixes(inputs: Inputs) -> set[str]:
    if inputs.split.has("fixes"):
        # It names a fix even if all its functions were left out as copies or other versions.
        return {row["fix_id"] for row in read_rows(inputs.split.path("fixes"), where=("part", ["test"]))}
    return {row["fix_id"] for row in inputs.rows(inputs.ids("test"), ["fix_id", "label"]) if row["label"]}


def choose_fixes(inputs: Inputs, limit: int | None) -> Chosen:
    tested = set(filter(inputs.is_late_enough, _tested_fixes(inputs)))
    tiers = {row["function_id"]: row["tier"] for row in read_rows(inputs.tiers.path("labels"))} if inputs.tiers else {}
    targets: dict[str, dict[str, str | None]] = defaultdict(dict)
    having, sole = set(), set()
    columns = ["function_id", "fix_id", "path", "fixed_code", "sole_change"]
    for batch in read_batches(inputs.functions.path("functions"), columns, ("label", [1])):
        for row in batch.to_pylist():
            if row["fix_id"] not in tested or row["fixed_code"] is None or is_auxiliary(row["path"]):
                continue
            having.add(row["fix_id"])
            sole.update([row["fix_id"]] * row["sole_change"])
            if (tier := tiers.get(row["function_id"])) != DOUBTFUL or not inputs.trusted_only:
                targets[row["fix_id"]][row["function_id"]] = tier
    fixes = read_rows(inputs.fixes.path("fixes"), where=("fix_id", limited(dict.fromkeys(targets, 1), limit)))
    more = [{"targets": targets[fix["fix_id"]], "sole_change": fix["fix_id"] in sole} for fix in fixes]
    return Chosen([fix | own for fix, own in zip(fixes, more, strict=True)], len(tested - having))
