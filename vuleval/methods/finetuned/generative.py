"""An encoder-decoder that answers with a word."""

from collections.abc import Sequence
from typing import Any

import torch

from vuleval.core.errors import SetupError
from vuleval.methods.finetuned.network import Encoded, Network
from vuleval.methods.pretrained.checkpoints import Checkpoint, load_model
from vuleval.methods.pretrained.encoders import Reader

_IGNORED = -100


class TrueOrFalse(Network):
    """Whole answers are compared, end marker included, as a vocabulary may spell either word in several tokens."""

    def __init__(self, checkpoint: Checkpoint, max_tokens: int) -> None:
        super().__init__(Reader(checkpoint, max_tokens))
        self.model = load_model(checkpoint, "AutoModelForSeq2SeqLM", len(self.tokenizer))
        self.answers = [self.tokenizer.encode(word) for word in ("false", "true")]
        if self.answers[0] == self.answers[1]:
            raise SetupError(f"'{checkpoint.name}' cannot tell 'true' from 'false': check its tokenizer files.")

    def losses(self, batch: Sequence[Encoded], labels: Sequence[int]) -> torch.Tensor:
        # Dividing by each answer's own length would give more weight to the class with the shorter word.
        return self._surprise(self._read(batch), labels) / max(map(len, self.answers))

    def log_odds(self, batch: Sequence[Encoded]) -> torch.Tensor:
        read = self._read(batch)
        false, true = (self._surprise(read, [label] * len(batch)) for label in (0, 1))
        return false - true

    def _read(self, batch: Sequence[Encoded]) -> dict[str, Any]:
        ids, mask = self.padded([item.ids for item in batch])
        return {"encoder_outputs": self.model.get_encoder()(input_ids=ids, attention_mask=mask), "attention_mask": mask}

    def _surprise(self, read: dict[str, Any], labels: Sequence[int]) -> torch.Tensor:
        """Minus the log-probability of each label's answer."""
        answers, mask = self.padded([torch.tensor(self.answers[label]) for label in labels])
        answers = answers.masked_fill(mask == 0, _IGNORED)
        logits = self.model(**read, labels=answers, use_cache=False).logits.float()
        each = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), answers.flatten(), ignore_index=_IGNORED, reduction="none"
        )
        return each.view_as(answers).sum(dim=1)
