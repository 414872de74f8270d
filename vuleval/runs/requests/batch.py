"""All that one `run` command does: its methods, then its ensembles, the name, and the baselines beside them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from vuleval.core.errors import VulevalError
from vuleval.core.spending import Budget
from vuleval.datasets.study import Study
from vuleval.methods.binding import changes_for, check_changes
from vuleval.methods.registry import ENSEMBLE_CARDS
from vuleval.runs.ensembles.ensemble import Ensemble
from vuleval.runs.planning import RunRequest, make_plans, request_for
from vuleval.runs.requests.naming import check_name, name_run
from vuleval.runs.run import baseline_runs, by_model, gather, run
from vuleval.runs.score import score, scores_of
from vuleval.store.artifacts import Artifact
from vuleval.store.runs import on_earlier_data
from vuleval.store.tables import Row
from vuleval.system.gpu import free_gpu
from vuleval.system.workers import resident
from vuleval.tasks.base.job import Plan
from vuleval.tasks.base.options import MAX_COST, SEED
from vuleval.tasks.registry import task_named


def plans_of(study: Study, request: RunRequest, budget: Budget) -> list[Plan]:
    """Of its methods, which do not get the parameters that are meant for an ensemble."""
    if not request.methods:
        return []
    cards = [ENSEMBLE_CARDS[text.partition(":")[0]] for text in request.ensembles]
    theirs = {key for key, value in request.changes.items() if any(changes_for(it, {key: value}) for it in cards)}
    changes = {key: value for key, value in request.changes.items() if key not in theirs}
    return make_plans(study, replace(request, changes=changes), budget)


def ensembles_of(study: Study, request: RunRequest, fresh: Collection[str] = ()) -> list[Ensemble]:
    seeded = [request, *(replace(request, values={**request.values, SEED.name: seed}) for seed in request.more_seeds)]
    found = [Ensemble.of(study, text, each, fresh) for text in request.ensembles for each in seeded]
    if found and not request.methods:
        check_changes([card for each in found for card in each.settable], request.changes)
    return found


def _beside(study: Study, ensemble: Ensemble) -> Iterator[Artifact]:
    """Its members, and the baselines if the dataset still gives their sample."""
    yield from ensemble.members
    if not on_earlier_data(study.dataset, ensemble.members):
        facts = ensemble.key.params
        sample = {each.name: facts.get(each.name) for each in task_named(facts["task"]).options if each.picks_sample}
        plain = task_named(facts["task"]).plain.name
        there = [each.summary["method"] for each in ensemble.members if each.summary["task"] == plain]
        yield from baseline_runs(study, request_for(plain, there, **sample))


def _run_plans(study: Study, plans: Sequence[Plan], errors: dict[str, VulevalError]) -> dict[int, Artifact]:
    ended = {}
    for group in by_model(dict(enumerate(plans))):
        with resident.released():
            for place in group:
                job = gather(study, plans[place])
                try:
                    ended[place] = run(job)
                except VulevalError as error:
                    # One method's failure stops no other. The frames that it came through would keep its model.
                    error.__cause__ = error.__context__ = None
                    errors.setdefault(str(error), error.with_traceback(None))
                free_gpu()
    return dict(sorted(ended.items()))


def run_request(
    study: Study, request: RunRequest, baselines: bool = True, name: str | None = None, yes: bool = False
) -> tuple[list[Row], list[VulevalError]]:
    """The scores of the methods that ran, those asked for first, and why the others did not."""
    if name is not None:
        check_name(study, request, name)
    budget, errors = Budget(request[MAX_COST]), dict[str, VulevalError]()
    ended = _run_plans(study, plans_of(study, request, budget), errors)
    runs, combined = list(ended.values()), []
    try:
        # After a failure, a method's name would mean an older run of it.
        for ensemble in () if errors else ensembles_of(study, request, [made.folder.name for made in runs]):
            runs.append(ensemble.run(budget, yes))
            combined.append(ensemble)
    except VulevalError as error:
        errors.setdefault(str(error), error)
    # The controls of a method that failed do not get its name.
    if name and (0 in ended or combined):
        name_run(study, runs[0], name)
    if baselines:
        runs += baseline_runs(study, request) if ended else ()
        runs += [each for ensemble in combined for each in _beside(study, ensemble)]
    distinct = {made.folder.name: made for made in runs}
    rows = [row for made in distinct.values() for row in scores_of(study, made)]
    if runs:
        score(study, announce=False)
    return rows, list(errors.values())
