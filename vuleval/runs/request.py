"""What a user asks of `run`: from the command line, from Python or from a sweep."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from vuleval.core.choices import checked
from vuleval.core.errors import UsageError, unknown_name
from vuleval.core.resources import configs_dir
from vuleval.methods.cards.card import Card
from vuleval.methods.registry import find_card
from vuleval.tasks.base.options import PRESET, TRIALS, Option, T, Values
from vuleval.tasks.registry import all_tasks, run_options, task_named


@dataclass(frozen=True)
class RunRequest:
    """Made by `request_for`. Two that ask for the same are equal, however they were spelled."""

    task: str
    methods: Sequence[str | Card]
    values: Values = field(default_factory=dict)
    # Of the cards' parameters, as `--set` names them.
    changes: Mapping[str, Any] = field(default_factory=dict)
    # Every method is run again with each of these.
    more_seeds: Sequence[int] = ()

    def __getitem__(self, option: Option[T]) -> T:
        return option.of(self.values)

    def cards(self) -> list[Card]:
        """With the controls that the options call for, each once."""
        task = task_named(self.task)
        methods = (*self.methods, *task.controls(self.values))
        cards = [method if isinstance(method, Card) else find_card(task.method_kind, method) for method in methods]
        return [card for index, card in enumerate(cards) if card not in cards[:index]]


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
    request = RunRequest(task, methods, values, changes or {})
    return _with_preset(request, preset, given.get(TRIALS.name) is not None) if preset else request


def baseline_requests(request: RunRequest) -> list[RunRequest]:
    """On the request's sample. They run as its plain task, so that they need no dependencies and serve both."""
    task = task_named(request.task).plain
    sample = {option.name: request[option] for option in task.options if option.picks_sample}
    return [request_for(task.name, (name,), **sample) for name in task.baselines]
