"""Finds a method's card by the name that a user gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from vuleval.core.choices import ENSEMBLE, STACK, VOTE
from vuleval.core.errors import UsageError, VulevalError, unknown_name
from vuleval.core.resources import configs_dir
from vuleval.core.secrets import hidden
from vuleval.methods.cards.card import Card, parse_card
from vuleval.system.files.text_files import toml_text

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

KINDS = ("detector", "retriever")
# These have no adapter, as they combine stored runs. A vote that needs 0 alarms needs a majority.
ENSEMBLE_CARDS = {
    VOTE: Card(VOTE, ENSEMBLE, summary="A vote of stored runs.", params={"needed": 0}),
    STACK: Card(STACK, ENSEMBLE, summary="Logistic regression on the answers of stored runs.", learns=True),
}


@dataclass(frozen=True)
class BrokenPlugin:
    name: str
    kind: str
    problem: str


@cache
def builtin_cards(kind: str) -> Sequence[Card]:
    """The built-in cards of one kind, `detector` or `retriever`, by name."""
    paths = sorted((configs_dir() / f"{kind}s").glob("*.toml"))
    return tuple(parse_card(toml_text(path), str(path)) for path in paths)


def _builtin(kind: str) -> dict[str, Card]:
    return {card.name: card for card in builtin_cards(kind)}


def _entry_points(kind: str) -> dict[str, list["EntryPoint"]]:
    from importlib.metadata import entry_points

    points = entry_points(group=f"vuleval.{kind}s")
    return {name: list(points.select(name=name)) for name in sorted(points.names)}


def _plugin(kind: str, name: str, points: Sequence["EntryPoint"]) -> Card:
    from vuleval.methods.own.cards import own_card

    if name in _builtin(kind):
        raise VulevalError(f"a plugin may not take the built-in name '{name}'. Use py:{points[0].value}.")
    if len(points) > 1:
        raise VulevalError(f"several plugins are named '{name}'. Use {' or '.join(f'py:{p.value}' for p in points)}.")
    (point,) = points
    package = f"{point.dist.name} {point.dist.version}" if point.dist else "a package"
    entry = "py:" + "".join(point.value.partition("[")[0].split())
    return own_card(Card(name, entry, kind, f"From {package}."), name, None, package)


def plugins(kind: str) -> list[Card | BrokenPlugin]:
    """What installed packages offer. This imports each of them."""
    found: list[Card | BrokenPlugin] = []
    for name, points in _entry_points(kind).items():
        try:
            found.append(_plugin(kind, name, points))
        except VulevalError as error:
            found.append(BrokenPlugin(name, kind, str(error)))
    return found


def is_ensemble(method: object) -> bool:
    return isinstance(method, str) and ":" in method and method.partition(":")[0] in ENSEMBLE_CARDS


def is_card_file(name: str) -> bool:
    return name.lower().endswith(".toml") and not name.startswith(("cmd:", "py:"))


def read_card_file(name: str) -> Card:
    from vuleval.methods.own.cards import own_card

    path = Path(name).expanduser()
    card = parse_card(toml_text(path), str(path))
    if card.name in _builtin(card.kind):
        raise VulevalError(f"{path}: '{card.name}' is the name of a built-in method. Choose another.")
    try:
        return own_card(card, name, path.resolve().parent)
    except VulevalError as error:
        raise VulevalError(f"{path}: {error}") from None


def find_card(kind: str, name: str) -> Card:
    """`name` is a built-in method, a plugin, `cmd:COMMAND`, `py:MODULE:NAME` or the path of a card."""
    cards = _builtin(kind)
    if name in cards:
        return cards[name]
    if name.startswith(("cmd:", "py:")):
        from vuleval.methods.own.cards import own_card

        return own_card(Card(hidden(name), name, kind), hidden(name), Path.cwd())
    if is_card_file(name):
        card = read_card_file(name)
        if card.kind != kind:
            raise UsageError(f"{name} is the card of a {card.kind}, and a {kind} is needed here. Check its 'kind'.")
        return card
    points = _entry_points(kind)
    if name in points:
        return _plugin(kind, name, points[name])
    if (rule := name.partition(":")[0]) in ENSEMBLE_CARDS:
        raise UsageError(f"{rule} combines stored runs of --task function or repo: vuleval run --method {rule}:RUN,RUN")
    if kind == "detector" and name in _builtin("retriever"):
        raise UsageError(f"'{name}' is a retriever: use --task dependency, or --task repo --retriever {name}.")
    if {"/", ":", " "} & set(name) or name.endswith(".py"):
        raise UsageError(f"unknown method '{name}'. Name your own as 'cmd:COMMAND', py:MODULE:NAME or CARD.toml.")
    raise unknown_name("method" if kind == "detector" else kind, name, [*cards, *points])
