"""How a model is to be trained. It imports no torch, so an adapter can check its parameters at once."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.records import LabelledSample

_CHOICES = {
    "optimizer": ("adamw", "adam"),
    "schedule": ("linear", "constant"),
    "select": ("pr_auc", "f1", "accuracy"),
    "device": ("auto", "cpu", "cuda"),
    "precision": ("auto", "fp32", "bf16", "fp16"),
}


def training_labels(train: Sequence[LabelledSample]) -> list[int]:
    """The labels, once it is sure that both classes are among them."""
    labels = [item.label for item in train]
    for label, word in ((1, "vulnerable"), (0, "safe")):
        if label not in labels:
            raise VulevalError(f"the training part has no {word} function: use more data or raise --train-limit.")
    return labels


def require(params: Mapping[str, Any], name: str, holds: bool, wanted: str) -> None:
    if not holds:
        raise UsageError(f"--set {name}={params[name]}: it must be {wanted}.")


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
        for name in ("epochs", "batch_size", "accumulate", "learning_rate"):
            require(own, name, own[name] > 0, "above 0")
        for name in ("weight_decay", "clip_norm", "patience"):
            require(own, name, own[name] >= 0, "0 or more")
        for name, choices in _CHOICES.items():
            require(own, name, own[name] in choices, f"one of {', '.join(choices)}")

    def rate_at(self, step: int, steps: int) -> float:
        """A linear rise to the learning rate, then a linear fall or none. No step, counted from 0, has rate 0."""
        rising = int(self.warmup * steps)
        falling = (steps - step) / (steps - rising) if self.schedule == "linear" else 1.0
        return self.learning_rate * min((step + 1) / (rising + 1), falling)
