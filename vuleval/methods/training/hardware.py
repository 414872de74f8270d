"""The device, the precision, and how much of a batch fits in memory."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

from vuleval.core.errors import SetupError
from vuleval.core.progress import Progress
from vuleval.methods.training.batches import pieces
from vuleval.methods.training.recipe import TrainingRecipe

T = TypeVar("T")


def _device(wanted: str) -> torch.device:
    if wanted != "cpu" and torch.cuda.is_available():
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
        return torch.device("cuda")
    if wanted == "cuda":
        raise SetupError("--set device=cuda: torch finds no GPU. Install its CUDA build, or use --set device=cpu.")
    return torch.device("cpu")


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU's allocator and cuBLAS raise a plain RuntimeError.
    signs = ("can't allocate memory", "not enough memory", "out of memory", "ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(sign in str(error) for sign in signs)


class Hardware:
    def __init__(self, recipe: TrainingRecipe, progress: Progress) -> None:
        self.device = _device(recipe.device)
        self.on_gpu = self.device.type == "cuda"
        self.name = "the GPU" if self.on_gpu else "the CPU"
        self._progress = progress
        self._most: int | None = None
        # fp16 is never chosen unasked, as T5 overflows in it.
        native = self.on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
        self._precision = ("bf16" if native else "fp32") if recipe.precision == "auto" else recipe.precision

    def autocast(self) -> Any:
        dtype = torch.float16 if self._precision == "fp16" else torch.bfloat16
        return torch.autocast(self.device.type, dtype=dtype, enabled=self._precision != "fp32")

    def scaler(self) -> Any:
        return torch.amp.GradScaler(self.device.type, enabled=self._precision == "fp16")

    def chance(self) -> list[torch.Tensor]:
        """The state of the random generators."""
        return [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if self.on_gpu else [])]

    def restore_chance(self, states: Sequence[torch.Tensor]) -> None:
        torch.set_rng_state(states[0])
        if self.on_gpu and len(states) > 1:
            torch.cuda.set_rng_state(states[1])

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
            self._halve(max(map(len, cut)))

    def _halve(self, tried: int) -> None:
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
