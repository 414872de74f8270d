"""Binds a card to the parameters that one run gives it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from vuleval.core.errors import VulevalError, unknown_name
from vuleval.core.interfaces import Adapter, Detector, Noting, Retriever, Setup, TrainableDetector, TrainableRetriever
from vuleval.core.secrets import hidden, secrets_in
from vuleval.methods.cards.card import Card


@dataclass(frozen=True)
class Method:
    card: Card
    setup: Setup

    def build(self, model_dir: Path | None = None) -> Adapter:
        return self.card.build(replace(self.setup, model_dir=model_dir))

    def detector(self) -> Detector:
        return cast(Detector, self.build())

    def trainable_detector(self, model_dir: Path) -> TrainableDetector:
        return cast(TrainableDetector, self.build(model_dir))

    def retriever(self) -> Retriever:
        return cast(Retriever, self.build())

    def trainable_retriever(self, model_dir: Path) -> TrainableRetriever:
        return cast(TrainableRetriever, self.build(model_dir))

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All of the method that shapes an outcome. Raises SetupError if it cannot run here."""
        return {
            "name": self.card.name,
            "entry": hidden(self.card.entry),
            "version": self.card.version,
            **self.card.edition,
            "params": self.card.keyed(self.setup.params),
            "fingerprint": dict(self.build().fingerprint()),
        }

    @property
    def secrets(self) -> list[str]:
        """What looks like a key in its command or its parameters."""
        return secrets_in([self.card.entry, self.setup.params])

    def check_unchanged(self) -> None:
        """Building a dataset can take long, and a user's edit meanwhile must not run under the earlier key."""
        if self.card.edition and dict(self.build().fingerprint()) != self.identity["fingerprint"]:
            raise VulevalError(
                f"the files of {self.card.name} changed after the command began. "
                "Run it again, and name no folder that holds the workspace or other output."
            )

    @property
    def _weights(self) -> str:
        """The parameter that names the weights."""
        return "checkpoint" if "checkpoint" in self.card.params else "model"

    @property
    def named(self) -> str | None:
        """The weights that the card names."""
        return hidden(str(self.card.params.get(self._weights) or "")) or None

    @property
    def checkpoint(self) -> str | None:
        return hidden(str(self.setup.params.get(self._weights) or "")) or None

    @property
    def stand_in(self) -> bool:
        """Whether the weights are other than those that the card names."""
        return bool(self.named) and self.checkpoint != self.named

    @property
    def changes(self) -> dict[str, str]:
        """The parameters that differ from the card's, as `--set` spells them."""
        defaults = self.card.resolve(self.setup.protocol)
        return {
            key: hidden(value, key) if isinstance(value, str) else json.dumps(hidden(value, key))
            for key, value in self.setup.params.items()
            if value != defaults[key] and key not in self.card.unkeyed
        }

    @property
    def notes(self) -> list[str]:
        """What every table must say beside the method's scores."""
        adapter = self.build()
        return [
            *([f"stand-in for {self.named}"] if self.stand_in else []),
            *(["reimplementation"] if self.card.reimplementation else []),
            *(adapter.notes() if isinstance(adapter, Noting) else ()),
            *(f"{key}={value}" for key, value in self.changes.items() if key != self._weights),
        ]


def changes_for(card: Card, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The `--set` values that concern one card: `KEY` if it has that parameter, and `NAME.KEY`."""
    prefix = f"{card.name}."
    shared = {key: value for key, value in changes.items() if key in card.params}
    return shared | {key.removeprefix(prefix): value for key, value in changes.items() if key.startswith(prefix)}


def check_changes(cards: Sequence[Card], changes: Mapping[str, Any]) -> None:
    """A misspelt parameter must not leave a run on its default."""
    for key, value in changes.items():
        if not any(changes_for(card, {key: value}) for card in cards):
            raise unknown_name("parameter", key, {name for card in cards for name in card.params})
