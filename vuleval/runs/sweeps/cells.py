"""A cell is one run of a sweep, as plain values that can go to another machine."""

from dataclasses import dataclass, field, replace
from typing import Any

from vuleval.core.spending import Budget
from vuleval.datasets.study import Study
from vuleval.runs.planning import plans_for
from vuleval.runs.request import RunRequest
from vuleval.runs.sweeps.files import AXES
from vuleval.tasks.base.job import Plan
from vuleval.tasks.base.options import MAX_COST, SEED, SPLIT, TRAIN_ON, Values, without

SHARD_SIZE = 2000

CACHED, RAN, WOULD_RUN, CANNOT_RUN, FAILED = "cached", "ran", "would run", "cannot run", "failed"
# Of a baseline that has no place in its table, as when the training part has a single class.
LEFT_OUT = "left out"


@dataclass(frozen=True)
class Cell:
    """`request` names one method and one seed. Two cells with equal requests on one dataset are the same run."""

    dataset: str
    request: RunRequest
    # Whether the sweep is complete without it, if this machine lacks what it needs.
    optional: bool = field(default=False, compare=False)
    # A trivial baseline that nobody asked for.
    baseline: bool = field(default=False, compare=False)
    shard_size: int = field(default=SHARD_SIZE, compare=False)
    where: str = field(default="", compare=False)

    def __hash__(self) -> int:
        return hash((self.dataset, self.request.task, self.method, self.request[SEED]))

    @property
    def method(self) -> str:
        return str(self.request.methods[0])

    @property
    def options(self) -> dict[str, Any]:
        """What the sweep says of the run. Of changed parameters it has only the names, as a value may be private."""
        given, changes = self.request.values, self.request.changes
        options = {"task": self.request.task} | {name: given[name] for name in AXES if name in given}
        changed = {"shots": changes.get("shots"), "set": ",".join(sorted(changes.keys() - {"shots"}))}
        return options | {name: value for name, value in changed.items() if value}

    @property
    def setting(self) -> str:
        plain = ("task", "split", "protocol", "context", "retriever")
        return " ".join(
            value if name in plain else name if value is True else f"{name}={value}"
            for name, value in self.options.items()
        )

    def __str__(self) -> str:
        return f"{self.method} ({self.setting})"

    def with_values(self, values: Values) -> "Cell":
        return replace(self, request=replace(self.request, values=values))

    def without_home(self) -> "Cell":
        """As it can be checked before the dataset that it trains on is made."""
        if not self.request[TRAIN_ON]:
            return self
        return self.with_values(without(self.request.values, TRAIN_ON) | {SPLIT.name: "time"})

    def plan(self, study: Study, budget: Budget | None = None) -> Plan:
        return plans_for(study, self.request, budget or Budget(self.request[MAX_COST]))[0]


@dataclass(frozen=True)
class Ending:
    """What became of a cell, or would."""

    state: str
    detail: str = ""
    # The name of its folder under `runs/`.
    run: str | None = None
    # What a worker had to say, for the command to repeat.
    warnings: tuple[str, ...] = ()
