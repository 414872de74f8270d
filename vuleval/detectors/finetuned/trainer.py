"""The one training loop of all fine-tuned models."""

import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from filelock import FileLock, Timeout
from sklearn.metrics import average_precision_score, f1_score, log_loss

from vuleval.core.errors import SetupError, VulevalError
from vuleval.core.hashing import opaque_id
from vuleval.core.interfaces import Setup
from vuleval.core.progress import counted, duration
from vuleval.core.records import LabelledSample
from vuleval.detectors.finetuned.batches import shuffled_batches, sorted_batches
from vuleval.detectors.finetuned.network import Encoded, Network
from vuleval.detectors.finetuned.recipe import Recipe
from vuleval.detectors.finetuned.saved import Saved

_ENCODE_AT_ONCE = 1000
_LONG_S = 3600


@dataclass(frozen=True)
class _Part:
    items: Sequence[Encoded]
    labels: Sequence[int]

    @property
    def lengths(self) -> list[int]:
        return [len(item.ids) for item in self.items]


def _device(wanted: str) -> torch.device:
    if wanted != "cpu" and torch.cuda.is_available():
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
        return torch.device("cuda")
    if wanted == "cuda":
        raise SetupError("--set device=cuda: torch finds no GPU. Install its CUDA build, or use --set device=cpu.")
    return torch.device("cpu")


@contextmanager
def _enough_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise SetupError("the GPU ran out of memory: lower --set batch_size or --set max_tokens.") from None


class Trainer:
    def __init__(self, build: Callable[[], Network], recipe: Recipe, setup: Setup) -> None:
        self._recipe, self._setup, self._progress = recipe, setup, setup.progress
        self._device = _device(recipe.device)
        # T5 overflows in fp16, so a GPU without bf16 stays at 32 bits.
        native = self._device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        self._mixed = recipe.precision == "bf16" or (recipe.precision == "auto" and native)
        torch.set_num_threads(max(1, setup.jobs))
        torch.manual_seed(self._seed("start"))
        with _enough_memory():
            self.network = build().to(self._device)

    def fit(self, train: Sequence[LabelledSample], valid: Sequence[LabelledSample]) -> None:
        """Leaves the network with the weights of its best epoch."""
        with self._own_folder() as saved, _enough_memory():
            if saved.finished.exists():
                self._progress.note("Using the model that was trained earlier.")
            else:
                self._train(self._encode(train, "training"), self._encode(valid, "validation"), saved)
            self.network.load_state_dict(saved.read(saved.finished))

    def scores(self, items: Sequence[Encoded]) -> Iterator[tuple[int, float]]:
        """Each item's index and probability. Always in 32 bits, as bf16 would round many scores into ties."""
        self.network.eval()
        for batch in sorted_batches([len(item.ids) for item in items], self._recipe.batch_size):
            with torch.no_grad(), _enough_memory():
                odds = self.network.log_odds([items[index] for index in batch])
            yield from zip(batch, odds.double().sigmoid().tolist(), strict=True)

    def _seed(self, purpose: str | int) -> int:
        return int(opaque_id("train", self._setup.seed, purpose)[:8], 16)

    @contextmanager
    def _own_folder(self) -> Iterator[Saved]:
        with tempfile.TemporaryDirectory(prefix="vuleval-") as fallback:
            folder = self._setup.model_dir or Path(fallback)
            folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(folder / "training.lock")
            try:
                lock.acquire(blocking=False)
            except Timeout:
                self._progress.note("Waiting for another process that is training this model.")
                lock.acquire()
            try:
                yield Saved(folder)
            finally:
                lock.release()

    def _encode(self, part: Sequence[LabelledSample], name: str) -> _Part:
        items: list[Encoded] = []
        with self._progress.task(f"Tokenizing the {name} part", len(part)) as advance:
            for start in range(0, len(part), _ENCODE_AT_ONCE):
                chunk = [item.sample for item in part[start : start + _ENCODE_AT_ONCE]]
                items += self.network.encode(chunk)
                advance(len(chunk))
        return _Part(items, [item.label for item in part])

    def _train(self, train: _Part, valid: _Part, saved: Saved) -> None:
        recipe = self._recipe
        optimizer = self._optimizer()
        done, best_epoch, best = self._resume(saved, optimizer)
        if len(set(valid.labels)) < 2:
            self._progress.warn("The validation part lacks a class, so the last epoch is kept, not the best.")
            valid = _Part([], [])
        if done < recipe.epochs:
            self._announce(train, valid, recipe.epochs - done)
        for epoch in range(done + 1, recipe.epochs + 1):
            started = time.monotonic()
            loss = self._epoch(epoch, train, optimizer)
            merit = self._merit(valid) if valid.items else (0.0, float(epoch))
            if merit > best:
                best_epoch, best = epoch, merit
                saved.write(saved.of_epoch(epoch), self.network.state_dict())
            if epoch < recipe.epochs:
                state = {"network": self.network.state_dict(), "optimizer": optimizer.state_dict()}
                saved.write(saved.resume, state | {"standing": (epoch, best_epoch, best)})
                saved.drop_epochs(keep=best_epoch)
            left = (time.monotonic() - started) * (recipe.epochs - epoch)
            self._progress.note(
                f"Epoch {epoch} of {recipe.epochs}: loss {loss:.4f}"
                + (f", validation {recipe.select} {merit[0]:.3f}" if valid.items else "")
                + (f"; about {duration(left)} left." if left else f"; keeping epoch {best_epoch}.")
            )
        saved.finish(best_epoch)

    def _optimizer(self) -> torch.optim.Optimizer:
        parameters = list(self.network.parameters())
        # Biases and norms are not decayed.
        groups = [
            {"params": [each for each in parameters if each.ndim > 1], "weight_decay": self._recipe.weight_decay},
            {"params": [each for each in parameters if each.ndim <= 1], "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(groups, lr=self._recipe.learning_rate, fused=True)

    def _resume(self, saved: Saved, optimizer: torch.optim.Optimizer) -> tuple[int, int, tuple[float, float]]:
        """The last finished epoch, the best so far, and its merit."""
        if not saved.resume.exists():
            return 0, 0, (-math.inf, -math.inf)
        state = saved.read(saved.resume)
        self.network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
        self._progress.note(f"Resuming after epoch {state['standing'][0]}.")
        return state["standing"]

    def _announce(self, train: _Part, valid: _Part, epochs: int) -> None:
        """Time one batch of the mean size, without learning from it."""
        lengths = train.lengths
        batches = shuffled_batches(lengths, self._recipe.batch_size, self._seed(1))
        sizes = [len(batch) * lengths[batch[0]] for batch in batches]
        mean = sum(sizes) / len(sizes)
        size, typical = min(zip(sizes, batches, strict=True), key=lambda pair: abs(pair[0] - mean))
        self.network.train()
        # The first pass also pays for loading weights and kernels.
        self._backward(train, typical[-1:], (1.0, 1.0))
        started = time.monotonic()
        self._backward(train, typical, (1.0, 1.0))
        # Judging a sample is a forward pass alone, about a third of the work.
        seconds = (time.monotonic() - started) / size * (sum(sizes) + sum(valid.lengths) / 3) * epochs
        place = "the GPU" if self._device.type == "cuda" else "the CPU"
        text = (
            f"Training for {counted(epochs, 'epoch')} on {counted(len(lengths), 'function')}"
            f" will take roughly {duration(seconds)} on {place}."
        )
        if seconds < _LONG_S:
            self._progress.note(text)
        else:
            self._progress.warn(f"{text} Ctrl-C keeps finished epochs; --train-limit or --set epochs=N is quicker.")

    def _epoch(self, epoch: int, train: _Part, optimizer: torch.optim.Optimizer) -> float:
        recipe = self._recipe
        # Seeding each epoch afresh makes a resumed training equal to an unbroken one.
        torch.manual_seed(self._seed(epoch))
        batches = shuffled_batches(train.lengths, recipe.batch_size, self._seed(epoch))
        weights = [len(train.labels) / 2 / train.labels.count(label) if recipe.class_weights else 1 for label in (0, 1)]
        self.network.train()
        total = 0.0
        with self._progress.task(f"Epoch {epoch} of {recipe.epochs}", len(train.labels)) as advance:
            for step, batch in enumerate(batches, start=(epoch - 1) * len(batches)):
                total += self._backward(train, batch, weights)
                if recipe.clip_norm:
                    torch.nn.utils.clip_grad_norm_(self.network.parameters(), recipe.clip_norm)
                for group in optimizer.param_groups:
                    group["lr"] = recipe.rate_at(step, recipe.epochs * len(batches))
                optimizer.step()
                advance(len(batch))
        self.network.zero_grad()
        return total / len(batches)

    def _backward(self, train: _Part, batch: Sequence[int], weights: Sequence[float]) -> float:
        labels = [train.labels[index] for index in batch]
        self.network.zero_grad()
        with torch.autocast(self._device.type, dtype=torch.bfloat16, enabled=self._mixed):
            losses = self.network.losses([train.items[index] for index in batch], labels)
        loss = (losses * losses.new_tensor([weights[label] for label in labels])).mean()
        loss.backward()
        return _finite(loss.item())

    def _merit(self, valid: _Part) -> tuple[float, float]:
        """Higher is better. The loss settles ties, such as an F1 of 0 in every epoch."""
        scores = [0.0] * len(valid.items)
        with self._progress.task("Validating", len(scores)) as advance:
            for index, score in self.scores(valid.items):
                scores[index] = _finite(score)
                advance(1)
        if self._recipe.select == "f1":
            value = f1_score(valid.labels, [score >= 0.5 for score in scores], zero_division=0)
        else:
            value = average_precision_score(valid.labels, scores)
        return float(value), -float(log_loss(valid.labels, scores))


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise VulevalError("training diverged: lower --set learning_rate, or use --set precision=fp32.")
    return value
