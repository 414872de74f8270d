"""Checks a request, and turns it into one plan for each method and seed before any long work starts."""

from dataclasses import replace

from vuleval.core.choices import SPLITS
from vuleval.core.errors import UsageError
from vuleval.core.interfaces import Setup
from vuleval.core.spending import Budget
from vuleval.datasets.study import Study
from vuleval.methods.binding import Method, changes_for, check_changes
from vuleval.methods.cards.card import Card
from vuleval.methods.registry import find_card
from vuleval.runs.request import RunRequest
from vuleval.store.dataset import find_dataset
from vuleval.tasks.base.job import Plan
from vuleval.tasks.base.options import MAX_COST, PROTOCOL, RETRIEVER, SEED, SPLIT, TRAIN_ON, Values, without
from vuleval.tasks.registry import task_named


def _home(study: Study, text: str) -> str:
    """`NAME:SPLIT`, from that or from `NAME`, which means the split that the dataset remembers."""
    name, _, by = text.partition(":")
    dataset = find_dataset(study.dataset.workspace, name)
    if name == study.dataset.name:
        raise UsageError(f"--train-on {name} is the dataset under test. Leave it out, or pick that one with -d.")
    by = by or dataset.settings["by"]
    if by not in SPLITS:
        raise UsageError(f"--train-on {text}: '{by}' gives no training part. Write {name}:{'|'.join(SPLITS)}.")
    return f"{name}:{by}"


def _check_training(values: Values, card: Card, retrievers: list[Card]) -> None:
    elsewhere = TRAIN_ON.of(values)
    here = retrievers if elsewhere else [card, *retrievers]
    if SPLIT.of(values) == "none" and (learner := next((each.name for each in here if each.learns), None)):
        remedy = "Pick another --split" + ", or --train-on another dataset" * (card.learns and not elsewhere)
        raise UsageError(f"{learner} learns, and --split none leaves it no training part. {remedy}.")


def plans_for(study: Study, request: RunRequest, budget: Budget) -> list[Plan]:
    """For the request's first seed, whether or not this machine can run them."""
    task, remembered, cards = task_named(request.task), study.dataset.settings, request.cards()
    values = {SPLIT.name: remembered["by"], PROTOCOL.name: remembered["protocol"], **task.filled(request.values)}
    if home := request[TRAIN_ON]:
        values[TRAIN_ON.name] = _home(study, home)
        if not any(card.learns for card in cards):
            raise UsageError("--train-on has no effect, as none of these methods learns.")
    retrievers = [find_card("retriever", name) for name in [RETRIEVER.of(values)] if name]
    check_changes(cards + retrievers, request.changes)

    def bind(card: Card) -> Method:
        protocol, shared = values[PROTOCOL.name], study.dataset.shared_cache_dir
        params = card.resolve(protocol, changes_for(card, request.changes))
        setup = Setup(params, task.name, protocol, request[SEED], study.jobs, study.progress, shared, budget=budget)
        return Method(card, task.told(setup))

    retriever, plans = next(map(bind, retrievers), None), []
    for card in cards:
        if card.tasks and task.name not in card.tasks:
            reason = f": {card.why_only}" if card.why_only else ""
            raise UsageError(f"{card.name} does not run --task {task.name}{reason}. Use --task {card.tasks[0]}.")
        task.check(values, card)
        _check_training(values, card, retrievers)
        own = without(values, MAX_COST, *task.idle(values, card))
        plans.append(Plan(task.name, bind(card), task.options, own, retriever if RETRIEVER.of(own) else None))
    return plans


def check_runnable(study: Study, plan: Plan) -> None:
    """A missing program or checkpoint should stop the command now, and not after the dataset is built."""
    for method in plan.methods:
        _ = method.identity
    if plan.method.card.retired and not plan.method.stand_in:
        study.progress.warn(f"{plan.method.card.name} is retired: {plan.method.card.retired}")


def make_plans(study: Study, request: RunRequest) -> list[Plan]:
    """All of them share one budget."""
    budget, plans = Budget(request[MAX_COST]), []
    for seed in dict.fromkeys([request[SEED], *request.more_seeds]):
        plans += plans_for(study, replace(request, values={**request.values, SEED.name: seed}), budget)
    for plan in plans:
        check_runnable(study, plan)
    return plans
