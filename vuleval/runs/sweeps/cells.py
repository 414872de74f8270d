"""A cell is one run of a sweep, as plain values that can go to another machine."""

from dataclasses import dataclass, field
from typing import Any

from vuleval.core.spending import Budget
from vuleval.datasets.study import Study
from vuleval.runs.planning import Plan, RunRequest, make_plan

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
        return hash((self.dataset, self.request.task, self.method, self.request.seed))

    @property
    def method(self) -> str:
        return str(self.request.methods[0])

    @property
    def options(self) -> dict[str, Any]:
        """What the sweep says of the run. Of changed parameters it has only the names, as a value may be private."""
        given = self.request
        names = ("task", "split", "protocol", "context", "retriever", "k", "scope", "limit", "train_limit", "train_on")
        options = {name: getattr(given, name) for name in (*names, "pairs", "perturb", "seed")}
        options |= {"view": ",".join(given.views), "trials": given.trials > 1 and given.trials}
        options |= {"shots": given.changes.get("shots"), "set": ",".join(sorted(given.changes.keys() - {"shots"}))}
        return {name: value for name, value in options.items() if value}

    @property
    def setting(self) -> str:
        plain = ("task", "split", "protocol", "context", "retriever")
        return " ".join(
            value if name in plain else name if value is True else f"{name}={value}"
            for name, value in self.options.items()
        )

    def __str__(self) -> str:
        return f"{self.method} ({self.setting})"

    def plan(self, study: Study, budget: Budget | None = None) -> Plan:
        return make_plan(study, self.request, budget or Budget(self.request.max_cost))


@dataclass(frozen=True)
class Ending:
    """What became of a cell, or would."""

    state: str
    detail: str = ""
    # The name of its folder under `runs/`.
    run: str | None = None
    # What a worker had to say, for the command to repeat.
    warnings: tuple[str, ...] = ()
