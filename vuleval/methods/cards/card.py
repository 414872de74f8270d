"""Cards: one TOML file per method. They are the registry, and listing them imports no adapter."""

import importlib.util
import shutil
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields
from datetime import date
from difflib import get_close_matches
from typing import Any, get_origin

from vuleval.core.errors import SetupError, VulevalError, unknown_name
from vuleval.core.interfaces import Adapter, Setup
from vuleval.core.resources import configs_dir, how_to_install
from vuleval.core.secrets import hidden
from vuleval.methods.cards.adapters import adapter_class, is_built_in
from vuleval.methods.cards.params import check_fields, like, parse_toml, typed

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
    # Parameters added after a release, each with the value that earlier releases behaved as.
    earlier: dict[str, Any] = field(default_factory=dict)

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

    @property
    def public(self) -> dict[str, Any]:
        """Its fields as they may be stored and shown."""
        values = asdict(self)
        return values | {key: hidden(values[key]) for key in ("entry", "params", "paper", "earlier")}

    def for_scans(self) -> "Card":
        """With the defaults that it has where whole trees are scanned."""
        return self

    def resolve(self, protocol: str = "strict", changes: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The parameters under a protocol, with the user's changes read as the type of each default."""
        params = self.params | (self.paper if protocol == "paper" else {})
        for key, value in (changes or {}).items():
            if key not in params:
                raise unknown_name(f"{self.name} parameter", key, params)
            params[key] = typed(key, value, params[key])
        return params

    def keyed(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """The parameters that a key holds. One at its earlier value is left out, as stored keys lack it."""
        as_before = [key for key, value in self.earlier.items() if params[key] == value]
        return {key: hidden(value, key) for key, value in params.items() if key not in (*self.unkeyed, *as_before)}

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


def _extended(data: dict[str, Any], where: str) -> dict[str, Any]:
    """The card's fields over those of the built-in card that it `extends`. Parameters merge one by one."""
    paths = {path.stem: path for path in (configs_dir() / f"{data.get('kind', 'detector')}s").glob("*.toml")}
    name = str(data.pop("extends"))
    if name not in paths:
        raise VulevalError(f"{where}: 'extends' has an {unknown_name('card', name, paths)}")
    base = asdict(parse_card(paths[name].read_text(encoding="utf-8"), str(paths[name])))
    del base["name"]
    for table in ("params", "paper"):
        for key, value in data.get(table, {}).items():
            if key in base["params"]:
                data[table][key] = like(base["params"][key], value, f"{where}: '{key}'")
            elif "entry" not in data and (near := get_close_matches(key, base["params"], 1, _MISSPELT)):
                raise VulevalError(f"{where}: {name} has no parameter '{key}'. Did you mean '{near[0]}'?")
    weights = base["params"].keys() & data.get("params", {}).keys() & {"checkpoint", "model"}
    if any(data["params"][key] != base["params"][key] for key in weights):
        base |= dict.fromkeys(_OF_WEIGHTS, "")
    return base | data | {table: base[table] | data.get(table, {}) for table in ("params", "paper", "earlier")}


def parse_card(text: str, where: str) -> Card:
    data = parse_toml(text, where)
    if type(data.get("training_cutoff")) is date:
        data["training_cutoff"] = data["training_cutoff"].isoformat()
    types: dict[str, Any] = {item.name: get_origin(item.type) or item.type for item in fields(Card)}
    check_fields(data, types | {"extends": str}, where)
    for key, choices in _CHOICES.items():
        if key in data and data[key] not in choices:
            raise VulevalError(f"{where}: '{key}' must be one of {', '.join(filter(None, choices))}.")
    if "extends" in data:
        data = _extended(data, where)
    if cutoff := data.get("training_cutoff"):
        try:
            date.fromisoformat(cutoff)
        except ValueError:
            raise VulevalError(f"{where}: write 'training_cutoff' like \"2023-07-31\".") from None
    for key in ("name", "entry"):
        if not data.get(key):
            raise VulevalError(f"{where}: add the field '{key}'.")
    card = Card(**data)
    for key in (*card.paper, *card.unkeyed, *card.earlier):
        if key not in card.params:
            raise VulevalError(f"{where}: '{key}' is used but has no default; add it under [params].")
    return card
