"""What the trainer asks of a model, and of the hardware that runs it.

An item is whatever the model makes of a sample: token ids, a graph, a vector.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from vuleval.core.errors import SetupError
from vuleval.core.progress import Progress
from vuleval.methods.training.recipe import TrainingRecipe, pieces

T = TypeVar("T")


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


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU's allocator and cuBLAS raise a plain RuntimeError.
    signs = ("can't allocate memory", "not enough memory", "out of memory", "ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(sign in str(error) for sign in signs)


def find_device(name: str) -> torch.device:
    """The device that a card's `device` parameter names."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise SetupError(f"--set device={name}: torch finds no GPU. Install its CUDA build, or use --set device=cpu.")
    if int(name.partition(":")[2] or 0) >= (count := torch.cuda.device_count()):
        raise SetupError(f"--set device={name}: the last GPU that torch finds is cuda:{count - 1}.")
    return torch.device("cuda" if name == "auto" else name)


class Hardware:
    """The device, the precision, and how much of a batch fits in memory."""

    def __init__(self, recipe: TrainingRecipe, progress: Progress) -> None:
        self.device = find_device(recipe.device)
        self.on_gpu = self.device.type == "cuda"
        if self.on_gpu:
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(True)
        self.name = "the GPU" if self.on_gpu else "the CPU"
        self._progress = progress
        self._most: int | None = None
        self.has_bf16 = self._has_bf16()
        # fp16 is never chosen unasked, as T5 overflows in it. On a CPU, stored models with "auto" had 32 bits.
        unasked = "bf16" if self.on_gpu and self.has_bf16 else "fp32"
        self.precision = unasked if recipe.precision == "auto" else recipe.precision
        self.score_precision = recipe.score_precision

    def _has_bf16(self) -> bool:
        if not self.on_gpu:
            return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
        with torch.cuda.device(self.device):
            return torch.cuda.is_bf16_supported(including_emulation=False)

    def advise(self) -> None:
        """Says if another precision would suit this CPU."""
        if self.on_gpu:
            return
        if self.has_bf16 and self.precision == "fp32":
            self._progress.note("This CPU has bf16, so --set precision=bf16 --set score_precision=bf16 may be quicker.")
        elif not self.has_bf16 and "bf16" in (self.precision, self.score_precision):
            self._progress.warn("This CPU has no bf16 instructions, so bf16 is several times slower on it than fp32.")

    def autocast(self, scoring: bool = False) -> Any:
        precision = self.score_precision if scoring else self.precision
        dtype = torch.float16 if precision == "fp16" else torch.bfloat16
        return torch.autocast(self.device.type, dtype=dtype, enabled=precision != "fp32")

    def chance(self) -> list[torch.Tensor]:
        """The state of the random generators."""
        return [torch.get_rng_state(), *([torch.cuda.get_rng_state(self.device)] if self.on_gpu else [])]

    def restore_chance(self, states: Sequence[torch.Tensor]) -> None:
        torch.set_rng_state(states[0])
        if self.on_gpu and len(states) > 1:
            torch.cuda.set_rng_state(states[1], self.device)

    def in_pieces(
        self,
        work: Callable[[list[Sequence[int]]], T],
        batch: Sequence[int],
        sizes: Sequence[int],
        most: int,
        cpu_piece: int | None,
    ) -> T:
        """Calls `work` with the batch in pieces, and again with halved ones for as long as memory runs out."""
        while True:
            cut = pieces(batch, sizes, min(most, self._most or most), None if self.on_gpu else cpu_piece)
            try:
                return work(cut)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            # Only out here has the error let go of the tensors in its frames.
            tried = max(map(len, cut))
            if tried == 1:
                raise self.too_small()
            self._most = (tried + 1) // 2
            if self.on_gpu:
                torch.cuda.empty_cache()
            self._progress.warn(
                f"Out of memory on {self.name}: halving the batch from {tried} to {self._most}."
                " Gradients are accumulated, so each step still learns from as many functions."
            )

    def too_small(self) -> SetupError:
        return SetupError(f"{self.name} has too little memory for even one function: use a smaller model or input.")
