"""PDBERT's pre-training: masked tokens, control dependence between lines, and data dependence between tokens."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from vuleval.core.records import Sample
from vuleval.languages.c.flow.graphs import FlowGraph, function_graph
from vuleval.methods.finetuned.network import Classifier, EncodedText, Network, token_lines
from vuleval.methods.pretrained import Tokens

_MASKED = 0.15
_NAME = re.compile(r"(?<![\w$])[A-Za-z_$][\w$]*")


@dataclass(frozen=True, slots=True)
class Dependences:
    """What lies past the cut is left out. A function with no graph has no lines and no names."""

    ids: torch.Tensor
    # Each token's line or 0, the lines that have tokens, and edges between places in that list.
    token_lines: torch.Tensor
    lines: torch.Tensor
    control: torch.Tensor
    # The first token of each name, and edges between places in that list.
    names: torch.Tensor
    data: torch.Tensor


def _edges(pairs: Sequence[tuple[Any, Any]], places: dict[Any, int]) -> torch.Tensor:
    kept = [(places[one], places[other]) for one, other in pairs if one in places and other in places]
    return torch.tensor(kept, dtype=torch.int32).reshape(-1, 2)


def dependences(code: str, language: str, tokens: Tokens) -> Dependences:
    graph, ids = function_graph(code, language), EncodedText.of(tokens).ids
    if not isinstance(graph, FlowGraph):
        none = torch.zeros(0, dtype=torch.int32)
        return Dependences(ids, none, none, none, none, none)
    of_token = token_lines(code, tokens.spans)
    lines = sorted(set(of_token) - {0})
    real = [(end, place) for place, (start, end) in enumerate(tokens.spans) if end > start]
    ends = [end for end, _ in real]
    starts = [found.start() for found in _NAME.finditer(code, 0, ends[-1] if ends else 0)]
    return Dependences(
        ids,
        torch.tensor(of_token, dtype=torch.int32),
        torch.tensor(lines, dtype=torch.int32),
        _edges(graph.control, {line: place for place, line in enumerate(lines)}),
        torch.tensor([real[bisect_right(ends, start)][1] for start in starts], dtype=torch.int32),
        _edges([(one[0], other[0]) for one, other in graph.uses], {start: at for at, start in enumerate(starts)}),
    )


class _Pairs(nn.Module):
    """A bilinear score for each ordered pair of vectors."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.form = nn.Linear(width, width, bias=False)
        self.bias = nn.Parameter(torch.zeros(()))

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        return self.form(vectors) @ vectors.T / vectors.shape[1] ** 0.5 + self.bias


def _edge_loss(odds: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
    wanted = torch.zeros(odds.shape)
    wanted[edges[:, 0], edges[:, 1]] = 1
    return functional.binary_cross_entropy_with_logits(odds.float(), wanted.to(odds.device))


class Pretraining(Network):
    """Three heads on the classifier's own encoder, which keeps what they teach it."""

    def __init__(self, classifier: Classifier, control_weight: float, data_weight: float) -> None:
        super().__init__(classifier.reader)
        self.encoder, self._cleaned = classifier.encoder, classifier.cleaned
        self._weights = control_weight, data_weight
        words = self.encoder.get_input_embeddings()
        width = self.encoder.config.hidden_size
        self.guess = nn.Sequential(nn.Linear(width, words.embedding_dim), nn.GELU(), nn.LayerNorm(words.embedding_dim))
        self.word_bias = nn.Parameter(torch.zeros(words.num_embeddings))
        self.control, self.data = _Pairs(width), _Pairs(width)

    def encode(self, samples: Sequence[Sample]) -> list[Any]:
        # Context is left out: it may hold functions of the test part.
        codes = [self._cleaned(sample.code) for sample in samples]
        return list(map(dependences, codes, (sample.language for sample in samples), self.reader.read(codes)))

    def losses(self, batch: Sequence[Dependences], labels: Sequence[int]) -> torch.Tensor:
        hidden = [self._hide(item.ids) for item in batch]
        ids, mask = self.padded([shown for shown, _ in hidden])
        states = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        losses = [
            self._word_loss(own[places], item.ids[places]) + self._dependence_loss(own, item)
            for item, own, (_, places) in zip(batch, states, hidden, strict=True)
        ]
        return torch.stack(losses)

    def _hide(self, ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """BERT's masking: of the chosen tokens 80% are masked, 10% replaced at random, and 10% left."""
        count = len(ids) - len(self.reader.before) - len(self.reader.after)
        places = torch.randperm(count)[: max(1, round(_MASKED * count))] + len(self.reader.before)
        shown, draw = ids.clone(), torch.rand(len(places))
        shown[places[draw < 0.9]] = torch.randint_like(shown[places[draw < 0.9]], len(self.tokenizer))
        shown[places[draw < 0.8]] = self.tokenizer.mask_token_id
        return shown, places

    def _word_loss(self, states: torch.Tensor, words: torch.Tensor) -> torch.Tensor:
        logits = functional.linear(self.guess(states), self.encoder.get_input_embeddings().weight, self.word_bias)
        total = functional.cross_entropy(logits.float(), words.long().to(self.device), reduction="sum")
        return total / max(1, len(words))

    def edge_odds(self, states: torch.Tensor, item: Dependences) -> tuple[torch.Tensor, torch.Tensor]:
        """For each pair of lines, and of names. A line is the mean of its tokens."""
        members = (item.lines[:, None] == item.token_lines).to(states)
        lines = members @ states[: len(item.ids)] / members.sum(dim=1, keepdim=True)
        return self.control(lines), self.data(states[item.names])

    def _dependence_loss(self, states: torch.Tensor, item: Dependences) -> torch.Tensor | float:
        if not len(item.names):
            return 0.0
        control, data = map(_edge_loss, self.edge_odds(states, item), (item.control, item.data))
        return self._weights[0] * control + self._weights[1] * data
