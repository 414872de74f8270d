"""How a model is to be trained: the parameters that every fine-tuned card has."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from vuleval.core.errors import UsageError

_CHOICES = {"select": ("pr_auc", "f1"), "device": ("auto", "cpu", "cuda"), "precision": ("auto", "fp32", "bf16")}


@dataclass(frozen=True)
class Recipe:
    max_tokens: int
    epochs: int
    batch_size: int
    learning_rate: float
    warmup: float
    weight_decay: float
    clip_norm: float
    class_weights: bool
    select: str
    device: str
    precision: str

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> Self:
        return cls(**{field.name: params[field.name] for field in dataclasses.fields(cls)})

    def __post_init__(self) -> None:
        self._require("max_tokens", self.max_tokens >= 8, "8 or more")
        self._require("warmup", 0 <= self.warmup < 1, "at least 0 and under 1")
        for name in ("epochs", "batch_size", "learning_rate"):
            self._require(name, getattr(self, name) > 0, "above 0")
        for name in ("weight_decay", "clip_norm"):
            self._require(name, getattr(self, name) >= 0, "0 or more")
        for name, choices in _CHOICES.items():
            self._require(name, getattr(self, name) in choices, f"one of {', '.join(choices)}")

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise UsageError(f"--set {name}={getattr(self, name)}: it must be {wanted}.")

    def rate_at(self, step: int, steps: int) -> float:
        """A linear rise to the learning rate, then a linear fall. No step, counted from 0, is wasted at rate 0."""
        rising = int(self.warmup * steps)
        return self.learning_rate * min((step + 1) / (rising + 1), (steps - step) / (steps - rising))
