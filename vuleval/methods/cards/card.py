"""Cards: one TOML file per method. They are the registry, and listing them imports no adapter."""

import dataclasses
import importlib.util
import json
import math
import os
import shutil
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from difflib import get_close_matches
from typing import Any, get_origin

from vuleval.core.errors import SetupError, UsageError, VulevalError, unknown_name
from vuleval.core.interfaces import Adapter, Setup
from vuleval.core.resources import configs_dir, how_to_install
from vuleval.methods.cards.adapters import adapter_class, is_built_in

EXTRAS = {
    "torch": ("torch", "transformers"),
    "graph": ("torch", "torch_geometric", "gensim", "imblearn"),
    "openai": ("openai", "httpx2"),
    "vllm": ("vllm",),
}
BACKEND_EXTRAS = {"endpoint": "openai", "vllm": "vllm", "transformers": "torch"}
# A card may add parameters of its own, but one this like a known name is a slip.
_MISSPELT = 0.88
# What a card says of its weights, and so not of any others.
_OF_WEIGHTS = ("training_cutoff", "training_data", "retired", "licence")
_CHOICES = {
    "kind": ("detector", "retriever"),
    "repo_input": ("context", "tree", "none"),
    "extra": ("", *EXTRAS),
}


def backend_of(params: Mapping[str, Any]) -> str | None:
    """What runs a language model. It follows from the parameters alone, never from what is installed."""
    if params.get("backend") != "auto":
        return params.get("backend")
    return "endpoint" if params.get("base_url") else "vllm"


@dataclass(frozen=True)
class Card:
    name: str
    entry: str
    kind: str = "detector"
    summary: str = ""
    # Raise it whenever the adapter's output changes meaning: it is part of every run's key.
    version: int = 1
    learns: bool = False
    # The only tasks that it runs, and the reason. Empty for all that its kind has.
    tasks: list[str] = field(default_factory=list)
    why_only: str = ""
    # What the method sees at repository level: retrieved functions, the pre-fix tree, or nothing more.
    repo_input: str = "context"
    # Whether samples carry their path and line span.
    origin: bool = False
    # Whether samples carry their compiled program and their addresses in it.
    executable: bool = False
    # Our own code for a published method. Every table says so.
    reimplementation: bool = False
    extra: str = ""
    program: str = ""
    install: str = ""
    citation: str = ""
    licence: str = ""
    training_data: str = ""
    # The last day that its training data may come from, as YYYY-MM-DD. Empty if unknown.
    training_cutoff: str = ""
    # Why the model can no longer be had.
    retired: str = ""
    imbalance: str = ""
    departures: list[str] = field(default_factory=list)
    params: dict[str, Any] = field(default_factory=dict)
    # Values that replace `params` under the paper protocol.
    paper: dict[str, Any] = field(default_factory=dict)
    # Parameters that cannot change an outcome, and so stay out of the key.
    unkeyed: list[str] = field(default_factory=list)

    @property
    def reference(self) -> str:
        """What names the method on the command line."""
        return self.name

    @property
    def is_trivial(self) -> bool:
        """Whether it answers without reading the code, and so in no time."""
        return self.entry.startswith("vuleval.detectors.baselines:")

    @property
    def is_users_python(self) -> bool:
        """Whether it runs code that is not ours inside this process."""
        return not is_built_in(self.entry) and not self.entry.startswith("cmd:")

    @property
    def edition(self) -> dict[str, str]:
        """What a user's card adds to a run's key, as nobody raises its version on an edit."""
        return {}

    def resolve(self, protocol: str = "strict", changes: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The parameters under a protocol, with the user's changes read as the type of each default."""
        params = self.params | (self.paper if protocol == "paper" else {})
        for key, value in (changes or {}).items():
            if key not in params:
                raise unknown_name(f"{self.name} parameter", key, params)
            params[key] = _typed(key, value if isinstance(value, str) else _as_text(value), params[key])
        return params

    def missing(self, params: Mapping[str, Any] | None = None) -> str | None:
        """What this machine lacks to run the method, with the remedy."""
        extra = BACKEND_EXTRAS.get(backend_of(params or self.params) or "", self.extra)
        if any(importlib.util.find_spec(module) is None for module in EXTRAS.get(extra, ())):
            if extra == "vllm":
                return "needs --set base_url=URL, --set backend=transformers, or a GPU and the 'vllm' extra"
            return f"needs the '{extra}' extra: {how_to_install(extra)}"
        if self.program and shutil.which(self.program) is None:
            return f"needs the program '{self.program}' on PATH" + (f": {self.install}" if self.install else "")
        return None

    def build(self, setup: Setup) -> Adapter:
        if lack := self.missing(setup.params):
            raise SetupError(f"{self.name} {lack}")
        return adapter_class(self.entry)(setup)


class HeldCard(Card):
    """The card of a method that exists only in this process."""

    def __init__(self, *values: Any, make_adapter: Callable[[Setup], Adapter], **named: Any) -> None:
        super().__init__(*values, **named)
        # It is no field, as a run stores its card's fields as JSON.
        self._make_adapter = make_adapter

    def build(self, setup: Setup) -> Adapter:
        return self._make_adapter(setup)


def _as_text(value: Any) -> str:
    """A value from Python as `--set` spells it, so that it gets the same check and the same key."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    return os.fspath(plain) if isinstance(plain, os.PathLike) else json.dumps(plain, default=str)


def _typed(key: str, text: str, default: object) -> Any:
    if isinstance(default, str):
        return text
    try:
        value = json.loads(text.lower() if isinstance(default, bool) else text)
    except ValueError:
        value = None
    if isinstance(default, float) and type(value) is int:
        value = float(value)
    if type(value) is not type(default) or (isinstance(value, float) and not math.isfinite(value)):
        raise UsageError(f"--set {key}={text}: expected a value like {json.dumps(default)}.")
    return value


def _like(default: object, value: object, what: str) -> object:
    """A number or a truth value in quotes is read as one. Left as text, "false" would be true."""
    with suppress(UsageError):
        value = _typed("", value, default) if isinstance(value, str) else value
    if type(value) is not type(default) and not (isinstance(default, float) and type(value) is int):
        raise VulevalError(f"{what} must be a value like {json.dumps(default)}.")
    return value


def _extended(data: dict[str, Any], where: str) -> dict[str, Any]:
    """The card's fields over those of the built-in card that it `extends`. Parameters merge one by one."""
    paths = {path.stem: path for path in (configs_dir() / f"{data.get('kind', 'detector')}s").glob("*.toml")}
    name = str(data.pop("extends"))
    if name not in paths:
        raise VulevalError(f"{where}: 'extends' has an {unknown_name('card', name, paths)}")
    base = dataclasses.asdict(parse_card(paths[name].read_text(encoding="utf-8"), str(paths[name])))
    del base["name"]
    for table in ("params", "paper"):
        for key, value in data.get(table, {}).items():
            if key in base["params"]:
                data[table][key] = _like(base["params"][key], value, f"{where}: '{key}'")
            elif "entry" not in data and (near := get_close_matches(key, base["params"], 1, _MISSPELT)):
                raise VulevalError(f"{where}: {name} has no parameter '{key}'. Did you mean '{near[0]}'?")
    weights = base["params"].keys() & data.get("params", {}).keys() & {"checkpoint", "model"}
    if any(data["params"][key] != base["params"][key] for key in weights):
        base |= dict.fromkeys(_OF_WEIGHTS, "")
    return base | data | {table: base[table] | data.get(table, {}) for table in ("params", "paper")}


def _check_date(text: str, where: str) -> None:
    try:
        date.fromisoformat(text)
    except ValueError:
        raise VulevalError(f"{where}: write 'training_cutoff' like \"2023-07-31\".") from None


def parse_card(text: str, where: str) -> Card:
    try:
        data = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise VulevalError(f"{where}: not valid TOML: {error}.") from None
    types = {item.name: get_origin(item.type) or item.type for item in dataclasses.fields(Card)}
    types["extends"] = str
    if type(data.get("training_cutoff")) is date:
        data["training_cutoff"] = data["training_cutoff"].isoformat()
    for key, value in data.items():
        if key not in types:
            raise VulevalError(f"{where}: {unknown_name('field', key, types)}")
        if type(value) is not types[key]:
            raise VulevalError(f"{where}: '{key}' must be of type {getattr(types[key], '__name__', '')}.")
        if key in _CHOICES and value not in _CHOICES[key]:
            raise VulevalError(f"{where}: '{key}' must be one of {', '.join(filter(None, _CHOICES[key]))}.")
    if "extends" in data:
        data = _extended(data, where)
    if data.get("training_cutoff"):
        _check_date(data["training_cutoff"], where)
    for key in ("name", "entry"):
        if not data.get(key):
            raise VulevalError(f"{where}: add the field '{key}'.")
    card = Card(**data)
    for key in (*card.paper, *card.unkeyed):
        if key not in card.params:
            raise VulevalError(f"{where}: '{key}' is used but has no default; add it under [params].")
    return card
