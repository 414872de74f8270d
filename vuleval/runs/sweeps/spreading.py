"""Gives a sweep's cells to a cluster: as whole runs, or as shards of their samples."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from vuleval.core.errors import SetupError
from vuleval.core.spending import Budget
from vuleval.methods.binding import Method
from vuleval.methods.cards.card import backend_of
from vuleval.runs.sweeps.cells import CACHED, CANNOT_RUN, FAILED, RAN, Cell, Ending
from vuleval.runs.sweeps.work import Site, asks_endpoint, carry_out, foresee
from vuleval.system.workers.cluster import Cluster, Lost
from vuleval.tasks.base.job import Plan
from vuleval.tasks.base.journals import SampleShard
from vuleval.tasks.registry import task_named


def _gpus_of(method: Method) -> int:
    params = method.setup.params
    if backend_of(params) == "vllm":
        return params["tensor_parallel"]
    return int(backend_of(params) != "endpoint" and str(params.get("device")).startswith(("auto", "cuda")))


def gpus_for(plan: Plan) -> int:
    return max(map(_gpus_of, plan.methods if plan.method.card.repo_input == "context" else [plan.method]))


def shards_for(cell: Cell, plan: Plan, functions: int) -> list[SampleShard]:
    """None for a method that learns: each shard would have to wait for the same training, or repeat it."""
    card, count = plan.method.card, math.ceil(functions / cell.shard_size)
    whole = count < 2 or card.learns or not task_named(plan.task).job().has_shards or card.is_trivial
    return [] if whole else [SampleShard(index, count) for index in range(count)]


def _finish(site: Site, cell: Cell, *shards: Ending) -> Ending:
    if broken := next((shard for shard in shards if shard.state not in (RAN, CACHED)), None):
        return broken
    return carry_out(site, cell, judged=bool(shards))


def _ending(result: Ending | Lost) -> Ending:
    if isinstance(result, Lost):
        return Ending(CANNOT_RUN if isinstance(result.error, SetupError) else FAILED, str(result.error))
    return result


def _plan(site: Site, cell: Cell) -> Plan:
    return cell.plan(site.study(cell.dataset))


def spread(
    cluster: Cluster, site: Site, away: Site, sizes: Mapping[Cell, int], budget: Budget
) -> Iterator[tuple[Cell, Ending]]:
    """Each cell as it ends. `sizes` has its number of test functions, and `away` is the site as a worker sees it.

    An endpoint is asked from here. So one process holds the keys and counts every dollar, whatever befalls a worker.
    """
    plans = {cell: _plan(site, cell) for cell in sizes}
    sent, jobs = [cell for cell in sizes if not asks_endpoint(plans[cell])], []
    for cell in sent:
        gpus, shards = gpus_for(plans[cell]), shards_for(cell, plans[cell], sizes[cell])
        parts = [cluster.submit(carry_out, away, cell, None, shard, gpus=gpus) for shard in shards]
        jobs.append(cluster.submit(_finish, away, cell, *parts, gpus=gpus))
    in_shards = sum(len(job.parts) for job in jobs)
    site.progress.note(
        f"sweep: {len(sent):,} runs go to the workers" + f", with {in_shards:,} shards" * bool(in_shards)
    )
    cluster.warn_of_unmet(jobs)
    for cell in (cell for cell in sizes if asks_endpoint(plans[cell])):
        yield cell, replace(carry_out(site, cell, budget), warnings=())
    for index, result in cluster.as_they_end(jobs):
        yield sent[index], _ending(result)


def foresee_on(cluster: Cluster, site: Site, firsts: Mapping[Cell, str | None]) -> dict[Cell, Ending]:
    """Asks the workers that would do the work, as they may have other programs than this machine."""
    plans = {cell: _plan(site, cell.without_home()) for cell in firsts}
    sent: Sequence[Cell] = [cell for cell in firsts if not asks_endpoint(plans[cell])]
    jobs = [cluster.submit(foresee, site, cell, firsts[cell], gpus=gpus_for(plans[cell])) for cell in sent]
    found = {sent[index]: _ending(result) for index, result in cluster.as_they_end(jobs)}
    return {cell: found.get(cell) or foresee(site, cell, first) for cell, first in firsts.items()}
