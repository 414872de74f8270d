"""Dropout for training on a CPU, where torch takes longer to draw its masks than to compute the attention."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_LEVELS = 2**16


def _kept(like: torch.Tensor, share: float) -> torch.Tensor:
    """Ones, with zeros in `share` of the places. torch gives the seed, so its saved state repeats a mask."""
    count = like.numel()
    draws = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(math.ceil(count / 4)).view(np.uint16)[:count]
    return torch.from_numpy((draws >= round(share * _LEVELS)).view(np.uint8)).to(like.dtype).view(like.shape)


def _dropout(states: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> torch.Tensor:
    if not (training and 0 < p < 1):
        return functional.dropout(states, p, training, inplace)
    return states * _kept(states, p).div_(1 - p)


def _attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    scale: float | None = None,
    **rare: bool,
) -> torch.Tensor:
    if not 0 < dropout_p < 1 or any(rare.values()):
        return functional.scaled_dot_product_attention(query, key, value, attn_mask, dropout_p, scale=scale, **rare)
    # The weights are the largest tensor by far, so both scalings are applied to smaller ones.
    scores = (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ key.transpose(-2, -1)
    if attn_mask is not None:
        scores += attn_mask if attn_mask.is_floating_point() else torch.where(attn_mask, 0, torch.finfo(key.dtype).min)
    weights = scores.softmax(dim=-1)
    return (weights * _kept(weights, dropout_p)) @ value / (1 - dropout_p)


_QUICKER: dict[Any, Callable[..., torch.Tensor]] = {
    functional.dropout: _dropout,
    functional.scaled_dot_product_attention: _attention,
}


class QuickDropout(TorchFunctionMode):
    """While it is entered, any model's dropout has the same distribution as before, and is drawn in bulk."""

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        return _QUICKER.get(func, func)(*args, **(kwargs or {}))
