"""What splitting an import needs beyond fixes: functions that have none, and pairs that must stay whole."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

Fix = Mapping[str, Any]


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


def as_units(functions: pd.DataFrame, fixes: Sequence[Fix]) -> tuple[pd.Series, list[Fix]]:
    """Each function's unit, and the units as fixes. One without a fix stands alone, and a pair joins its halves'."""
    own = functions["fix_id"].astype(object).where(functions["fix_id"].notna(), functions["function_id"])
    paired = functions["pair_id"].notna()
    groups = groups_of(zip(own[paired], functions["pair_id"][paired], strict=True))
    units = own.map(lambda key: groups.get(key, key))
    members: dict[str, list[Fix]] = {unit: [] for unit in units}
    for fix in fixes:
        members[groups.get(fix["fix_id"]) or fix["fix_id"]].append(fix)
    return units, [_joined(unit, held) for unit, held in members.items()]


def without_copies_in_pairs(functions: pd.DataFrame, parts: Sequence[str]) -> pd.DataFrame:
    """Removes copies, but keeps or removes a pair whole, even if its halves have the same tokens.

    A pair goes if a later part has one of its texts or halves, or if its own part has the same pair.
    """
    kept: list[Any] = []
    later: set[str] = set()
    for part in reversed(parts):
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
