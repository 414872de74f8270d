"""Assigns functions to the training, validation and test parts."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from typing import Any, TypeVar

import pandas as pd

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import opaque_id

PARTS = ("train", "valid", "test")

Fix = Mapping[str, Any]
Unit = TypeVar("Unit", bound=Hashable)


@dataclass(frozen=True)
class Assignment:
    """Both frames hold the functions' columns and `part`; `kept` is `assigned` less the copies."""

    assigned: pd.DataFrame
    kept: pd.DataFrame
    dropped_fixes: list[Fix]


def _need_three(units: int, what: str) -> None:
    if units < len(PARTS):
        raise VulevalError(
            f"three parts need at least three {what}, and this dataset has {units}. "
            "Collect more fixes, split another way, or test on everything with --split none."
        )


def _cut_in_order(sizes: Mapping[Unit, int]) -> dict[Unit, str]:
    """Cuts at the boundaries nearest to 80% and 90%, leaving no part empty."""
    totals = list(accumulate(sizes.values()))
    first = min(range(1, len(totals) - 1), key=lambda cut: abs(totals[cut - 1] - 0.8 * totals[-1]))
    second = min(range(first + 1, len(totals)), key=lambda cut: abs(totals[cut - 1] - 0.9 * totals[-1]))
    return {unit: PARTS[(index >= first) + (index >= second)] for index, unit in enumerate(sizes)}


def _cut_at_random(sizes: Mapping[str, int], seed: int) -> dict[str, str]:
    """Fills the two small parts from a shuffle, passing over a unit that would take one further from its tenth."""
    rest = sorted(sizes, key=lambda unit: opaque_id("split", seed, unit))
    target = sum(sizes.values()) / 10
    parts: dict[str, str] = {}
    for part, spared in (("test", 2), ("valid", 1)):
        taken: list[str] = []
        size = 0
        for unit in rest:
            if abs(size + sizes[unit] - target) < abs(size - target) and len(rest) - len(taken) > spared:
                taken.append(unit)
                size += sizes[unit]
        parts |= dict.fromkeys(taken or [min(rest, key=sizes.__getitem__)], part)
        rest = [unit for unit in rest if unit not in parts]
    return parts | dict.fromkeys(rest, "train")


def _cve_groups(fixes: Sequence[Fix]) -> dict[str, str]:
    """Each fix's group, named by its least member. Fixes that share a CVE, even through others, are one group."""
    neighbours = defaultdict(list)
    for fix in fixes:
        for cve in fix["cves"] or ():
            neighbours[fix["fix_id"]].append(cve)
            neighbours[cve].append(fix["fix_id"])
    groups: dict[str, str] = {}
    for first in sorted(fix["fix_id"] for fix in fixes):
        pending = [first]
        while pending:
            if (node := pending.pop()) not in groups:
                groups[node] = first
                pending += neighbours[node]
    return groups


def _sizes(units: Iterable[tuple[str, Unit]], functions_per_fix: Mapping[str, int]) -> dict[Unit, int]:
    sizes: Counter[Unit] = Counter()
    for fix_id, unit in units:
        sizes[unit] += functions_per_fix[fix_id]
    return sizes


def _parts_of_fixes(
    fixes: Sequence[Fix], counts: Mapping[str, int], by: str, strict: bool, seed: int, dates: Sequence[datetime] | None
) -> dict[str, str]:
    if by == "time" and dates:
        return {fix["fix_id"]: PARTS[sum(fix["date"] >= date for date in dates)] for fix in fixes}
    units: dict[str, Any]
    if by == "time":
        ordered = sorted(fixes, key=lambda fix: (fix["date"], fix["fix_id"]))
        units, what = (
            {fix["fix_id"]: fix["date" if strict else "fix_id"] for fix in ordered},
            "fixes of different dates",
        )
    elif by == "project":
        units, what = {fix["fix_id"]: fix["repo"] for fix in fixes}, "projects"
    else:
        groups = _cve_groups(fixes)
        units, what = {fix["fix_id"]: groups[fix["fix_id"]] for fix in fixes}, "fixes of different CVEs"
    sizes = _sizes(units.items(), counts)
    _need_three(len(sizes), what)
    parts = _cut_in_order(sizes) if by == "time" else _cut_at_random(sizes, seed)
    return {fix_id: parts[unit] for fix_id, unit in units.items()}


def _seen_earlier(fixes: Sequence[Fix], parts: Mapping[str, str]) -> list[Fix]:
    """The fixes that have a CVE in an earlier part."""
    earlier: set[str] = set()
    dropped = []
    for part in PARTS:
        members = [fix for fix in fixes if parts[fix["fix_id"]] == part]
        dropped += [fix for fix in members if not earlier.isdisjoint(fix["cves"] or ())]
        earlier |= {cve for fix in members if earlier.isdisjoint(fix["cves"] or ()) for cve in fix["cves"] or ()}
    return dropped


def without_copies(functions: pd.DataFrame) -> pd.DataFrame:
    """One function per text: from the latest part that has the text, and there a vulnerable one if there is any."""
    ranked = functions.assign(order=functions["part"].map(PARTS.index))
    ranked = ranked.sort_values(["order", "label", "function_id"], ascending=[False, False, True])
    return ranked.drop_duplicates("text_hash").drop(columns="order").sort_index()


def assign_parts(
    functions: pd.DataFrame,
    fixes: Sequence[Fix],
    by: str,
    protocol: str,
    seed: int = 0,
    dates: Sequence[datetime] | None = None,
) -> Assignment:
    """`functions` has `function_id`, `fix_id`, `text_hash` and `label`. With `by="none"` all of it is the test part."""
    strict = protocol == "strict"
    dropped: list[Fix] = []
    if by == "none":
        assigned = functions.assign(part="test")
    elif by == "random" and not strict:
        _need_three(len(functions), "functions")
        parts = _cut_at_random(dict.fromkeys(functions["function_id"], 1), seed)
        assigned = functions.assign(part=functions["function_id"].map(parts))
    else:
        counts = functions["fix_id"].value_counts().to_dict()
        fixes = [fix for fix in fixes if fix["fix_id"] in counts]
        parts = _parts_of_fixes(fixes, counts, by, strict, seed, dates)
        dropped = _seen_earlier(fixes, parts) if strict else []
        for fix in dropped:
            del parts[fix["fix_id"]]
        assigned = functions.assign(part=functions["fix_id"].map(parts)).dropna(subset="part")
    return Assignment(assigned, without_copies(assigned) if strict else assigned, dropped)
