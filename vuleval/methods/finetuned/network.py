"""What all models that read text share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from vuleval.core.records import Sample
from vuleval.methods.pretrained.encoders import Reader, Tokens
from vuleval.methods.training.model import Model


@dataclass(frozen=True, slots=True)
class Encoded:
    ids: torch.Tensor
    truncated: bool

    @staticmethod
    def of(tokens: Tokens) -> "Encoded":
        return Encoded(torch.tensor(tokens.ids, dtype=torch.int32), tokens.truncated)


class Network(Model):
    cpu_piece = 1024

    def __init__(self, reader: Reader) -> None:
        super().__init__()
        self.reader, self.tokenizer = reader, reader.tokenizer

    def size(self, item: Any) -> int:
        return len(item.ids)

    def cleaned(self, text: str) -> str:
        return text

    def encode(self, samples: Sequence[Sample]) -> list[Any]:
        """For each sample a Failure, or an item that says if it is `truncated`. Context is cut before the target."""
        return list(map(Encoded.of, self.reader.read([self.cleaned(sample.text) for sample in samples])))

    def judge(self, batch: Sequence[Any]) -> list[tuple[float, tuple[int, ...]]]:
        """Each item's probability, and its lines with the most suspect first."""
        return [(score, ()) for score in self.probabilities(batch)]

    def padded(self, rows: Sequence[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        """The ids, padded to the longest row, and the mask of those that are real."""
        ids = torch.nn.utils.rnn.pad_sequence(list(rows), batch_first=True, padding_value=self.tokenizer.pad_token_id)
        mask = torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
        return ids.long().to(self.device), mask.long().to(self.device)
