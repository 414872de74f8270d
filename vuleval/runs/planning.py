"""Checks what a user asks of `run`, and turns it into one plan for each method and seed before any long work starts."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import Any

from vuleval.core.choices import SPLITS, checked
from vuleval.core.errors import UsageError, unknown_name
from vuleval.core.interfaces import Isolation, Setup
from vuleval.core.resources import configs_dir
from vuleval.core.secrets import STAND_IN
from vuleval.core.spending import Budget
from vuleval.datasets.study import Study
from vuleval.methods.binding import Method, changes_for, check_changes
from vuleval.methods.cards.card import Card, backend_of
from vuleval.methods.registry import find_card, is_ensemble
from vuleval.store.dataset import find_dataset, repositories
from vuleval.system.isolation import sandbox
from vuleval.tasks.base.job import Plan
from vuleval.tasks.base.options import (
    AFTER,
    CUTOFF,
    ISOLATE,
    MAX_COST,
    PRESET,
    PROTOCOL,
    RETRIEVER,
    SEED,
    SPLIT,
    TRAIN_ON,
    TRIALS,
    Option,
    T,
    Values,
    without,
)
from vuleval.tasks.registry import DEFAULT_TASK, all_tasks, run_options, task_named


@dataclass(frozen=True)
class RunRequest:
    """Made by `request_for`. Two that ask for the same are equal, whether from a command, Python or a sweep."""

    task: str
    methods: Sequence[str | Card]
    values: Values = field(default_factory=dict)
    # Of the cards' parameters, as `--set` names them.
    changes: Mapping[str, Any] = field(default_factory=dict)
    # Every method is run again with each of these.
    more_seeds: Sequence[int] = ()
    # Such as `vote:RUN,RUN`. They have no plan, and are made after the methods.
    ensembles: Sequence[str] = ()

    def __getitem__(self, option: Option[T]) -> T:
        return option.of(self.values)

    def cards(self) -> list[Card]:
        """With the controls that the options call for, each once."""
        task = task_named(self.task)
        methods = (*self.methods, *task.controls(self.values))
        cards = [method if isinstance(method, Card) else find_card(task.method_kind, method) for method in methods]
        return [task.adapted(card) for index, card in enumerate(cards) if card not in cards[:index]]


def _cutoff(request: RunRequest, card: Card) -> str:
    """Empty for a method that has none. A language model must have one, as the option is meant for it."""
    params = card.resolve(changes=changes_for(card, request.changes))
    cutoff = "" if Method(card, Setup(params)).stand_in else card.training_cutoff
    if not cutoff and backend_of(params):
        raise UsageError(
            f"--after {CUTOFF}: the cut-off of {params.get('model') or card.name} is not known. "
            "Give the day, as in --after 2025-06-30, or write a card with a training_cutoff."
        )
    return cutoff and date.fromisoformat(cutoff).isoformat()


def _days(request: RunRequest, card: Card | None = None) -> list[str | None]:
    """What `--after` stands for. A method without a cut-off of its own takes each of the others'."""
    if request[AFTER] != CUTOFF:
        return [request[AFTER]]
    if card and (own := _cutoff(request, card)):
        return [own]
    if not (days := sorted({_cutoff(request, each) for each in request.cards()} - {""})):
        raise UsageError(f"--after {CUTOFF}: no method here has a training cut-off. Give a day, such as 2025-06-30.")
    return list(days)


def _with_day(request: RunRequest) -> RunRequest:
    """A day has one spelling, so that it gives one run however it was asked for."""
    if not request[AFTER] or len(days := _days(request)) > 1:
        return request
    try:
        return replace(request, values={**request.values, AFTER.name: date.fromisoformat(str(days[0])).isoformat()})
    except ValueError:
        raise UsageError(f"--after {request[AFTER]}: give a day such as 2025-06-30, or '{CUTOFF}'.") from None


def _misplaced(option: Option[Any]) -> UsageError:
    owners = [task for task in all_tasks().values() if option.name in (own.name for own in task.options)]
    whose = " and ".join(f"--task {task.name}" for task in owners)
    if owners == [task for task in all_tasks().values() if task.method_kind == "detector"]:
        whose = "detectors"
    return UsageError(f"{option.flag} belongs to {whose}. {option.instead}")


def _with_preset(request: RunRequest, name: str, keep_trials: bool) -> RunRequest:
    """A preset is a paper's settings for language models. What the user has set stays as it is."""
    presets = tomllib.loads((configs_dir() / "presets.toml").read_text(encoding="utf-8"))
    if name not in presets:
        raise unknown_name("preset", name, presets)
    if not any(map(PRESET.affects, request.cards())):
        raise UsageError("--preset belongs to language models. Leave it out, or add one to --method.")
    trials = {} if keep_trials else {TRIALS.name: presets[name]["trials"]}
    return replace(request, values={**request.values, **trials}, changes=presets[name]["params"] | {**request.changes})


def request_for(
    task: str, methods: Sequence[str | Card], changes: Mapping[str, Any] | None = None, **given: Any
) -> RunRequest:
    """`given` are options by name. None stands for one that was left out."""
    own, values = {option.name: option for option in task_named(task).options}, {}
    for name, value in given.items():
        option = own.get(name) or run_options()[name]
        if option.plural and value:
            value = ",".join(sorted({part.strip().lower() for part in value.split(",")}))
        if value in (None, "", option.default) or (name not in own and value == option.elsewhere):
            continue
        if name not in own:
            raise _misplaced(option)
        values[name] = checked(name, value, option.kind) if isinstance(option.kind, tuple) else value
    preset = values.pop(PRESET.name, None)
    ensembles = tuple(str(each) for each in methods if is_ensemble(each) and task_named(task).is_binary)
    plain = tuple(each for each in methods if each not in ensembles)
    request = RunRequest(task, plain, values, changes or {}, ensembles=ensembles)
    return _with_day(_with_preset(request, preset, given.get(TRIALS.name) is not None) if preset else request)


def baseline_requests(request: RunRequest) -> list[RunRequest]:
    """On the request's sample. They run as its plain task, so that they need no dependencies and serve both."""
    task = task_named(request.task).plain
    sample = {option.name: request[option] for option in task.options if option.picks_sample}
    samples: list[dict[str, Any]] = [sample | {AFTER.name: day} for day in _days(request)]
    return [request_for(task.name, (name,), **each) for each in samples for name in task.baselines]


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


def _with_isolation(study: Study, plan: Plan) -> Plan:
    """The plan names what will hold, so that asking for a default changes no key."""
    setup, wanted, workspace = plan.method.setup, plan[ISOLATE], study.dataset.workspace
    if not setup.scans_trees and wanted != "on":
        return replace(plan, values=without(plan.values, ISOLATE))
    if not wanted and (problem := sandbox.problem()):
        text = f"cmd: methods are not isolated, and so could look up the answers: {problem}."
        if text not in study.announced:
            study.announced.add(text)
            study.progress.warn(text)
        wanted = "off"
    isolation = None if wanted == "off" else Isolation(workspace, partial(repositories, workspace))
    method = replace(plan.method, setup=replace(setup, isolation=isolation))
    return replace(plan, method=method, values={**plan.values, ISOLATE.name: wanted or "on"})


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
        return Method(card, task.told(replace(setup, reads_dir=study.dataset.reads_dir)))

    retriever, plans = next(map(bind, retrievers), None), []
    for card in cards:
        if not task.admits(card):
            reason, other = f": {card.why_only}" if card.why_only else "", next(iter(card.tasks), DEFAULT_TASK)
            raise UsageError(f"{card.name} does not run --task {task.name}{reason}. Use --task {other}.")
        task.check(values, card)
        _check_training(values, card, retrievers)
        own = without(values, MAX_COST, *task.idle(values, card))
        for day in _days(request, card):
            dated = own | {AFTER.name: day} if day else own
            plan = Plan(task.name, bind(card), task.options, dated, retriever if RETRIEVER.of(own) else None)
            plans.append(_with_isolation(study, plan) if ISOLATE.affects(card) else plan)
    return plans


def _check_secrets(study: Study, method: Method) -> None:
    card = method.card
    if card.entry.startswith("cmd:"):
        remedy = """Have your program read it from a variable, and pass that on with --set 'env=["MY_API_KEY"]'."""
    elif "api_key_env" in card.params:
        remedy = "Put it in an environment variable, and name that with --set api_key_env=MY_API_KEY."
    else:
        remedy = "Have your code read it from an environment variable."
    # Or else a repeated command would send the stand-in, and store the answers as those of the real key.
    if found := STAND_IN.search(f"{card.entry} {method.setup.params}"):
        raise UsageError(f"{card.name}: {found[0]} stands for a secret that was not stored. Put it back. {remedy}")
    text = f"{card.name} is given what looks like a secret, which is hidden in all that is stored. {remedy}"
    if method.secrets and text not in study.announced:
        study.announced.add(text)
        study.progress.warn(text)


def check_runnable(study: Study, plan: Plan) -> None:
    """A missing program or checkpoint should stop the command now, and not after the dataset is built."""
    for method in plan.methods:
        _check_secrets(study, method)
        _ = method.identity
    if plan.method.card.retired and not plan.method.stand_in:
        study.progress.warn(f"{plan.method.card.name} is retired: {plan.method.card.retired}")


def make_plans(study: Study, request: RunRequest, budget: Budget | None = None) -> list[Plan]:
    """All of them share one budget."""
    budget, plans = budget or Budget(request[MAX_COST]), []
    for seed in dict.fromkeys([request[SEED], *request.more_seeds]):
        plans += plans_for(study, replace(request, values={**request.values, SEED.name: seed}), budget)
    for plan in plans:
        check_runnable(study, plan)
    return plans
