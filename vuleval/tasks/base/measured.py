"""What a task finds in a stored run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vuleval.metrics.resampling import Draws, Resamples
from vuleval.store.tables import Row


@dataclass(frozen=True)
class Measured:
    """One group's metrics, each on the same resamples."""

    group: str
    n: int
    positives: int
    # How many fixes the scores rest on, which sets the width of their intervals.
    clusters: int
    draws: Mapping[str, Draws]
    # Whether they are one group's scores less another's, and so no shares.
    is_difference: bool = False


def resamples_for(rows: Sequence[Row]) -> Resamples:
    """Where an import names no fix, a pair or else a function stands for one."""
    return Resamples([row["fix_id"] or row.get("pair_id") or row["function_id"] for row in rows])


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
