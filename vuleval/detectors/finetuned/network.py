"""What the trainer asks of a model, and the text handling that all of them share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from vuleval.core.records import Sample
from vuleval.detectors.training.model import Model


@dataclass(frozen=True, slots=True)
class Encoded:
    ids: torch.Tensor
    truncated: bool


class Network(Model):
    cpu_piece = 1024

    def __init__(self, tokenizer: Any, max_tokens: int) -> None:
        super().__init__()
        self.tokenizer = tokenizer
        self.max_tokens = max_tokens

    def size(self, item: Encoded) -> int:
        return len(item.ids)

    def encode(self, samples: Sequence[Sample]) -> list[Encoded]:
        """The target and then its context, cut at the end, with the tokenizer's own markers kept."""
        texts = [sample.text.encode(errors="replace").decode() for sample in samples]
        # One token too many tells a text that was cut from one that just fits.
        found = self.tokenizer(texts, truncation=True, max_length=self.max_tokens + 1, return_special_tokens_mask=True)
        encoded = []
        for ids, is_marker in zip(found["input_ids"], found["special_tokens_mask"], strict=True):
            if truncated := len(ids) > self.max_tokens:
                del ids[-1 - is_marker[::-1].index(0)]
            encoded.append(Encoded(torch.tensor(ids, dtype=torch.int32), truncated))
        return encoded

    def padded(self, rows: Sequence[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        """The ids, padded to the longest row, and the mask of those that are real."""
        device = next(self.parameters()).device
        ids = torch.nn.utils.rnn.pad_sequence(list(rows), batch_first=True, padding_value=self.tokenizer.pad_token_id)
        mask = torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
        return ids.long().to(device), mask.long().to(device)
