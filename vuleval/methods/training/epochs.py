"""The loop over epochs, with early stopping, and checkpoints from which it goes on to the very same model."""

import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from vuleval.core.errors import VulevalError
from vuleval.core.progress import Progress, counted, duration
from vuleval.methods.training.model import Hardware, Part, TorchModel
from vuleval.methods.training.recipe import TrainingRecipe, shuffled_batches

SAVE_EVERY_S = 300
_LONG_S = 3600
_TIMED_ON_CPU = 2

Merit = tuple[float, float]


class StageFiles:
    """The files of one stage of training: the finished weights, or else all that is needed to go on."""

    def __init__(self, folder: Path, stage: str) -> None:
        self.folder, self._stage = folder, stage
        self.finished = folder / f"{stage}.pt"
        self.resume = folder / f"{stage}.resume.pt"

    def of_epoch(self, epoch: int) -> Path:
        """Each best epoch has its own file, so the one that `resume` names is never overwritten."""
        return self.folder / f"{self._stage}.epoch-{epoch}.pt"

    def write(self, path: Path, value: object) -> None:
        partial = self.folder / "partial.pt"
        try:
            with partial.open("wb") as file:
                torch.save(value, file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        except (OSError, RuntimeError):
            raise VulevalError(f"cannot write {path}: check the space left on its disk, and run again.") from None
        finally:
            partial.unlink(missing_ok=True)

    def read(self, path: Path) -> Any:
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        # The unpickler raises whatever the damaged bytes lead it to.
        except Exception:
            raise VulevalError(f"{path} is damaged. Delete {self.folder} to train again.") from None

    def drop_epochs(self, keep: int = 0) -> None:
        for path in self.folder.glob(f"{self._stage}.epoch-*.pt"):
            if path != self.of_epoch(keep):
                path.unlink()


def finite(value: float) -> float:
    if not math.isfinite(value):
        raise VulevalError("training diverged: lower --set learning_rate, or use --set precision=fp32.")
    return value


def _optimizer(model: TorchModel, recipe: TrainingRecipe) -> torch.optim.Optimizer:
    learned = [each for each in model.parameters() if each.requires_grad]
    if recipe.optimizer == "adam":
        return torch.optim.Adam(learned, lr=recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True)
    groups = [
        {"params": [each for each in learned if each.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [each for each in learned if each.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=recipe.learning_rate, fused=True)


class Steps:
    """One step of learning: the gradients of a batch, and the update."""

    def __init__(self, model: TorchModel, part: Part, recipe: TrainingRecipe, hardware: Hardware) -> None:
        self.model, self._part, self.recipe, self.hardware = model, part, recipe, hardware
        self.sizes = [model.size(item) for item in part.items]
        self._weights = part.loss_weights(recipe.class_weights)
        self.optimizer = _optimizer(model, recipe)
        self.scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.precision == "fp16")

    def gradients(self, batch: Sequence[int]) -> float:
        """Sets the gradients of the batch's mean loss, however it is cut, and gives that loss."""
        room = None if self.model.contrasts else self.model.cpu_piece

        def work(cut: list[Sequence[int]]) -> float:
            self.model.zero_grad()
            return float(sum(self._backward(piece, len(batch)) for piece in cut))

        return finite(self.hardware.in_pieces(work, batch, self.sizes, self.recipe.batch_size, room))

    def _backward(self, piece: Sequence[int], among: int) -> torch.Tensor:
        items, labels = ([column[index] for index in piece] for column in (self._part.items, self._part.labels))
        with self.hardware.autocast():
            losses = self.model.losses(items, labels).float()
        loss = (losses * losses.new_tensor([self._weights[index] for index in piece])).sum() / among
        self.scaler.scale(loss).backward()
        return loss.detach()

    def update(self, rate: float) -> None:
        if self.recipe.clip_norm:
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.recipe.clip_norm)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.scaler.step(self.optimizer)
        self.scaler.update()


@dataclass
class _Standing:
    # Finished epochs, and then the finished steps of the next one with their summed loss.
    epochs: int = 0
    steps: int = 0
    loss: float = 0.0
    best_epoch: int = 0
    best: Merit = (-math.inf, -math.inf)


class Epochs:
    def __init__(self, steps: Steps, saved: StageFiles, progress: Progress, seed: Callable[[int], int]) -> None:
        self._model, self._recipe, self._hardware = steps.model, steps.recipe, steps.hardware
        self._steps, self._saved, self._progress, self._seed = steps, saved, progress, seed
        self._stateful: dict[str, Any] = {"model": steps.model, "optimizer": steps.optimizer, "scaler": steps.scaler}
        self._at = _Standing()
        self._saved_at = time.monotonic()
        if saved.resume.exists():
            state = saved.read(saved.resume)
            for name, part in self._stateful.items():
                part.load_state_dict(state[name])
            self._hardware.restore_chance(state["chance"])
            self._at = at = _Standing(**state["standing"])
            where = f"step {at.steps:,} of epoch {at.epochs + 1}" if at.steps else f"epoch {at.epochs}"
            progress.note(f"Resuming after {where}.")

    def _save(self) -> None:
        state = {name: part.state_dict() for name, part in self._stateful.items()}
        self._saved.write(self._saved.resume, state | {"chance": self._hardware.chance(), "standing": asdict(self._at)})
        self._saved.drop_epochs(keep=self._at.best_epoch)
        self._saved_at = time.monotonic()

    def _batches(self, epoch: int) -> list[list[int]]:
        size = self._recipe.batch_size * self._recipe.accumulate
        return shuffled_batches(self._steps.sizes, size, self._seed(epoch))

    def announce(self, judged: int, later_epochs: float) -> None:
        """Time a batch of the mean size, without learning from it. `judged` is the validation part's total size."""
        sizes, batches = self._steps.sizes, self._batches(1)
        padded = sum(len(batch) * sizes[batch[0]] for batch in batches)
        typical = min(batches, key=lambda batch: abs(sizes[batch[0]] - padded / len(sizes)))
        if self._model.cpu_piece and not self._hardware.on_gpu:
            # Small pieces hold next to no padding.
            padded = sum(sizes)
            nearest = sorted(range(len(sizes)), key=lambda index: abs(sizes[index] - padded / len(sizes)))
            typical = sorted(nearest[:_TIMED_ON_CPU], key=lambda index: -sizes[index])
        # Judging a sample is a forward pass alone, about a third of the work.
        epoch_s = self._time(typical) / max(1, len(typical) * sizes[typical[0]]) * (padded + judged / 3)
        epochs = self._recipe.epochs - self._at.epochs
        seconds = epoch_s * (epochs - self._at.steps / len(batches))
        text = (
            f"Training for {'up to ' if self._recipe.patience and epochs > 1 else ''}{counted(epochs, 'epoch')}"
            f" on {counted(len(sizes), 'function')} will take roughly {duration(seconds)} on {self._hardware.name}"
            + (f", and the later stages {duration(epoch_s * later_epochs)}." if later_epochs else ".")
        )
        if seconds + epoch_s * later_epochs < _LONG_S:
            self._progress.note(text)
        else:
            self._progress.warn(f"{text} Ctrl-C keeps the last checkpoint; --train-limit or --set epochs=N is quicker.")

    def _time(self, batch: list[int]) -> float:
        chance, buffers = self._hardware.chance(), [each.clone() for each in self._model.buffers()]
        self._model.train()
        # The first pass also pays for loading weights and kernels.
        self._steps.gradients(batch[-1:])
        started = time.monotonic()
        self._steps.gradients(batch)
        seconds = time.monotonic() - started
        for buffer, before in zip(self._model.buffers(), buffers, strict=True):
            buffer.copy_(before)
        self._hardware.restore_chance(chance)
        return seconds

    def run(self, judge: Callable[[], Merit] | None) -> None:
        """Leaves the best epoch's weights as the finished file. With no `judge`, the best is the last."""
        recipe, at = self._recipe, self._at
        while True:
            started, skipped = time.monotonic(), at.steps
            steps = self._epoch(at.epochs + 1)
            loss, at.epochs, at.steps, at.loss = at.loss / steps, at.epochs + 1, 0, 0.0
            merit = judge() if judge else (0.0, float(at.epochs))
            if merit > at.best:
                at.best_epoch, at.best = at.epochs, merit
                self._saved.write(self._saved.of_epoch(at.epochs), self._model.state_dict())
            text = f"Epoch {at.epochs} of {recipe.epochs}: loss {loss:.4f}"
            text += f", validation {recipe.select} {abs(merit[0]):.3f}" if judge else ""
            if at.epochs == recipe.epochs or 0 < recipe.patience <= at.epochs - at.best_epoch:
                break
            self._save()
            left = (time.monotonic() - started) * steps / (steps - skipped) * (recipe.epochs - at.epochs)
            self._progress.note(f"{text}; about {duration(left)} left.")
        early = "stopping early and " if at.epochs < recipe.epochs else ""
        self._progress.note(f"{text}; {early}keeping epoch {at.best_epoch}.")
        self._saved.of_epoch(at.best_epoch).replace(self._saved.finished)
        self._saved.resume.unlink(missing_ok=True)
        self._saved.drop_epochs()

    def _epoch(self, epoch: int) -> int:
        recipe, at, batches = self._recipe, self._at, self._batches(epoch)
        if not at.steps:
            torch.manual_seed(self._seed(epoch))
        self._model.train()
        left = batches[at.steps :]
        with self._progress.task(f"Epoch {epoch} of {recipe.epochs}", sum(map(len, left))) as advance:
            for batch in left:
                at.loss += self._steps.gradients(batch)
                self._steps.update(recipe.rate_at((epoch - 1) * len(batches) + at.steps, recipe.epochs * len(batches)))
                at.steps += 1
                if at.steps < len(batches) and time.monotonic() - self._saved_at >= SAVE_EVERY_S:
                    self._save()
                advance(len(batch))
        self._model.zero_grad()
        return len(batches)
