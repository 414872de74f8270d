"""The networks that read text: an encoder-decoder that answers with a word, and encoders with a head."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from tokenizers.models import BPE
from torch import nn

from vuleval.core.errors import SetupError
from vuleval.core.records import Sample
from vuleval.languages.c.tokens import tokens
from vuleval.methods.finetuned.dropout import QuickDropout
from vuleval.methods.pretrained import UNIXCODER_MODE, Checkpoint, Reader, Tokens, load_encoder, load_model
from vuleval.methods.training.model import TorchModel

# The label that transformers and torch leave out of a loss.
_IGNORED = -100


@dataclass(frozen=True, slots=True)
class EncodedText:
    ids: torch.Tensor
    truncated: bool

    @staticmethod
    def of(tokens: Tokens) -> "EncodedText":
        return EncodedText(torch.tensor(tokens.ids, dtype=torch.int32), tokens.truncated)


class Network(TorchModel):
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
        return list(map(EncodedText.of, self.reader.read([self.cleaned(sample.text) for sample in samples])))

    def in_the_encoder(self) -> AbstractContextManager[Any]:
        return QuickDropout() if self.training and self.device.type == "cpu" else nullcontext()

    def past_the_encoder(self) -> AbstractContextManager[Any]:
        """A score is finished in 32 bits, as bf16 would make many ties."""
        return nullcontext() if self.training else torch.autocast(self.device.type, enabled=False)

    def padded(self, rows: Sequence[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        """The ids, padded to the longest row, and the mask of those that are real."""
        ids = torch.nn.utils.rnn.pad_sequence(list(rows), batch_first=True, padding_value=self.tokenizer.pad_token_id)
        mask = torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
        return ids.long().to(self.device), mask.long().to(self.device)


class TrueOrFalse(Network):
    """Whole answers are compared, end marker included, as a vocabulary may spell either word in several tokens."""

    def __init__(self, checkpoint: Checkpoint, max_tokens: int) -> None:
        super().__init__(Reader(checkpoint, max_tokens))
        self.model = load_model(checkpoint, "AutoModelForSeq2SeqLM", len(self.tokenizer))
        self.answers = [self.tokenizer.encode(word) for word in ("false", "true")]
        if self.answers[0] == self.answers[1]:
            raise SetupError(f"'{checkpoint.name}' cannot tell 'true' from 'false': check its tokenizer files.")

    def losses(self, batch: Sequence[EncodedText], labels: Sequence[int]) -> torch.Tensor:
        # Dividing by each answer's own length would give more weight to the class with the shorter word.
        return self._surprise(self._read(batch), labels) / max(map(len, self.answers))

    def log_odds(self, batch: Sequence[EncodedText]) -> torch.Tensor:
        read = self._read(batch)
        false, true = (self._surprise(read, [label] * len(batch)) for label in (0, 1))
        return false - true

    def _read(self, batch: Sequence[EncodedText]) -> dict[str, Any]:
        ids, mask = self.padded([item.ids for item in batch])
        with self.in_the_encoder():
            states = self.model.get_encoder()(input_ids=ids, attention_mask=mask)
        return {"encoder_outputs": states, "attention_mask": mask}

    def _surprise(self, read: dict[str, Any], labels: Sequence[int]) -> torch.Tensor:
        """Minus the log-probability of each label's answer."""
        answers, mask = self.padded([torch.tensor(self.answers[label]) for label in labels])
        answers = answers.masked_fill(mask == 0, _IGNORED)
        with self.past_the_encoder():
            logits = self.model(**read, labels=answers, use_cache=False).logits.float()
        each = nn.functional.cross_entropy(logits.flatten(0, 1), answers.flatten(), reduction="none")
        return each.view_as(answers).sum(dim=1)


def tanh_head(inputs: int, width: int, logits: int) -> nn.Module:
    """RoBERTa's head for classifying a sequence."""
    layers = nn.Linear(inputs, width), nn.Linear(width, logits)
    for layer in layers:
        nn.init.normal_(layer.weight, std=0.02)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(nn.Dropout(0.1), layers[0], nn.Tanh(), nn.Dropout(0.1), layers[1])


def token_lines(code: str, spans: Sequence[tuple[int, int]]) -> list[int]:
    """The line in which each token ends, or 0 for a marker and for what follows the code."""
    starts = [0, *(found.end() for found in re.finditer("\n", code))]
    return [bisect_right(starts, end - 1) if 0 < end <= len(code) else 0 for _, end in spans]


class Classifier(Network):
    logits, mode = 1, ""

    def __init__(self, checkpoint: Checkpoint, max_tokens: int) -> None:
        super().__init__(Reader(checkpoint, max_tokens, self.mode))
        self.encoder = load_encoder(checkpoint, self.reader)
        self.head = self.make_head(self.encoder.config.hidden_size)

    def make_head(self, width: int) -> nn.Module:
        return tanh_head(width, width, self.logits)

    def run(self, batch: Sequence[EncodedText], **outputs: bool) -> Any:
        ids, mask = self.padded([item.ids for item in batch])
        with self._first_token_only(), self.in_the_encoder():
            return self.encoder(input_ids=ids, attention_mask=mask, **outputs)

    def _first_token_only(self) -> AbstractContextManager[Any]:
        """No head reads the last layer's other tokens, so they are dropped once attention has used them."""
        if self.encoder.config.model_type not in ("bert", "roberta"):
            return nullcontext()
        after_attention = self.encoder.encoder.layer[-1].attention.output
        return after_attention.register_forward_pre_hook(lambda _, states: tuple(each[:, :1] for each in states))

    def vectors(self, batch: Sequence[Any]) -> torch.Tensor:
        return self.run(batch).last_hidden_state[:, 0]

    def odds_of(self, vectors: torch.Tensor) -> torch.Tensor:
        # Cross-entropy over two logits is binary cross-entropy over their difference.
        with self.past_the_encoder():
            logits = self.head(vectors.float())
        return logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]

    def log_odds(self, batch: Sequence[Any]) -> torch.Tensor:
        return self.odds_of(self.vectors(batch))


class Collapsing(Classifier):
    def cleaned(self, text: str) -> str:
        return " ".join(text.split())


class EncoderOnly(Collapsing):
    mode = UNIXCODER_MODE


@dataclass(frozen=True, slots=True)
class Lined(EncodedText):
    # Each token's line in the target, or 0.
    lines: torch.Tensor


class LineRanking(Classifier):
    logits = 2

    def encode(self, samples: Sequence[Sample]) -> list[Any]:
        items = []
        for sample, found in zip(samples, self.reader.read([sample.text for sample in samples]), strict=True):
            texts = ["", *sample.code.split("\n")]
            lines = [line if texts[line].strip() else 0 for line in token_lines(sample.code, found.spans)]
            items.append(Lined(EncodedText.of(found).ids, found.truncated, torch.tensor(lines, dtype=torch.int32)))
        return items

    def judge(self, batch: Sequence[Lined]) -> list[tuple[float, tuple[int, ...]]]:
        # The fused kernels, which training uses, do not give their attention weights.
        self.encoder.set_attn_implementation("eager")
        output = self.run(batch, output_attentions=True)
        scores = self.odds_of(output.last_hidden_state[:, 0]).double().sigmoid().tolist()
        return list(zip(scores, map(_ranked, batch, output.attentions[0]), strict=True))


def _ranked(item: Lined, attention: torch.Tensor) -> tuple[int, ...]:
    """`attention` is the first layer's, by head, query and key. Padding neither gives nor gets any."""
    count = len(item.lines)
    by_token = attention[:, :count, :count].float().sum(dim=(0, 1))
    totals: dict[int, float] = {}
    for line, received in zip(item.lines.tolist(), by_token.tolist(), strict=True):
        totals[line] = totals.get(line, 0.0) + received
    return tuple(sorted(filter(None, totals), key=lambda line: -totals[line]))


class Lexing(Classifier):
    """VulBERTa splits code into C's tokens first, so neither comments nor layout reach the model."""

    logits = 2

    def __init__(self, checkpoint: Checkpoint, max_tokens: int) -> None:
        super().__init__(checkpoint, max_tokens)
        # The vocabulary has no space. If one were dropped, the words of a string would merge across it.
        if isinstance(merges := self.tokenizer.backend_tokenizer.model, BPE):
            merges.unk_token, merges.fuse_unk = self.tokenizer.unk_token, False

    def encode(self, samples: Sequence[Sample]) -> list[Any]:
        pieces, room = lru_cache(None)(self._pieces), self.reader.room
        items = []
        for sample in samples:
            ids: list[int] = []
            for token in tokens(sample.text.encode(errors="replace").decode()):
                ids += pieces(token)
                if len(ids) > room:
                    break
            items.append(EncodedText.of(self.reader.framed(ids)))
        return items

    def _pieces(self, token: str) -> list[int]:
        merges = self.tokenizer.backend_tokenizer.model
        # RoBERTa's own splitting would cut a name at each digit and underscore before any merge could join them.
        if isinstance(merges, BPE):
            return [piece.id for piece in merges.tokenize(token)]
        return self.tokenizer.encode(token, add_special_tokens=False)


class DependenceAware(Classifier):
    """PDBERT's fine-tuned form."""

    def make_head(self, width: int) -> nn.Module:
        hidden = [nn.Linear(width, 512), nn.ReLU(), nn.Dropout(0.3), nn.Linear(512, 256), nn.ReLU(), nn.Dropout(0.3)]
        return nn.Sequential(*hidden, nn.Linear(256, 1))

    def vectors(self, batch: Sequence[Any]) -> torch.Tensor:
        return nn.functional.dropout(super().vectors(batch), 0.3, self.training)

    def cleaned(self, text: str) -> str:
        return re.sub(r"[ \t]+", " ", text)
