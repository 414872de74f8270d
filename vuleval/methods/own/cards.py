"""Makes the card of a user's method, from a name on the command line, a card file or a package's entry point."""

import uuid
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from vuleval.core.errors import SetupError, UsageError
from vuleval.core.hashing import digest
from vuleval.core.interfaces import Adapter, Setup
from vuleval.core.secrets import hidden
from vuleval.methods.cards.adapters import is_built_in
from vuleval.methods.cards.card import Card, HeldCard
from vuleval.methods.cards.params import keyed_fields
from vuleval.methods.own.command import Command
from vuleval.methods.own.command_line import ORIGIN, CommandLine
from vuleval.methods.own.files import declared_paths, path_digest
from vuleval.methods.own.loading import load
from vuleval.methods.own.program import LATER_PARAMS, PARAMS, SCAN_PARAMS
from vuleval.methods.own.python import PythonFunction, PythonObject, Watch, is_function
from vuleval.methods.own.scanners import CommandScanner, PythonScanner, is_scanner
from vuleval.methods.own.watching import ReadLog

_RELEASED = """name entry kind summary version learns tasks why_only repo_input origin executable reimplementation extra
program install citation licence training_data training_cutoff retired imbalance departures paper unkeyed package"""


@dataclass(frozen=True)
class OwnCard(Card):
    # What the user typed to name it.
    given_as: str = ""
    # Where its relative paths count from. A plugin has no such place.
    folder: str = ""
    # A plugin's distribution and version.
    package: str = ""
    # The defaults that differ where it scans whole trees.
    in_scans: dict[str, Any] = field(default_factory=dict)

    @property
    def reference(self) -> str:
        return self.given_as

    @property
    def edition(self) -> dict[str, str]:
        values = keyed_fields(self, _RELEASED)
        # A card that extends ours inherits these, and must not change when ours gains a parameter.
        values["paper"] = {key: value for key, value in self.paper.items() if key not in self.earlier}
        values["unkeyed"] = [key for key in self.unkeyed if key not in self.earlier]
        values |= {key: hidden(values[key]) for key in ("entry", "paper")}
        outside = ("given_as", "folder", "params", "earlier", "in_scans")
        return {"card": digest({key: value for key, value in values.items() if key not in outside})}

    def for_scans(self) -> Card:
        return replace(self, params=self.params | self.in_scans)

    def build(self, setup: Setup) -> Adapter:
        if is_built_in(self.entry):
            return super().build(setup)
        if lack := self.missing():
            raise SetupError(f"{self.name} {lack}")
        folder = Path(self.folder).absolute()
        if self.entry.startswith("cmd:"):
            line = CommandLine(self.entry.removeprefix("cmd:"), folder)
            return (CommandScanner if setup.scans_trees and "tree" in line.uses else Command)(setup, line, folder)
        loaded = load(self.entry.removeprefix("py:"), folder if self.folder else None)
        declared = declared_paths(setup.params, folder)
        marks = loaded.marks | {"files": [path_digest(path) for path in declared]}
        if not setup.reads_dir:
            return adapt(setup, loaded.target, self.kind, marks)
        file = setup.reads_dir / f"{digest([self.entry, marks, self.keyed(setup.params)])[:24]}.jsonl"
        apart = [*loaded.sources, *declared, *filter(None, (setup.cache_dir, setup.model_dir))]
        log = ReadLog(loaded.trace, file, folder, apart)
        return adapt(setup, loaded.target, self.kind, marks | log.changes(), log.watching)


def adapt(setup: Setup, target: Any, kind: str, marks: Mapping[str, Any], watch: Watch = nullcontext) -> Adapter:
    """`marks` is what identifies the user's code in a run's key."""
    if is_scanner(target, kind) and (setup.scans_trees or not hasattr(target, "predict")):
        return PythonScanner(setup, target, kind, marks, watch)
    return (PythonFunction if is_function(target, kind) else PythonObject)(setup, target, kind, marks, watch)


def _python_fields(target: Any, kind: str) -> dict[str, Any]:
    """What a Python object says of its own card."""
    plain = not is_scanner(target, kind) and is_function(target, kind)
    params = {"threshold": 0.5} if plain and kind == "detector" else {}
    return {"params": params, "learns": not plain and hasattr(target, "fit")}


def _params(card: Card, defaults: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {**defaults, "version": "", "files": []}
    params = {**defaults, **card.params}
    for key, default in defaults.items():
        if (type(default), type(params[key])) in ((float, int), (str, int), (str, float)):
            params[key] = type(default)(params[key])
        if type(params[key]) is not type(default):
            raise UsageError(f"{card.name}: the parameter '{key}' must be a value like {default!r}.")
    for key in sorted(params.keys() - defaults.keys()) if card.entry.startswith("cmd:") else ():
        raise UsageError(f"{card.name}: a command has no parameter '{key}'. Known: {', '.join(defaults)}.")
    return params


def _anchored(value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_anchored(item, folder) for item in value]
    return str(folder / value) if isinstance(value, str) and value.startswith(("./", "../")) else value


def own_card(card: Card, given_as: str, folder: Path | None, package: str = "") -> Card:
    """Completes a card with what its entry implies. This imports a Python entry."""
    values = {item.name: getattr(card, item.name) for item in fields(Card)}
    if folder:
        values["params"] = {key: _anchored(value, folder) for key, value in card.params.items()}
        card = Card(**values)
    if card.entry.startswith("cmd:"):
        if card.kind != "detector" or card.learns:
            raise UsageError(f"{card.name}: a command can only be a detector that does not learn. Use py:MODULE:NAME.")
        uses = CommandLine(card.entry.removeprefix("cmd:"), folder or Path.cwd()).uses
        reads = next((name for name in ("tree", "context") if name in uses), "none")
        values |= {"params": _params(card, PARAMS), "repo_input": reads, "origin": bool(uses & {"tree", *ORIGIN})}
        values["in_scans"] = {
            key: each for key, each in SCAN_PARAMS.items() if "tree" in uses and key not in card.params
        }
        values["earlier"] = {**LATER_PARAMS, **card.earlier}
    elif card.is_users_python:
        values |= _python_fields(load(card.entry.removeprefix("py:"), folder).target, card.kind)
        if card.learns and not values["learns"]:
            raise UsageError(f"{card.name}: its card says that it learns, but {card.entry} has no fit().")
        values["params"] = _params(card, values["params"])
    return OwnCard(**values, given_as=given_as, folder=str(folder or ""), package=package)


def object_card(target: object, kind: str, name: str) -> Card:
    """The card of a function, class or object that is handed over from Python."""
    # An object may depend on any state of this process, so no stored result can be known to fit it.
    marks = {"call": uuid.uuid4().hex}
    values = _python_fields(target, kind)
    return HeldCard(name, "python", kind, make_adapter=lambda setup: adapt(setup, target, kind, marks), **values)
