"""What is done for one cell, in whichever process it falls to. Nothing here raises: a failure is an ending."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from vuleval.core.dry_runs import Pending, dry_run
from vuleval.core.errors import SetupError, VulevalError
from vuleval.core.progress import Progress
from vuleval.core.spending import Budget
from vuleval.datasets.study import Study
from vuleval.methods.cards.card import backend_of
from vuleval.runs.evaluating import as_baseline
from vuleval.runs.planning import check_runnable
from vuleval.runs.run import finished_run, gather, run, run_shard
from vuleval.runs.sweeps.cells import CACHED, CANNOT_RUN, FAILED, LEFT_OUT, RAN, WOULD_RUN, Cell, Ending
from vuleval.store.dataset import DatasetFolder
from vuleval.system.workers.cluster import Cluster
from vuleval.system.workers.pool import in_own_process
from vuleval.tasks.base.job import Job, Plan
from vuleval.tasks.base.journals import SampleShard
from vuleval.tasks.base.options import MAX_COST


@dataclass(frozen=True)
class Site:
    """Where a sweep works. Unlike a study, it can go to another process."""

    workspace: Path
    progress: Progress
    jobs: int
    announced: set[str] = field(default_factory=set)
    # Only while the datasets are built.
    cluster: Cluster | None = None

    def study(self, dataset: str) -> Study:
        return Study(
            DatasetFolder(self.workspace, dataset), self.progress, self.jobs, self.announced, cluster=self.cluster
        )


class _Noting(Progress):
    """Keeps the warnings that it passes on."""

    def __init__(self, shown: Progress) -> None:
        self._shown = shown
        self.warnings: list[str] = []

    def note(self, text: str) -> None:
        self._shown.note(text)

    def warn(self, text: str) -> None:
        self.warnings.append(text)
        self._shown.warn(text)

    @contextmanager
    def task(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        with self._shown.task(label, total) as advance:
            yield advance


def ending_of(error: Exception, progress: Progress) -> Ending:
    if isinstance(error, VulevalError):
        return Ending(CANNOT_RUN if isinstance(error, SetupError) else FAILED, str(error))
    if isinstance(error, OSError):
        return Ending(FAILED, f"{error}. Check the path, its permissions and the free space.")
    for line in "".join(traceback.format_exception(error)).splitlines():
        progress.note(line)
    return Ending(FAILED, f"{type(error).__name__}: {error}".splitlines()[0])


def asks_endpoint(plan: Plan) -> bool:
    return backend_of(plan.method.setup.params) == "endpoint"


def _ready(site: Site, cell: Cell, budget: Budget | None = None) -> Job:
    study = site.study(cell.dataset)
    plan = cell.plan(study, budget)
    check_runnable(study, plan)
    job = gather(study, plan)
    return as_baseline(job) if cell.baseline else job


def _require_key(plan: Plan) -> None:
    from vuleval.methods.llm.backends.access import EndpointAccess
    from vuleval.methods.llm.backends.settings import LlmSettings

    if asks_endpoint(plan):
        EndpointAccess(LlmSettings.of(plan.method.setup.params)).require_key()


def lacking(site: Site, cell: Cell) -> Ending | None:
    """Whether this machine lacks a program, an extra or a checkpoint that cannot be downloaded."""
    study = replace(site, progress=Progress()).study(cell.dataset)
    try:
        with suppress(Pending), dry_run():
            check_runnable(study, cell.without_home().plan(study))
    except Exception as error:
        return ending_of(error, site.progress)
    return None


def foresee(site: Site, cell: Cell, first: str | None = None) -> Ending:
    """Builds, downloads and asks nothing. `first` is a step that the cell's dataset is known to need."""
    quiet = replace(site, progress=Progress(), announced=set())
    try:
        study = quiet.study(cell.dataset)
        plan = (cell.without_home() if first else cell).plan(study)
        try:
            with dry_run():
                check_runnable(study, plan)
                if not first and (stored := finished_run(_ready(quiet, cell))):
                    return Ending(CACHED, run=stored.folder.name)
        except Pending as step:
            first = f"{first} and {step}" if first else str(step)
        _require_key(plan)
    except Exception as error:
        return Ending(CANNOT_RUN, ending_of(error, site.progress).detail)
    card = plan.method.card
    retired = f"{card.name} is retired: {card.retired}" if card.retired and not plan.method.stand_in else ""
    return Ending(WOULD_RUN, "; ".join(filter(None, [first and f"after {first}", retired])))


def _carry_out(site: Site, cell: Cell, shard: SampleShard | None, judged: bool, budget: Budget | None = None) -> Ending:
    progress = _Noting(Progress() if cell.baseline else site.progress)
    try:
        job = _ready(replace(site, progress=progress), cell, budget)
        if stored := finished_run(job):
            return Ending(CACHED, run=stored.folder.name)
        if shard:
            run_shard(job, shard)
            return Ending(RAN)
        ending = Ending(RAN, run=run(job, retry=not judged).folder.name)
    except Exception as error:
        ending = ending_of(error, site.progress)
        if cell.baseline and type(error) is VulevalError:
            ending = replace(ending, state=LEFT_OUT)
    return replace(ending, warnings=tuple(progress.warnings))


def _wants_own_process(plan: Plan) -> bool:
    """A model holds on to its GPU's memory, and it or a user's code can take the process down with it."""
    cards = [method.card for method in plan.methods]
    heavy = any(card.extra in ("torch", "graph") or card.is_users_python for card in cards)
    return (heavy or backend_of(plan.method.setup.params) is not None) and not asks_endpoint(plan)


def carry_out(
    site: Site, cell: Cell, budget: Budget | None = None, shard: SampleShard | None = None, judged: bool = False
) -> Ending:
    """The run, or one shard of it. `judged` says that shards have just tried every sample.

    Only a call that is given the command's budget may spend any of it.
    """
    if budget is None and cell.request[MAX_COST] is not None:
        cell = cell.with_values({**cell.request.values, MAX_COST.name: 0.0})
    try:
        if _wants_own_process(cell.plan(site.study(cell.dataset))) and foresee(site, cell).state == WOULD_RUN:
            return in_own_process(_carry_out, site, cell, shard, judged)
    except Exception as error:
        return ending_of(error, site.progress)
    return _carry_out(site, cell, shard, judged, budget)
