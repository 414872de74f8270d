"""The trivial detectors that stand in every detection table, asked for or not."""

from collections.abc import Iterator
from dataclasses import replace

from vuleval.core.errors import VulevalError
from vuleval.core.progress import Progress
from vuleval.datasets.study import Study
from vuleval.metrics.names import BASELINES
from vuleval.runs.planning import Plan, RunRequest, make_plans
from vuleval.runs.run import run
from vuleval.store.artifacts import Artifact
from vuleval.store.manifests import DamagedError, NewerVersionError
from vuleval.tasks.base.inputs import Inputs, gather

# Nobody asked for these, so they must not take long.
_MOST_TRAINING_FUNCTIONS = 50_000


def baseline_requests(request: RunRequest) -> list[RunRequest]:
    """On the request's sample, at function level, so that they need no dependencies and serve both levels."""
    if request.task not in ("function", "repo", "type"):
        return []
    task = "function" if request.task == "repo" else request.task
    # The fields that choose the sample stay.
    plain = replace(
        request, task=task, context=None, retriever=None, k=None, seed=0, more_seeds=(), changes={}, trials=1,
        max_cost=None, train_on=None, train_limit=None, pairs=False, perturb=False,
    )  # fmt: skip
    return [replace(plain, methods=(name,)) for name in BASELINES]


def within_bounds(plan: Plan, inputs: Inputs) -> Plan:
    sizes = {part["part"]: part["functions"] for part in inputs.split.summary["parts"]}
    too_many = plan.method.card.learns and sizes.get("train", 0) > _MOST_TRAINING_FUNCTIONS
    return replace(plan, train_limit=_MOST_TRAINING_FUNCTIONS) if too_many else plan


def baseline_runs(study: Study, request: RunRequest) -> Iterator[Artifact]:
    quiet = replace(study, progress=Progress(), announced=set())
    for plain in baseline_requests(request):
        if plain.methods[0] in request.methods and request.task == plain.task:
            continue
        try:
            (plan,) = make_plans(quiet, plain)
            inputs = gather(quiet, plan)
            with study.progress.task(f"baseline {plain.methods[0]}", 1):
                made = run(quiet, within_bounds(plan, inputs), inputs)
        except (DamagedError, NewerVersionError):
            raise
        except VulevalError:
            # The sample has no training part, or one of a single class. Its table then shows the constant ones alone.
            continue
        yield made
