"""Gives back the GPU memory that this process no longer needs."""

import gc
import sys


def free_gpu() -> None:
    """torch keeps freed memory for itself, where the next method's own process cannot use it."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        # A model is often part of a cycle of references.
        gc.collect()
        torch.cuda.empty_cache()
