"""EPVD: one encoder reads three execution paths, and a text CNN joins them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from vuleval.core.records import Failure, FailureKind, Sample
from vuleval.languages.c.comments import blank_comments
from vuleval.languages.c.flow.graphs import NoGraph, function_graph
from vuleval.methods.finetuned.network import Classifier, EncodedText, tanh_head
from vuleval.methods.finetuned.paths import path_texts

_PATHS = 3
_FILTERS = 128


@dataclass(frozen=True, slots=True)
class Paths:
    paths: tuple[EncodedText, ...]
    truncated: bool


class _Head(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.filters = nn.ModuleList(nn.Conv1d(width, _FILTERS, span) for span in (1, 2, 3))
        self.pooled = nn.Sequential(nn.Dropout(0.2), nn.Linear(len(self.filters) * _FILTERS, _FILTERS))
        self.joined = nn.Linear(_PATHS * width, _FILTERS)
        self.out = tanh_head(2 * _FILTERS, width, 1)

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        peaks = torch.cat([each(vectors.transpose(1, 2)).relu().amax(dim=2) for each in self.filters], dim=1)
        return self.out(torch.cat([self.pooled(peaks), self.joined(vectors.flatten(1))], dim=1))


class PathReading(Classifier):
    def make_head(self, width: int) -> nn.Module:
        return _Head(width)

    def size(self, item: Paths) -> int:
        return sum(len(path.ids) for path in item.paths)

    def encode(self, samples: Sequence[Sample]) -> list[Any]:
        return [self._encode(sample) for sample in samples]

    def _encode(self, sample: Sample) -> Paths | Failure:
        graph = function_graph(sample.code, sample.language)
        if isinstance(graph, NoGraph):
            return Failure(sample.id, FailureKind.UNPARSABLE, f"no control-flow graph: {graph.reason}")
        context = [word for candidate in sample.context for word in blank_comments(candidate.code).split()]
        found = self.reader.read([" ".join([text, *context]) for text in path_texts(sample.code, graph)])
        return Paths(tuple(map(EncodedText.of, found)), any(path.truncated for path in found))

    def vectors(self, batch: Sequence[Paths]) -> torch.Tensor:
        # The shortest paths go together, and so on, which pads least.
        runs = (self.run([item.paths[place] for item in batch]) for place in range(_PATHS))
        return torch.stack([run.last_hidden_state[:, 0] for run in runs], dim=1)
