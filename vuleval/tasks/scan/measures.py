"""Measures a run of the scan task."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from vuleval.core.choices import TRUSTED
from vuleval.datasets.splits.parts import cve_groups
from vuleval.metrics.names import TRUSTED_GROUP
from vuleval.metrics.resampling import Draws, Floats, Indices, Resamples, share, unseen
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_rows
from vuleval.tasks.base.measured import Measured, cutoff_group
from vuleval.tasks.scan.options import BUDGET, BUDGETS, SIDES
from vuleval.tasks.scan.rows import OK

_NO_FIXES = "there are no such fixes"
OUTCOMES = {"before_only": (1, 0), "both": (1, 1), "after_only": (0, 1), "neither": (0, 0)}


class Scanned:
    """A run's scans as arrays, by side, fix and trial."""

    def __init__(self, run: Artifact) -> None:
        self.run, self.budget = run, BUDGET.of(run.summary)
        self.fixes, self.scans, self.targets = (read_rows(run.path(name)) for name in ("fixes", "scans", "targets"))
        self._place = {fix["fix_id"]: at for at, fix in enumerate(self.fixes)}
        groups = cve_groups(self.fixes)
        self.resamples = Resamples([groups[fix["fix_id"]] for fix in self.fixes])
        self.failed = self.column(self.scans, "answered") == 0
        self.judged = self.column([row | {"ok": row["status"] == OK} for row in self.scans], "ok") == 1

    def column(self, rows: Sequence[Row], name: str) -> Floats:
        """The least value among the rows of each scan, and infinity if it has none."""
        found = np.full((len(SIDES), len(self.fixes), self.run.summary["trials"]), np.inf)
        for row in (row for row in rows if row[name] is not None):
            at = SIDES.index(row["side"]), self._place[row["fix_id"]], row["trial"]
            found[at] = min(found[at], row[name])
        return found

    def hits(self, lines_read: Floats, budget: float) -> NDArray[np.bool_]:
        """A failed scan is a miss before and a hit after. An alarm is not cleared on a target that got no verdict."""
        before, after = lines_read < budget
        return np.array([before, after | self.failed[1] | (before & ~self.judged[1])])

    def mean(self, rows: Indices, values: Floats | NDArray[np.bool_]) -> Draws:
        """Over the fixes, of one value for each or for each of its trials."""
        own = values[rows].reshape(len(rows), -1).mean(axis=1) if len(rows) else np.zeros(0)
        return share(self.resamples.total(rows, own), self.resamples.total(rows), _NO_FIXES)

    def net(self, rows: Indices, hits: NDArray[np.bool_]) -> Draws:
        """It lies between -1 and 1, which the unseen fix of an interval then has."""
        draws = self.mean(rows, hits[0].astype(float) - hits[1])
        more = unseen(self.resamples.clusters_among(rows), len(draws.values))
        return replace(draws, bounds=((draws.values - more) / (1 + more), (draws.values + more) / (1 + more)))

    def basic(self, rows: Indices, hits: NDArray[np.bool_]) -> dict[str, Draws]:
        recalls = {"recall": self.mean(rows, hits[0]), "recall_fixed": self.mean(rows, hits[1])}
        return {"net_recall": self.net(rows, hits), **recalls, "coverage": self.mean(rows, self.judged.mean(axis=0))}

    def measured(self, group: str, rows: Indices, draws: Mapping[str, Draws]) -> Measured:
        return Measured(group, len(rows), len(rows), self.resamples.clusters_among(rows), draws)


def _amount(values: Floats, reason: str) -> Draws:
    """It is no share, and so its interval has only the resamples to go by."""
    return Draws(values, reason, (values, values))


def _overall(scanned: Scanned, every: Indices, reach: Floats) -> dict[str, Draws]:
    hits, total = scanned.hits(reach, scanned.budget), scanned.resamples.total
    draws = scanned.basic(every, hits)
    draws |= {
        name: scanned.mean(every, (hits[0] == one) & (hits[1] == other)) for name, (one, other) in OUTCOMES.items()
    }
    variants = {f"@{budget}": scanned.hits(reach, budget) for budget in BUDGETS} | {"@all": scanned.hits(reach, np.inf)}
    for match in ("line", "near"):
        variants[f"_{match}"] = scanned.hits(scanned.column(scanned.scans, f"read_to_{match}"), scanned.budget)
    if hits.shape[2] > 1:
        variants |= {"_any": hits.max(axis=2), "_all": hits.min(axis=2)}
    for ending, own in variants.items():
        draws |= {f"recall{ending}": scanned.mean(every, own[0]), f"net_recall{ending}": scanned.net(every, own)}
    findings, lines = (
        total(every, np.where(scanned.failed, 0, scanned.column(scanned.scans, name)).sum(axis=(0, 2)))
        for name in ("findings", "lines")
    )
    draws["findings_per_kloc"] = _amount(share(1000 * findings, lines, "").values, "no tree was scanned")
    if (cost := (scanned.run.summary["usage"] or {}).get("cost")) is not None:
        found = total(every, (hits[0] & ~hits[1]).sum(axis=1))
        draws["cost_per_fix"] = _amount(share(np.full_like(found, cost), found, "").values, "no fix was found")
    return draws


def _groups(scanned: Scanned) -> dict[str, list[int]]:
    groups, cutoff = defaultdict(list), scanned.run.summary["training_cutoff"]
    for at, fix in enumerate(scanned.fixes):
        names = [f"project={fix['repo']}", *(f"cwe={cwe}" for cwe in fix["cwes"] or ["unknown"])]
        names += ["labels=sole_change"] * fix["sole_change"]
        if cutoff:
            names.append(cutoff_group(fix["date"], cutoff))
        for name in names:
            groups[name].append(at)
    return groups


def measure_scans(run: Artifact, groups: bool) -> Iterator[Measured]:
    scanned = Scanned(run)
    every, reach = np.arange(len(scanned.fixes)), scanned.column(scanned.targets, "lines_read")
    yield scanned.measured("all", every, _overall(scanned, every, reach))
    if not groups:
        return
    hits = scanned.hits(reach, scanned.budget)
    for group, members in sorted(_groups(scanned).items()):
        yield scanned.measured(group, np.array(members), scanned.basic(np.array(members), hits))
    if all(row["tier"] for row in scanned.targets):
        trusted = [row for row in scanned.targets if row["tier"] == TRUSTED]
        rows = np.flatnonzero(np.isfinite(scanned.column(trusted, "start_line")[0, :, 0]))
        hits = scanned.hits(scanned.column(trusted, "lines_read"), scanned.budget)
        yield scanned.measured(TRUSTED_GROUP, rows, scanned.basic(rows, hits))
