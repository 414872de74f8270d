"""Assigns functions to the training, validation and test parts.

Under the strict protocol, fixes of one date stay together in a time split, and fixes that share a CVE in a random
one. An import is divided by commit, or else by pair or function. A pair is kept or removed whole, and a published
split only loses its copies: nothing moves to another part.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import accumulate
from typing import Any, TypeVar

import pandas as pd

from vuleval.core.errors import SplitError
from vuleval.core.hashing import opaque_id
from vuleval.datasets.splits import PARTS
from vuleval.datasets.splits.versions import Member, other_versions

Fix = Mapping[str, Any]
# What 8:1:1 counts in a unit: its functions, or under the strict protocol its distinct texts, as copies will go.
Items = Collection[str]
Unit = TypeVar("Unit", bound=Hashable)


@dataclass(frozen=True)
class Assignment:
    """Both frames hold the functions' columns and `part`; `kept` is `assigned` less the copies."""

    assigned: pd.DataFrame
    kept: pd.DataFrame
    dropped_fixes: list[Fix]
    # Imported functions that lack what the split goes by.
    unplaced: list[str]
    # How many functions each held-out part has lost as other versions of one that it keeps.
    other_versions: Mapping[str, int] = field(default_factory=dict)


def _need_three(units: int, what: str) -> None:
    if units < len(PARTS):
        raise SplitError(
            f"three parts need at least three {what}, and this dataset has {units}. "
            "Use a larger dataset, split another way, or test on everything with --split none."
        )


def _cut_in_order(units: Mapping[Unit, Items]) -> dict[Unit, str]:
    """Cuts at the boundaries nearest to 80% and 90%, leaving no part empty. An item counts in its last unit."""
    last = Counter({item: index for index, items in enumerate(units.values()) for item in items}.values())
    totals = list(accumulate(last[index] for index in range(len(units))))
    first = min(range(1, len(totals) - 1), key=lambda cut: abs(totals[cut - 1] - 0.8 * totals[-1]))
    second = min(range(first + 1, len(totals)), key=lambda cut: abs(totals[cut - 1] - 0.9 * totals[-1]))
    return {unit: PARTS[(index >= first) + (index >= second)] for index, unit in enumerate(units)}


def _cut_at_random(units: Mapping[str, Items], seed: int) -> dict[str, str]:
    """Fills the two small parts from a shuffle, passing over a unit that would take one further from its tenth."""
    rest = sorted(units, key=lambda unit: opaque_id("split", seed, unit))
    target = len(set().union(*units.values())) / 10
    parts: dict[str, str] = {}
    placed: set[str] = set()

    def gain(unit: str) -> int:
        return sum(item not in placed for item in units[unit])

    for part, spared in (("test", 2), ("valid", 1)):
        size, room = 0, len(rest) - spared
        for unit in rest:
            if size >= target or not room:
                break
            if abs(size + (more := gain(unit)) - target) < abs(size - target):
                size, room, parts[unit] = size + more, room - 1, part
                placed.update(units[unit])
        if not size:
            smallest = min(rest, key=lambda unit: gain(unit) or math.inf)
            parts[smallest] = part
            placed.update(units[smallest])
        rest = [unit for unit in rest if unit not in parts]
    return parts | dict.fromkeys(rest, "train")


def groups_of(links: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The group of each linked name, which is named by the least of its members that stand first in a link."""
    neighbours, firsts = defaultdict(list), set()
    for first, second in links:
        firsts.add(first)
        neighbours[first].append(second)
        neighbours[second].append(first)
    groups: dict[str, str] = {}
    for first in sorted(firsts):
        pending = [first]
        while pending:
            if (node := pending.pop()) not in groups:
                groups[node] = first
                pending += neighbours[node]
    return groups


def cve_groups(fixes: Sequence[Fix]) -> dict[str, str]:
    """Each fix's group, named by its least member. Fixes that share a CVE, even through others, are one group."""
    return groups_of((fix["fix_id"], name) for fix in fixes for name in (fix["fix_id"], *(fix["cves"] or ())))


def _parts_of_fixes(
    fixes: Sequence[Fix], items: Mapping[str, Items], by: str, strict: bool, seed: int, dates: Sequence[datetime] | None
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
        # A local repository's path differs between machines, and must not decide the shuffle.
        local = {fix["repo"]: fix["fix_id"] for fix in sorted(fixes, key=lambda fix: fix["fix_id"], reverse=True)}
        local = {repo: fix_id for repo, fix_id in local.items() if repo.startswith("/")}
        units, what = {fix["fix_id"]: local.get(fix["repo"], fix["repo"]) for fix in fixes}, "projects"
    else:
        groups = cve_groups(fixes)
        units, what = {fix["fix_id"]: groups[fix["fix_id"]] for fix in fixes}, "fixes of different CVEs"
    held: dict[Any, set[str]] = {}
    for fix_id, unit in units.items():
        held.setdefault(unit, set()).update(items[fix_id])
    _need_three(len(held), what)
    parts = _cut_in_order(held) if by == "time" else _cut_at_random(held, seed)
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


def _without_copies(functions: pd.DataFrame) -> pd.DataFrame:
    """One function per text: from the latest part that has the text, and there a vulnerable one if there is any."""
    ranked = functions.assign(order=functions["part"].map(PARTS.index))
    ranked = ranked.sort_values(["order", "label", "function_id"], ascending=[False, False, True])
    return ranked.drop_duplicates("text_hash").drop(columns="order").sort_index()


def _joined(unit: str, members: Sequence[Fix]) -> Fix:
    def known(column: str) -> list[Any]:
        return [fix[column] for fix in members if fix[column]]

    return {
        "fix_id": unit,
        "commit": min(known("commit"), default=None),
        "repo": min(known("repo"), default=None),
        "date": max(known("date"), default=None),
        "cves": sorted({cve for cves in known("cves") for cve in cves}),
    }


def _as_units(functions: pd.DataFrame, fixes: Sequence[Fix]) -> tuple[pd.Series, list[Fix]]:
    """Each function's unit, and the units as fixes. One without a fix stands alone, and a pair joins its halves'."""
    own = functions["fix_id"].astype(object).where(functions["fix_id"].notna(), functions["function_id"])
    paired = functions["pair_id"].notna()
    groups = groups_of(zip(own[paired], functions["pair_id"][paired], strict=True))
    units = own.map(lambda key: groups.get(key, key))
    members: dict[str, list[Fix]] = {unit: [] for unit in units}
    for fix in fixes:
        members[groups.get(fix["fix_id"]) or fix["fix_id"]].append(fix)
    return units, [_joined(unit, held) for unit, held in members.items()]


def _without_copies_in_pairs(functions: pd.DataFrame) -> pd.DataFrame:
    """Removes copies, but keeps or removes a pair whole, even if its halves have the same tokens.

    A pair goes if a later part has one of its texts or halves, or if its own part has the same pair.
    """
    kept: list[Any] = []
    later: set[str] = set()
    for part in reversed(PARTS):
        rows = functions[functions["part"] == part].sort_values(["label", "function_id"], ascending=[False, True])
        paired = rows["pair_id"].notna()
        pairs: dict[str, list[Any]] = defaultdict(list)
        for row in rows[paired].itertuples():
            pairs[row.pair_id].append(row)
        # The highest label that each kept text has in this part.
        here: dict[str, int] = {}
        seen = set()
        for pair_id, halves in pairs.items():
            content = frozenset((half.text_hash, half.label) for half in halves)
            if content not in seen and later.isdisjoint([pair_id, *(text for text, _ in content)]):
                seen.add(content)
                kept += [half.Index for half in halves]
                for text, label in content:
                    here[text] = max(label, here.get(text, 0))
        for row in rows[~paired].itertuples():
            if row.text_hash not in later and row.label > here.get(row.text_hash, -1):
                here[row.text_hash] = row.label
                kept.append(row.Index)
        later.update(here, pairs)
    return functions.loc[sorted(kept)]


def assign_parts(
    functions: pd.DataFrame,
    fixes: Sequence[Fix],
    by: str,
    protocol: str,
    seed: int = 0,
    dates: Sequence[datetime] | None = None,
    published: dict[str, str] | None = None,
) -> Assignment:
    """`functions` has `function_id`, `fix_id`, `text_hash` and `label`. With `by="none"` all of it is the test part.

    An import has `published` parts, if only an empty mapping, and a `pair_id` that joins what must stay together.
    Its `fix_id` and a fix's facts may be null.
    """
    strict, imported = protocol == "strict", published is not None
    # The papers' random split knows no commits.
    loose = by == "random" and not strict
    units = functions["function_id" if loose or by == "published" else "fix_id"]
    if imported and by != "published":
        units, fixes = _as_units(functions.assign(fix_id=None), []) if loose else _as_units(functions, fixes)
    items = defaultdict(list)
    for unit, item in zip(units.tolist(), functions["text_hash" if strict else "function_id"].tolist(), strict=True):
        items[unit].append(item)
    dropped: list[Fix] = []
    if by == "none":
        parts = dict.fromkeys(items, "test")
    elif by == "published":
        parts = published or {}
    elif loose:
        _need_three(len(items), "functions or pairs" if imported else "functions")
        parts = _cut_at_random(items, seed)
    else:
        needed = {"time": "date", "project": "repo"}.get(by, "fix_id")
        fixes = [fix for fix in fixes if fix["fix_id"] in items and fix[needed]]
        while True:
            parts = _parts_of_fixes(fixes, items, by, strict, seed, dates)
            seen = _seen_earlier(fixes, parts) if strict else []
            for fix in seen:
                del parts[fix["fix_id"]]
            dropped, fixes = dropped + seen, [fix for fix in fixes if fix["fix_id"] in parts]
            # In a small dataset the dropped fixes can be all that a part had. Given dates are the user's to move.
            if not seen or by != "time" or dates or len(set(parts.values())) == len(PARTS):
                break
    placed = functions.assign(part=units.map(parts))
    unplaced = functions["function_id"][placed["part"].isna() & ~units.isin([fix["fix_id"] for fix in dropped])]
    assigned = placed.dropna(subset="part")
    without_copies = _without_copies_in_pairs if imported else _without_copies
    return Assignment(assigned, without_copies(assigned) if strict else assigned, dropped, unplaced.tolist())


def _homes(rows: pd.DataFrame) -> pd.Series:
    """Each function's project. Two that have one function under one path are forks or clones, in that file."""
    placed = rows.dropna(subset=["repo", "path"])
    shared = placed[placed.groupby(["path", "text_hash"])["repo"].transform("nunique") > 1]
    homes = rows["repo"].astype(object)
    for _, own in placed[placed["path"].isin(shared["path"])].groupby("path"):
        homes[own.index] = own["repo"].map(groups_of(zip(own["repo"], own["text_hash"], strict=True)))
    return homes


def with_one_version(
    result: Assignment, fixes: Sequence[Fix], read_code: Callable[[Sequence[str]], Mapping[str, str]]
) -> Assignment:
    """Thins out the held-out parts. The training part stays as it is, as a model should learn from both versions."""
    kept, repos = result.kept, {fix["fix_id"]: fix["repo"] for fix in fixes}
    dropped = {}
    for part in PARTS[1:]:
        rows = result.assigned[result.assigned["part"] == part]
        known = rows.assign(repo=rows["fix_id"].map(repos)).reindex(columns=Member._fields).astype(object)
        known["repo"] = _homes(known)
        members = list(map(Member._make, known.where(known.notna(), None).itertuples(index=False)))
        code = read_code(kept["function_id"][kept["part"] == part].tolist())
        dropped[part] = other_versions(members, code, imported="pair_id" in rows)
    kept = kept[~kept["function_id"].isin(set().union(*dropped.values()))]
    return replace(result, kept=kept, other_versions={part: len(ids) for part, ids in dropped.items()})
