"""Carries out all that one `run` command asks for."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from vuleval.core.errors import VulevalError
from vuleval.datasets.study import Study
from vuleval.runs.baselines import baseline_runs
from vuleval.runs.planning import RunRequest, make_plans
from vuleval.runs.run import run
from vuleval.runs.score import score, scores_of
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row
from vuleval.tasks.base.inputs import gather


@dataclass
class Done:
    """The scores of the methods that ran, those asked for first, and why the others did not."""

    rows: list[Row] = field(default_factory=list)
    errors: list[VulevalError] = field(default_factory=list)


def _scores(study: Study, runs: Sequence[Artifact]) -> list[Row]:
    distinct = {made.folder.name: made for made in runs}
    return [row for made in distinct.values() for row in scores_of(study, made)]


def run_request(study: Study, request: RunRequest, baselines: bool = True) -> Done:
    """One method's failure stops no other."""
    done, runs = Done(), []
    for plan in make_plans(study, request):
        inputs = gather(study, plan)
        try:
            runs.append(run(study, plan, inputs))
        except VulevalError as error:
            done.errors += [error] if str(error) not in map(str, done.errors) else []
    if runs:
        done.rows = _scores(study, [*runs, *(baseline_runs(study, request) if baselines else ())])
        score(study, announce=False)
    return done
