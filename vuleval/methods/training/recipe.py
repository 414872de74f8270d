"""How a model is to be trained, and in which batches. It imports no torch, so parameters are checked at once."""

import random
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import opaque_id
from vuleval.core.interfaces import Setup
from vuleval.core.records import LabelledSample
from vuleval.methods.cards.params import require, require_not_negative, require_one_of, require_positive

_CHOICES = {
    "optimizer": ("adamw", "adam"),
    "schedule": ("linear", "constant"),
    "select": ("pr_auc", "f1", "accuracy", "loss"),
    "precision": ("auto", "fp32", "bf16", "fp16"),
    "score_precision": ("fp32", "bf16"),
}
# Sorting within pools, not over everything, gives each epoch other batches.
_BATCHES_PER_POOL = 50


def require_both_classes(labels: Sequence[int]) -> None:
    for label, word in ((1, "vulnerable"), (0, "safe")):
        if label not in labels:
            raise VulevalError(f"the training part has no {word} function: use more data or raise --train-limit.")


def with_fewer_safe(train: Sequence[LabelledSample], most: int, setup: Setup) -> Sequence[LabelledSample]:
    """All vulnerable functions and `most` safe ones. Every method draws the same, and a larger sample holds them."""
    safe = [item.sample.id for item in train if not item.label]
    if not 0 < most < len(safe):
        return train
    kept = set(sorted(safe, key=lambda name: opaque_id("safe sample", setup.seed, name))[:most])
    setup.progress.note(f"Learning from every vulnerable function, and {most:,} of the {len(safe):,} safe ones.")
    return [item for item in train if item.label or item.sample.id in kept]


def require_device(params: Mapping[str, Any]) -> None:
    known = re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]*))?", params["device"])
    require(params, "device", bool(known), "auto, cpu, cuda, or one GPU such as cuda:1")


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
    score_precision: str = "fp32"
    # The most safe functions to learn from, or 0 for all.
    safe_sample: int = 0

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> Self:
        return cls(**{field.name: params[field.name] for field in fields(cls) if field.name in params})

    def __post_init__(self) -> None:
        own = vars(self)
        require(own, "warmup", 0 <= self.warmup < 1, "at least 0 and under 1")
        require_positive(own, "epochs", "batch_size", "accumulate", "learning_rate")
        require_not_negative(own, "weight_decay", "clip_norm", "patience", "safe_sample")
        require_device(own)
        for name, choices in _CHOICES.items():
            require_one_of(own, name, choices)

    def rate_at(self, step: int, steps: int) -> float:
        """A linear rise to the learning rate, then a linear fall or none. No step, counted from 0, has rate 0."""
        rising = int(self.warmup * steps)
        falling = (steps - step) / (steps - rising) if self.schedule == "linear" else 1.0
        return self.learning_rate * min((step + 1) / (rising + 1), falling)


def sorted_batches(lengths: Sequence[int], size: int, among: Iterable[int] | None = None) -> list[list[int]]:
    """Batches of indices, of like length for little padding. Longest first, so a lack of memory shows at once."""
    order = sorted(range(len(lengths)) if among is None else among, key=lambda index: -lengths[index])
    return [order[start : start + size] for start in range(0, len(order), size)]


def shuffled_batches(lengths: Sequence[int], size: int, seed: int) -> list[list[int]]:
    shuffler = random.Random(seed)
    order = shuffler.sample(range(len(lengths)), len(lengths))
    pool = size * _BATCHES_PER_POOL
    pools = (order[start : start + pool] for start in range(0, len(order), pool))
    batches = [batch for among in pools for batch in sorted_batches(lengths, size, among)]
    shuffler.shuffle(batches)
    return batches


def pieces(batch: Sequence[int], lengths: Sequence[int], most: int, room: int | None) -> list[Sequence[int]]:
    """A batch, longest first, cut into runs of at most `most` items that take at most `room` once padded."""
    found: list[Sequence[int]] = []
    while batch:
        count = most if room is None else min(most, max(1, room // max(1, lengths[batch[0]])))
        found.append(batch[:count])
        batch = batch[count:]
    return found
