"""What a task finds in a stored run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from vuleval.core.choices import TRUSTED
from vuleval.metrics.resampling import Draws, Resamples
from vuleval.store.tables import Row


@dataclass(frozen=True)
class Measured:
    """One group's metrics, each on the same resamples."""

    group: str
    n: int
    positives: int
    # How many fixes the scores rest on, which sets the width of their intervals.
    clusters: float
    draws: Mapping[str, Draws]


def resamples_for(rows: Sequence[Row]) -> Resamples:
    """Where an import names no fix, a pair or else a function stands for one."""
    return Resamples([row["fix_id"] or row.get("pair_id") or row["function_id"] for row in rows])


def cutoff_group(date: datetime, cutoff: str) -> str:
    """`cutoff` is the last day that the method's model may have read."""
    return "cutoff=before" if date.date().isoformat() <= cutoff else "cutoff=after"


def trusted_among(rows: Sequence[Row], tiers: Mapping[str, str]) -> list[int] | None:
    """The positions of safe and of trusted functions, or None if a tier is unknown. One without a label is a query."""
    found = [tiers.get(row["function_id"]) if row.get("label", 1) else TRUSTED for row in rows]
    return None if None in found else [at for at, tier in enumerate(found) if tier == TRUSTED]


class Mistake(NamedTuple):
    kind: str
    function_id: str
    trial: int


class Mistakes(NamedTuple):
    chosen: list[Mistake]
    # How many verdicts are wrong, in words. Each trial counts.
    totals: str
    # A function's right answer in words, from its row of the dataset.
    label_of: Callable[[Row], str]
    # The method's answer in words, from its row of the run.
    verdict_of: Callable[[Row], str]
