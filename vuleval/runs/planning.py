"""What the user asks of `run`, checked and turned into one plan per method before any long work starts."""

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from vuleval.core.errors import UsageError
from vuleval.core.interfaces import Setup
from vuleval.core.spending import Budget
from vuleval.datasets.study import Study
from vuleval.methods.binding import Method, changes_for, check_changes
from vuleval.methods.cards.card import Card
from vuleval.methods.registry import find_card
from vuleval.tasks.base.transfer import TrainOn, train_on
from vuleval.tasks.detection.selection import TYPE_TASK, Selection

DEFAULT_RETRIEVER = "jaccard"
DEFAULT_K = 3
ORACLE_CONTROL = "has_context"


@dataclass(frozen=True)
class RunRequest:
    """None means the dataset's remembered setting, or the task's default."""

    task: str
    methods: Sequence[str | Card]
    split: str | None = None
    protocol: str | None = None
    context: str | None = None
    retriever: str | None = None
    k: int | None = None
    seed: int = 0
    limit: int | None = None
    train_limit: int | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)
    trials: int = 1
    # Dollars that all of the methods together may spend.
    max_cost: float | None = None
    # Every method is run again with each of these.
    more_seeds: Sequence[int] = ()
    train_on: str | None = None
    # Also judge each vulnerable function's fixed version.
    pairs: bool = False
    # Also judge each function without its comments and local names.
    perturb: bool = False
    views: Sequence[str] = ()
    scope: str | None = None


@dataclass(frozen=True)
class Plan:
    """One run. A setting that has no effect on it is None."""

    task: str
    method: Method
    split: str
    protocol: str
    seed: int
    limit: int | None = None
    train_limit: int | None = None
    # `predicted`, `upper`, or `tree` for a tool that reads the project itself.
    context: str | None = None
    retriever: Method | None = None
    k: int | None = None
    trials: int = 1
    train_on: TrainOn | None = None
    pairs: bool = False
    perturb: bool = False
    selection: Selection = field(default_factory=Selection)

    @property
    def reads_context(self) -> bool:
        return self.task == "repo" and self.method.card.repo_input == "context"

    def command(self, dataset: str) -> str:
        options = {
            "-d": dataset,
            "--task": self.task,
            "--method": self.method.card.reference,
            "--split": self.split,
            "--protocol": self.protocol,
            "--context": self.context if self.context != "tree" else None,
            "--retriever": self.retriever and self.retriever.card.reference,
            "-k": self.k,
            "--seed": self.seed,
            **{f"--{name}": value for name, value in self.selection.settings.items()},
            "--limit": self.limit,
            "--train-limit": self.train_limit,
            "--train-on": self.train_on,
            "--trials": self.trials if self.trials > 1 else None,
        }
        words = [word for flag, value in options.items() if value is not None for word in (flag, str(value))]
        words += ["--pairs"] * self.pairs + ["--perturb"] * self.perturb
        for key, value in self.method.changes.items():
            # A bare key would also change the retriever's parameter of that name.
            shared = self.retriever and key in self.retriever.card.params
            words += ["--set", f"{self.method.card.name}.{key}={value}" if shared else f"{key}={value}"]
        if self.retriever:
            name = self.retriever.card.name
            words += [
                word for key, text in self.retriever.changes.items() for word in ("--set", f"{name}.{key}={text}")
            ]
        return shlex.join(["vuleval", "run", *words])


def _check_options(request: RunRequest) -> None:
    if request.trials > 1 and request.task == "dependency":
        raise UsageError("--trials belongs to detectors. To repeat a retriever, change --seed.")
    if request.train_on is not None and request.task == "dependency":
        raise UsageError("--train-on belongs to detectors. Leave it out, or change the task.")
    if request.max_cost is not None and not 0 <= request.max_cost < math.inf:
        raise UsageError("--max-cost takes dollars, such as 2.50.")
    if (request.pairs or request.perturb) and request.task not in ("function", "repo"):
        raise UsageError("--pairs and --perturb belong to --task function and --task repo.")
    retrieval = {"--retriever": request.retriever, "-k": request.k}
    for flag, value in ({"--context": request.context} | retrieval).items():
        if value is not None and request.task != "repo":
            raise UsageError(f"{flag} belongs to --task repo. Leave it out, or change the task.")
        if value is not None and flag in retrieval and request.context == "upper":
            raise UsageError(f"{flag} has no effect with --context upper, which gives all related dependencies.")


def _cards(request: RunRequest) -> list[Card]:
    kind = "retriever" if request.task == "dependency" else "detector"
    cards = [method if isinstance(method, Card) else find_card(kind, method) for method in request.methods]
    if request.context == "upper":
        cards.append(find_card(kind, ORACLE_CONTROL))
    return [card for index, card in enumerate(cards) if card not in cards[:index]]


def make_plans(study: Study, request: RunRequest) -> list[Plan]:
    _check_options(request)
    budget = Budget(request.max_cost)
    seeds = dict.fromkeys([request.seed, *request.more_seeds])
    plans = [plan for seed in seeds for plan in _plans(study, replace(request, seed=seed), budget)]
    for plan in plans:
        # A missing program or checkpoint should stop the command now, and not after the dataset is built.
        check_runnable(study, plan)
    return plans


def make_plan(study: Study, request: RunRequest, budget: Budget) -> Plan:
    """Of the request's first method alone, whether or not this machine can run it."""
    _check_options(request)
    return _plans(study, request, budget)[0]


def check_runnable(study: Study, plan: Plan) -> None:
    _ = plan.method.identity, plan.retriever and plan.retriever.identity
    if plan.method.card.retired and not plan.method.stand_in:
        study.progress.warn(f"{plan.method.card.name} is retired: {plan.method.card.retired}")


def _plans(study: Study, request: RunRequest, budget: Budget) -> list[Plan]:
    settings = study.dataset.settings
    by, protocol = request.split or settings["by"], request.protocol or settings["protocol"]

    home = None if request.train_on is None else train_on(study, request.train_on)

    def bind(card: Card) -> Method:
        params = card.resolve(protocol, changes_for(card, request.changes))
        shared = study.dataset.shared_cache_dir
        setup = Setup(params, request.task, protocol, request.seed, study.jobs, study.progress, shared, budget=budget)
        setup = replace(
            setup,
            whole_project=request.task == "repo",
            names_types=request.task == TYPE_TASK,
            ranking_is_scored=request.task == "dependency",
        )
        return Method(card, setup)

    cards = _cards(request)
    context = (request.context or "predicted") if request.task == "repo" else None
    retrievers = [find_card("retriever", request.retriever or DEFAULT_RETRIEVER)] if context == "predicted" else []
    check_changes(cards + retrievers, request.changes)
    if home and not any(card.learns for card in cards):
        raise UsageError("--train-on has no effect, as none of these methods learns.")
    retrieval: dict[str, Any] = {"context": context}
    if retrievers:
        retrieval |= {"retriever": bind(retrievers[0]), "k": request.k or DEFAULT_K}

    plans = []
    for card in cards:
        if card.tasks and request.task not in card.tasks:
            reason = f": {card.why_only}" if card.why_only else ""
            raise UsageError(f"{card.name} does not run --task {request.task}{reason}. Use --task {card.tasks[0]}.")
        if request.task == TYPE_TASK and card.learns:
            raise UsageError(f"{card.name} learns to say yes or no, and cannot name a type. Use --task function.")
        here = retrievers if home else (card, *retrievers)
        if by == "none" and (learner := next((each.name for each in here if each.learns), None)):
            remedy = "Pick another --split" + ", or --train-on another dataset" * (card.learns and not home)
            raise UsageError(f"{learner} learns, and --split none leaves it no training part. {remedy}.")
        given: dict[str, Any] = {"context": "tree"} if context and card.repo_input == "tree" else retrieval
        if (request.pairs or request.perturb) and given["context"] == "tree":
            raise UsageError(
                f"{card.name} reads the real tree, which has no other version of a function. "
                "Use --pairs and --perturb with --task function."
            )
        train_limit = request.train_limit if card.learns else None
        sizes: dict[str, Any] = {"limit": request.limit, "train_limit": train_limit, "trials": request.trials}
        sizes |= {"train_on": home if card.learns else None, "pairs": request.pairs, "perturb": request.perturb}
        sizes["selection"] = Selection.of(request.task, request.views, request.scope)
        plans.append(Plan(request.task, bind(card), by, protocol, request.seed, **sizes, **given))
    return plans
