"""One step of learning: the gradients of a batch, and the update."""

import math
from collections.abc import Sequence

import torch

from vuleval.core.errors import VulevalError
from vuleval.methods.training.hardware import Hardware
from vuleval.methods.training.model import Model, Part
from vuleval.methods.training.recipe import Recipe


def finite(value: float) -> float:
    if not math.isfinite(value):
        raise VulevalError("training diverged: lower --set learning_rate, or use --set precision=fp32.")
    return value


def _optimizer(model: Model, recipe: Recipe) -> torch.optim.Optimizer:
    learned = [each for each in model.parameters() if each.requires_grad]
    if recipe.optimizer == "adam":
        return torch.optim.Adam(learned, lr=recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True)
    groups = [
        {"params": [each for each in learned if each.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [each for each in learned if each.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=recipe.learning_rate, fused=True)


class Steps:
    def __init__(self, model: Model, part: Part, recipe: Recipe, hardware: Hardware) -> None:
        self._model, self._part, self._recipe, self._hardware = model, part, recipe, hardware
        self.sizes = [model.size(item) for item in part.items]
        self._weights = part.loss_weights(recipe.class_weights)
        self.optimizer, self.scaler = _optimizer(model, recipe), hardware.scaler()

    def gradients(self, batch: Sequence[int]) -> float:
        """Sets the gradients of the batch's mean loss, however it is cut, and gives that loss."""
        room = None if self._model.contrasts else self._model.cpu_piece

        def work(cut: list[Sequence[int]]) -> float:
            self._model.zero_grad()
            return float(sum(self._backward(piece, len(batch)) for piece in cut))

        return finite(self._hardware.in_pieces(work, batch, self.sizes, self._recipe.batch_size, room))

    def _backward(self, piece: Sequence[int], among: int) -> torch.Tensor:
        items, labels = ([column[index] for index in piece] for column in (self._part.items, self._part.labels))
        with self._hardware.autocast():
            losses = self._model.losses(items, labels).float()
        loss = (losses * losses.new_tensor([self._weights[index] for index in piece])).sum() / among
        self.scaler.scale(loss).backward()
        return loss.detach()

    def update(self, rate: float) -> None:
        if self._recipe.clip_norm:
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self._model.parameters(), self._recipe.clip_norm)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.scaler.step(self.optimizer)
        self.scaler.update()
