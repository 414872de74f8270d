"""Runs a method that exists only in this process, through the same stages as any other."""

from collections.abc import Callable
from typing import Any

from vuleval.core.interfaces import Setup
from vuleval.methods.cards.card import Card
from vuleval.runs.planning import Plan


def held_card(adapter: Callable[[Setup], Any], **values: Any) -> Card:
    """A card that is built by calling `adapter`."""

    class Held(Card):
        def build(self, setup: Setup) -> Any:
            return adapter(setup)

    return Held(**values)


def with_command(plan: Plan, text: str) -> Plan:
    """The same plan, for a run that no `vuleval run` repeats."""

    class Retold(Plan):
        def command(self, dataset: str) -> str:
            return text

    return Retold(**vars(plan))
