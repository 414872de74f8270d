"""How a model is to be trained. It imports no torch, so an adapter can check its parameters at once."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from vuleval.core.errors import VulevalError
from vuleval.methods.cards.params import require, require_not_negative, require_one_of, require_positive

_CHOICES = {
    "optimizer": ("adamw", "adam"),
    "schedule": ("linear", "constant"),
    "select": ("pr_auc", "f1", "accuracy"),
    "device": ("auto", "cpu", "cuda"),
    "precision": ("auto", "fp32", "bf16", "fp16"),
}


def require_both_classes(labels: Sequence[int]) -> None:
    for label, word in ((1, "vulnerable"), (0, "safe")):
        if label not in labels:
            raise VulevalError(f"the training part has no {word} function: use more data or raise --train-limit.")


@dataclass(frozen=True)
class TrainingRecipe:
    epochs: int
    batch_size: int
    learning_rate: float
    # Batches whose gradients make one step.
    accumulate: int = 1
    # "adamw" decays weights apart from the gradient, and spares biases and norms. "adam" adds an L2 term for all.
    optimizer: str = "adamw"
    schedule: str = "linear"
    warmup: float = 0.0
    weight_decay: float = 0.0
    clip_norm: float = 0.0
    class_weights: bool = False
    select: str = "pr_auc"
    # Stop after this many epochs without a better validation score. 0 never stops early.
    patience: int = 0
    device: str = "auto"
    precision: str = "auto"

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> Self:
        return cls(**{field.name: params[field.name] for field in dataclasses.fields(cls) if field.name in params})

    def __post_init__(self) -> None:
        own = vars(self)
        require(own, "warmup", 0 <= self.warmup < 1, "at least 0 and under 1")
        require_positive(own, "epochs", "batch_size", "accumulate", "learning_rate")
        require_not_negative(own, "weight_decay", "clip_norm", "patience")
        for name, choices in _CHOICES.items():
            require_one_of(own, name, choices)

    def rate_at(self, step: int, steps: int) -> float:
        """A linear rise to the learning rate, then a linear fall or none. No step, counted from 0, has rate 0."""
        rising = int(self.warmup * steps)
        falling = (steps - step) / (steps - rising) if self.schedule == "linear" else 1.0
        return self.learning_rate * min((step + 1) / (rising + 1), falling)
