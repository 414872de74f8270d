"""Finds a method's card by the name that a user gives."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from vuleval.core.cards import Card, parse_card
from vuleval.core.errors import UsageError, unknown_name
from vuleval.core.resources import configs_dir


def _read(path: Path) -> Card:
    return parse_card(path.read_text(encoding="utf-8"), str(path))


@cache
def builtin_cards(kind: str) -> Sequence[Card]:
    """The built-in cards of one kind, `detector` or `retriever`, by name."""
    return tuple(_read(path) for path in sorted((configs_dir() / f"{kind}s").glob("*.toml")))


def find_card(kind: str, name: str) -> Card:
    cards = {card.name: card for card in builtin_cards(kind)}
    if name in cards:
        return cards[name]
    if kind == "detector" and any(card.name == name for card in builtin_cards("retriever")):
        raise UsageError(f"'{name}' is a retriever: use --task dependency, or --task repo --retriever {name}.")
    raise unknown_name("method" if kind == "detector" else kind, name, cards)
