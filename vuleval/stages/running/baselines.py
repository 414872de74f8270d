"""The trivial detectors that stand in every detection table, asked for or not."""

from collections.abc import Iterator
from dataclasses import replace

from vuleval.core.errors import VulevalError
from vuleval.core.progress import Progress
from vuleval.metrics.names import BASELINES
from vuleval.stages.planning.inputs import gather
from vuleval.stages.planning.plans import RunRequest, make_plans
from vuleval.stages.runner import Study
from vuleval.stages.running.run import run
from vuleval.store.artifacts import Artifact

# Nobody asked for these, so they must not take long.
_MOST_TRAINING_FUNCTIONS = 50_000


def baseline_runs(study: Study, request: RunRequest) -> Iterator[Artifact]:
    """On the request's sample, at function level, so that they need no dependencies and serve both levels."""
    if request.task not in ("function", "repo", "type"):
        return
    task = "function" if request.task == "repo" else request.task
    quiet = replace(study, progress=Progress(), announced=set())
    # The fields that choose the sample stay.
    plain = replace(
        request, task=task, context=None, retriever=None, k=None, seed=0, more_seeds=(), changes={}, trials=1,
        max_cost=None, train_on=None, train_limit=None, pairs=False, perturb=False,
    )  # fmt: skip
    for name in BASELINES:
        if name in request.methods and request.task == task:
            continue
        try:
            (plan,) = make_plans(quiet, replace(plain, methods=[name]))
            inputs = gather(quiet, plan)
            sizes = {part["part"]: part["functions"] for part in inputs.split.summary["parts"]}
            if plan.method.card.learns and sizes.get("train", 0) > _MOST_TRAINING_FUNCTIONS:
                plan = replace(plan, train_limit=_MOST_TRAINING_FUNCTIONS)
            with study.progress.task(f"baseline {name}", 1):
                made = run(quiet, plan, inputs)
        except VulevalError:
            # The sample has no training part, or one of a single class. Its table then shows the constant ones alone.
            continue
        yield made
