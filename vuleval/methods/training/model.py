"""What the trainer asks of a model. An item is whatever the model makes of a sample: token ids, a graph, a vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch


class TorchModel(torch.nn.Module):
    """Items stay on the CPU; the model moves each batch to `device` itself."""

    # On the CPU, a batch is worked in pieces of at most this padded size. There a lack of memory is seldom an error
    # that can be caught: the system kills the process.
    cpu_piece: int | None = None
    # Whether a sample's loss depends on the others in its batch. Such a batch is cut only for lack of memory.
    contrasts = False

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def size(self, item: Any) -> int:
        """What an item costs, such as its tokens. Items of like size share a batch; equal sizes give random batches."""
        return 1

    def losses(self, batch: Sequence[Any], labels: Sequence[int]) -> torch.Tensor:
        """One loss per item. The trainer weights and averages them."""
        odds = self.log_odds(batch).float()
        return torch.nn.functional.binary_cross_entropy_with_logits(odds, odds.new_tensor(labels), reduction="none")

    def log_odds(self, batch: Sequence[Any]) -> torch.Tensor:
        """For each item, the log of P(vulnerable) over P(safe)."""
        raise NotImplementedError

    def probabilities(self, batch: Sequence[Any]) -> list[float]:
        return self.log_odds(batch).double().sigmoid().tolist()

    def judge(self, batch: Sequence[Any]) -> list[tuple[float, tuple[int, ...]]]:
        """Each item's probability, and its lines with the most suspect first."""
        return [(score, ()) for score in self.probabilities(batch)]


@dataclass(frozen=True)
class Part:
    items: Sequence[Any]
    labels: Sequence[int]
    # Each item's share of the loss, on top of any class weights.
    weights: Sequence[float] | None = None

    def loss_weights(self, balanced: bool) -> list[float]:
        """With `balanced`, each class carries the same share of the loss."""
        weights = list(self.weights or [1.0] * len(self.items))
        if not balanced:
            return weights
        totals = dict.fromkeys(self.labels, 0.0)
        for label, weight in zip(self.labels, weights, strict=True):
            totals[label] += weight
        share = sum(weights) / len(totals)
        return [weight * share / totals[label] for label, weight in zip(self.labels, weights, strict=True)]
