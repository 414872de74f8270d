"""What is done for each cell, on this machine or a cluster, whole or in shards. A failure is an ending, not raised.

On a cluster, a method that learns or a retriever is one task. Any other is cut into shards of `shard_size` samples
(2,000 functions, or 20 fixes). A worker takes the shards of one local LLM in a row, and loads it once. A run that
uses a GPU asks for the resource `GPU`, unless `device=cpu`.
"""

import math
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from vuleval.core.dry_runs import Pending, dry_run
from vuleval.core.errors import SetupError, VulevalError
from vuleval.core.progress import Progress
from vuleval.core.spending import Budget
from vuleval.datasets.study import Study
from vuleval.methods.binding import Method
from vuleval.methods.cards.card import backend_of
from vuleval.methods.llm.backends.endpoint import EndpointAccess
from vuleval.methods.llm.backends.interface import LlmSettings
from vuleval.methods.llm.backends.local import local_model
from vuleval.runs.planning import check_runnable
from vuleval.runs.run import as_baseline, by_model, finished_run, gather, run, run_shard
from vuleval.runs.sweeps.grid import CACHED, CANNOT_RUN, FAILED, LEFT_OUT, RAN, WOULD_RUN, Cell, Ending
from vuleval.store.dataset import DatasetFolder
from vuleval.store.runs import make_current
from vuleval.system.workers import resident
from vuleval.system.workers.cluster import Cluster, Lost
from vuleval.system.workers.pool import in_own_process
from vuleval.tasks.base.job import Job, Plan
from vuleval.tasks.base.journals import SampleShard
from vuleval.tasks.base.options import MAX_COST
from vuleval.tasks.registry import task_named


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

    def task(self, label: str, total: int) -> Any:
        return self._shown.task(label, total)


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
        if asks_endpoint(plan):
            EndpointAccess(LlmSettings.of(plan.method.setup.params)).require_key()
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
            make_current(stored)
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


def _is_heavy(method: Method) -> bool:
    """A model holds on to its GPU's memory, and it or a user's code can take the process down with it."""
    return method.card.extra in ("torch", "graph") or method.card.is_users_python


def _as_stream(arguments: tuple[Any, ...], _: None) -> Iterator[Ending]:
    yield _carry_out(*arguments)


def _apart(plan: Plan, *arguments: Any) -> Ending:
    """A language model has a process of its own. The one that runs its retriever must stay for as long."""
    model = local_model(plan.method.setup.params)
    if _is_heavy(plan.method) or not (model and plan.retriever):
        return in_own_process(_carry_out, *arguments)
    # A user's code may be edited between two commands that reach the same worker.
    key = model, plan.retriever.identity, Path.cwd()
    (ending,) = resident.stream(key, "its process", nullcontext, partial(_as_stream, arguments))
    return ending


def carry_out(
    site: Site, cell: Cell, budget: Budget | None = None, shard: SampleShard | None = None, judged: bool = False
) -> Ending:
    """The run, or one shard of it. `judged` says that shards have just tried every sample.

    Only a call that is given the command's budget may spend any of it.
    """
    if budget is None and cell.request[MAX_COST] is not None:
        cell = replace(cell, request=replace(cell.request, values={**cell.request.values, MAX_COST.name: 0.0}))
    try:
        plan = cell.plan(site.study(cell.dataset))
        if not (judged or local_model(plan.method.setup.params)):
            resident.release()
        if any(map(_is_heavy, plan.methods)) and not asks_endpoint(plan) and foresee(site, cell).state == WOULD_RUN:
            return _apart(plan, site, cell, shard, judged)
    except Exception as error:
        return ending_of(error, site.progress)
    return _carry_out(site, cell, shard, judged, budget)


def in_turn(site: Site, cells: Iterable[Cell], budget: Budget) -> Iterator[tuple[Cell, Ending]]:
    """Each cell as it ends, on this machine."""
    for group in by_model({cell: cell.plan(site.study(cell.dataset)) for cell in cells}):
        with resident.released():
            for cell in group:
                yield cell, replace(carry_out(site, cell, budget), warnings=())


def _gpus_of(method: Method) -> int:
    params = method.setup.params
    if backend_of(params) == "vllm":
        return 0 if params["device"] == "cpu" else params["tensor_parallel"]
    return int(backend_of(params) != "endpoint" and str(params.get("device")).startswith(("auto", "cuda")))


def gpus_for(plan: Plan) -> int:
    return max(map(_gpus_of, plan.methods if plan.method.card.repo_input == "context" else [plan.method]))


def shards_for(cell: Cell, plan: Plan, samples: int) -> list[SampleShard]:
    """None for a method that learns: each shard would have to wait for the same training, or repeat it."""
    card, job = plan.method.card, task_named(plan.task).job()
    count = math.ceil(samples / (cell.shard_size or job.shard_size))
    whole = count < 2 or card.learns or not job.has_shards or card.is_trivial
    return [] if whole else [SampleShard(index, count) for index in range(count)]


def _finish(site: Site, cell: Cell, *shards: Ending) -> Ending:
    if broken := next((shard for shard in shards if shard.state not in (RAN, CACHED)), None):
        return broken
    return carry_out(site, cell, judged=bool(shards))


def _ending(result: Ending | Lost) -> Ending:
    if isinstance(result, Lost):
        return Ending(CANNOT_RUN if isinstance(result.error, SetupError) else FAILED, str(result.error))
    return result


def spread(
    cluster: Cluster, site: Site, away: Site, sizes: Mapping[Cell, int], budget: Budget
) -> Iterator[tuple[Cell, Ending]]:
    """Each cell as it ends. `sizes` has its number of samples, and `away` is the site as a worker sees it.

    An endpoint is asked from here. So one process holds the keys and counts every dollar, whatever befalls a worker.
    """
    plans = {cell: cell.plan(site.study(cell.dataset)) for cell in sizes}
    sent, jobs = [cell for cell in sizes if not asks_endpoint(plans[cell])], []
    turns = {cell: turn for turn, group in enumerate(by_model(plans)) for cell in group}
    sent.sort(key=turns.__getitem__)
    for cell in sent:
        submit = partial(cluster.submit, gpus=gpus_for(plans[cell]), turn=turns[cell])
        shards = shards_for(cell, plans[cell], sizes[cell])
        parts = [submit(carry_out, away, cell, None, shard) for shard in shards]
        jobs.append(submit(_finish, away, cell, *parts))
    in_shards = sum(len(job.parts) for job in jobs)
    site.progress.note(
        f"sweep: {len(sent):,} runs go to the workers" + f", with {in_shards:,} shards" * bool(in_shards)
    )
    cluster.warn_of_unmet(jobs)
    yield from in_turn(site, (cell for cell in sizes if asks_endpoint(plans[cell])), budget)
    for index, result in cluster.as_they_end(jobs):
        yield sent[index], _ending(result)


def foresee_on(cluster: Cluster, site: Site, firsts: Mapping[Cell, str | None]) -> dict[Cell, Ending]:
    """Asks the workers that would do the work, as they may have other programs. An endpoint is not theirs to ask."""
    plans = {cell: cell.without_home().plan(site.study(cell.dataset)) for cell in firsts}
    sent = [cell for cell in firsts if not asks_endpoint(plans[cell])]
    jobs = [cluster.submit(foresee, site, cell, firsts[cell], gpus=gpus_for(plans[cell])) for cell in sent]
    return {sent[index]: _ending(result) for index, result in cluster.as_they_end(jobs)}
