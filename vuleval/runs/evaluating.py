"""Carries out all that one `run` command asks for, and the baselines beside it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from vuleval.core.errors import VulevalError
from vuleval.core.progress import Progress
from vuleval.datasets.study import Study
from vuleval.runs.planning import make_plans
from vuleval.runs.request import RunRequest, baseline_requests
from vuleval.runs.run import gather, run
from vuleval.runs.score import score, scores_of
from vuleval.store.artifacts import Artifact
from vuleval.store.atomic import DamagedError, NewerVersionError
from vuleval.store.tables import Row
from vuleval.tasks.base.job import Job
from vuleval.tasks.base.options import TRAIN_LIMIT

# Nobody asked for a baseline, so it must not take long.
_MOST_TRAINING_FUNCTIONS = 50_000


@dataclass
class Done:
    """The scores of the methods that ran, those asked for first, and why the others did not."""

    rows: list[Row] = field(default_factory=list)
    errors: list[VulevalError] = field(default_factory=list)


def as_baseline(job: Job) -> Job:
    sizes = {part["part"]: part["functions"] for part in job.inputs.split.summary["parts"]}
    if not job.plan.method.card.learns or sizes.get("train", 0) <= _MOST_TRAINING_FUNCTIONS:
        return job
    return replace(job, plan=replace(job.plan, values={**job.plan.values, TRAIN_LIMIT.name: _MOST_TRAINING_FUNCTIONS}))


def baseline_runs(study: Study, request: RunRequest) -> Iterator[Artifact]:
    quiet = replace(study, progress=Progress(), announced=set())
    for plain in baseline_requests(request):
        if plain.methods[0] in request.methods and request.task == plain.task:
            continue
        try:
            (plan,) = make_plans(quiet, plain)
            job = as_baseline(gather(quiet, plan))
            with study.progress.task(f"baseline {plain.methods[0]}", 1):
                made = run(job)
        except (DamagedError, NewerVersionError):
            raise
        except VulevalError:
            # The sample has no training part, or one of a single class. Its table then shows the constant ones alone.
            continue
        yield made


def run_request(study: Study, request: RunRequest, baselines: bool = True) -> Done:
    """One method's failure stops no other."""
    done, runs = Done(), []
    for plan in make_plans(study, request):
        job = gather(study, plan)
        try:
            runs.append(run(job))
        except VulevalError as error:
            done.errors += [error] if str(error) not in map(str, done.errors) else []
    if runs:
        runs += baseline_runs(study, request) if baselines else ()
        distinct = {made.folder.name: made for made in runs}
        done.rows = [row for made in distinct.values() for row in scores_of(study, made)]
        score(study, announce=False)
    return done
