"""Expands a sweep's grids into distinct cells. A cell is one run, as plain values that can go to another machine."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from vuleval.core.errors import UsageError, unknown_name
from vuleval.core.secrets import hidden
from vuleval.core.spending import Budget
from vuleval.datasets.study import Study
from vuleval.methods.binding import changes_for, check_changes
from vuleval.methods.cards.card import Card
from vuleval.methods.registry import ENSEMBLE_CARDS, find_card, is_card_file, is_ensemble
from vuleval.runs.planning import RunRequest, baseline_requests, plans_for, request_for
from vuleval.runs.sweeps.files import AXES, Entry, SweepFile, Values, placed
from vuleval.tasks.base.job import Plan
from vuleval.tasks.base.options import MAX_COST, RETRIEVER, SEED, SPLIT, TRAIN_LIMIT, TRAIN_ON, TRIALS, without
from vuleval.tasks.registry import DEFAULT_TASK, task_named

CACHED, RAN, WOULD_RUN, CANNOT_RUN, FAILED = "cached", "ran", "would run", "cannot run", "failed"
# Of a baseline that has no place in its table, as when the training part has a single class.
LEFT_OUT = "left out"


@dataclass(frozen=True)
class Cell:
    """`request` names one method and one seed. Two cells with equal requests on one dataset are the same run."""

    dataset: str
    request: RunRequest
    # Whether the sweep is complete without it, if this machine lacks what it needs.
    optional: bool = field(default=False, compare=False)
    # A trivial baseline that nobody asked for.
    baseline: bool = field(default=False, compare=False)
    # None leaves it to the task.
    shard_size: int | None = field(default=None, compare=False)
    where: str = field(default="", compare=False)

    def __hash__(self) -> int:
        return hash((self.dataset, self.request.task, self.method, self.request[SEED]))

    @property
    def method(self) -> str:
        """As it may be shown."""
        return hidden(str((self.request.methods or self.request.ensembles)[0]))

    @property
    def options(self) -> dict[str, Any]:
        """What the sweep says of the run. Of changed parameters it has only the names, as a value may be private."""
        given, changes = self.request.values, self.request.changes
        options = {"task": self.request.task} | {name: given[name] for name in AXES if name in given}
        changed = {"shots": changes.get("shots"), "set": ",".join(sorted(changes.keys() - {"shots"}))}
        return options | {name: value for name, value in changed.items() if value}

    @property
    def setting(self) -> str:
        plain = ("task", "split", "protocol", "context", "retriever")
        return " ".join(
            value if name in plain else name if value is True else f"{name}={value}"
            for name, value in self.options.items()
        )

    def __str__(self) -> str:
        return f"{self.method} ({self.setting})"

    def without_home(self) -> "Cell":
        """As it can be checked before the dataset that it trains on is made."""
        if not self.request[TRAIN_ON]:
            return self
        values = without(self.request.values, TRAIN_ON) | {SPLIT.name: "time"}
        return replace(self, request=replace(self.request, values=values))

    def plan(self, study: Study, budget: Budget | None = None) -> Plan:
        return plans_for(study, self.request, budget or Budget(self.request[MAX_COST]))[0]


@dataclass(frozen=True)
class Ending:
    """What became of a cell, or would."""

    state: str
    detail: str = ""
    # The name of its folder under `runs/`.
    run: str | None = None
    # What a worker had to say, for the command to repeat.
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Overrides:
    """What the command line adds to the file."""

    methods: Sequence[str] = ()
    changes: Mapping[str, str] = field(default_factory=dict)
    # Options that hold for every run, by name.
    values: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Side:
    cell: Cell
    # Score it only on test functions whose text is in no earlier part, and on each text once.
    unseen: bool = False


@dataclass(frozen=True)
class Contrast:
    name: str
    first: Side
    second: Side


def _points(values: Values) -> Iterator[Values]:
    axes = [key for key in AXES if key in values]
    return (dict(zip(axes, point, strict=True)) for point in product(*(values[key] for key in axes)))


class _Expansion:
    def __init__(self, sweep: SweepFile, datasets: Sequence[str], overrides: Overrides) -> None:
        self._sweep, self._overrides = sweep, overrides
        self._defaults: Values = {"dataset": list(datasets), "task": [DEFAULT_TASK]} | sweep.defaults.values
        self._found: dict[tuple[str, str], Card] = {}
        self.cells: list[Cell] = []
        self.contrasts: list[Contrast] = []
        # All that the entry at hand has used.
        self._used_keys: set[str] = set()
        self._used_cards: list[Card] = []

    def _card(self, kind: str, name: str) -> tuple[str, Card]:
        name = str(self._sweep.folder / Path(name).expanduser()) if is_card_file(name) else name
        if (kind, name) not in self._found:
            rule = ENSEMBLE_CARDS[name.partition(":")[0]] if is_ensemble(name) else None
            self._found[kind, name] = rule or find_card(kind, name)
        self._used_cards.append(self._found[kind, name])
        return name, self._found[kind, name]

    def _changes(self, cards: Sequence[Card], own: Mapping[str, str]) -> dict[str, str]:
        """The command line's beat the entry's, which beat the defaults, whether or not they name their method."""
        written = [
            {key: str(self._sweep.folder / text) if text.startswith(("./", "../")) else text for key, text in items}
            for items in (self._defaults.get("set", {}).items(), own.items())
        ]
        changes: dict[str, str] = {}
        for layer in (*written, self._overrides.changes):
            for card in cards:
                prefix = f"{card.name}." if len(cards) > 1 else ""
                changes |= {prefix + key: text for key, text in changes_for(card, layer).items()}
        return changes

    def _cell(self, point: Values, values: Values, where: str) -> Cell:
        if "method" not in point:
            raise UsageError("add the key 'method'.")
        task = task_named(point["task"])
        name, card = self._card(task.method_kind, point["method"])
        # A grid can hold runs that an option shapes beside runs that it does not.
        filled = task.filled({**point, **self._overrides.values})
        given = {option.name: filled[option.name] for option in task.options if option.name in filled}
        given = without(given, *task.idle(given, card))
        self._used_keys |= {"dataset", "task", "method", *given}
        cards = [card]
        if retriever := RETRIEVER.of(given):
            given[RETRIEVER.name], chooser = self._card("retriever", retriever)
            cards.append(chooser)
        request = request_for(task.name, (name,), self._changes(cards, values.get("set", {})), **given)
        size = values.get("shard_size")
        return Cell(point["dataset"], request, values.get("optional", False), shard_size=size, where=where)

    def _side(self, point: Values, values: Values, side: str, where: str) -> Side:
        own = values[side]
        point = point | {key: own[key] for key in AXES if key in own}
        if not task_named(point["task"]).is_binary:
            raise UsageError("a contrast compares detectors. Use the task function or repo.")
        if own.get("unseen") and is_ensemble(point.get("method")):
            raise UsageError("an ensemble cannot be scored on unseen texts alone. Leave 'unseen' out.")
        changes = values.get("set", {}) | own.get("set", {})
        return Side(self._cell(point, values | {"set": changes}, where), own.get("unseen", False))

    def expand(self, entry: Entry) -> None:
        values: Values = self._defaults | {"set": {}} | entry.values
        self._used_keys, self._used_cards = set(), []
        sides = [side for side in ("first", "second") if side in values]
        with placed(entry.where):
            for point in _points(values):
                if sides:
                    first, second = (self._side(point, values, side, entry.where) for side in sides)
                    self.contrasts.append(Contrast(values["name"], first, second))
                    self.cells += [first.cell, second.cell]
                else:
                    self.cells.append(self._cell(point, values, entry.where))
            for table in (entry.values, *(values[side] for side in sides)):
                check_changes(self._used_cards, table.get("set", {}))
                for key in sorted(table.keys() & AXES.keys() - self._used_keys):
                    raise UsageError(f"'{key}' has no effect on any of these runs. Leave it out, or change the task.")

    def check_shared_changes(self) -> None:
        cards = list(self._found.values())
        check_changes(cards, self._overrides.changes)
        with placed(self._sweep.defaults.where):
            check_changes(cards, self._defaults.get("set", {}))


def _distinct(cells: Sequence[Cell]) -> list[Cell]:
    """In their order. A run is optional only if it is so wherever it is named."""
    required = {cell for cell in cells if not cell.optional}
    return [replace(cell, optional=cell not in required) for cell in dict.fromkeys(cells)]


def _controls(cells: Sequence[Cell]) -> Iterator[Cell]:
    for cell in cells:
        values = without(cell.request.values, SEED, TRIALS, TRAIN_LIMIT, TRAIN_ON)
        for name in task_named(cell.request.task).controls(values):
            yield replace(cell, request=RunRequest(cell.request.task, (name,), values))


def _baselines(cells: Sequence[Cell]) -> Iterator[Cell]:
    """One that was asked for by name on the same sample, with whatever parameters, is not added again."""
    found = [(cell, request) for cell in cells for request in baseline_requests(cell.request)]
    asked = {
        Cell(cell.dataset, request)
        for cell, request in found
        if (request.task, request.methods) == (cell.request.task, cell.request.methods)
    }
    added = (Cell(cell.dataset, request, cell.optional, True, where=cell.where) for cell, request in found)
    return (cell for cell in added if cell not in asked)


def expand(sweep: SweepFile, datasets: Sequence[str], overrides: Overrides) -> tuple[list[Cell], list[Contrast]]:
    """An entry that names no dataset runs on each of `datasets`."""
    expansion = _Expansion(sweep, datasets, overrides)
    for entry in (*sweep.runs, *sweep.contrasts):
        expansion.expand(entry)
    expansion.check_shared_changes()
    cells = expansion.cells
    if overrides.methods:
        names = {cell: Path(cell.method).name if is_card_file(cell.method) else cell.method for cell in cells}
        wanted = hidden(list(overrides.methods))
        if unknown := [name for name in wanted if name not in names.values()]:
            raise unknown_name("method of this sweep", unknown[0], set(names.values()))
        cells = [cell for cell in cells if names[cell] in wanted]
    cells = _distinct([*cells, *_controls(cells), *(_baselines(cells) if sweep.baselines else ())])
    contrasts = [each for each in expansion.contrasts if {each.first.cell, each.second.cell} <= {*cells}]
    return cells, list(dict.fromkeys(contrasts))
