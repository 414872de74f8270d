"""EPVD: one encoder reads three execution paths, and a text CNN joins them."""

import heapq
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from vuleval.core.records import Failure, FailureKind, Sample
from vuleval.languages.c.comments import blank_comments
from vuleval.languages.c.flow.graphs import FlowGraph, NoGraph, function_graph
from vuleval.methods.finetuned.network import Classifier, EncodedText, tanh_head

_END = sys.maxsize
_PER_EXIT = 50

# A set of lines, as bits. Every edge leads down the page, so the set gives the order too.
Lines = int
_PATHS = 3
_FILTERS = 128


def forward_edges(graph: FlowGraph) -> dict[int, set[int]]:
    """Each loop runs at most once: a jump back goes on to wherever the loop leads.

    Otherwise no simple path could enter the body of a loop that has no `break` or `return`.
    """
    successors = defaultdict(set)
    for line, target in (*graph.flow, *((line, _END) for line in graph.exits)):
        successors[line].add(target)
    onward = {}
    for line, following in zip(graph.nodes, (*graph.nodes[1:], _END), strict=True):
        found, heads, seen = set(), [line], {line}
        while heads:
            head = heads.pop()
            found |= {target for target in successors[head] if target > line}
            earlier = {target for target in successors[head] if target < head} - seen
            seen |= earlier
            heads += earlier
        onward[line] = found or {following}
    return onward


def shortest_paths(entry: int, onward: Mapping[int, set[int]]) -> list[list[Lines]]:
    """For each exit its shortest paths from the entry, shortest first."""
    arriving: dict[int, list[Lines]] = defaultdict(list, {entry: [0]})
    by_exit = []
    for line in sorted(onward):
        paths = [path | 1 << line for path in heapq.nsmallest(_PER_EXIT, arriving.pop(line, []), key=int.bit_count)]
        for target in onward[line] - {_END}:
            arriving[target] += paths
        if paths and _END in onward[line]:
            by_exit.append(paths)
    return by_exit


def choose_paths(graph: FlowGraph) -> list[list[int]]:
    """The shortest path, and two that cover lines still uncovered. As in the authors' code, a path may come twice."""
    by_exit = shortest_paths(graph.entry, forward_edges(graph))
    first = min((paths[0] for paths in by_exit), key=int.bit_count)
    # The first exit offers its shortest path, and each later one its shortest that adds more lines than that.
    second = by_exit[0][0]
    for paths in by_exit[1:]:
        most = (second & ~first).bit_count()
        second = next((path for path in paths if (path & ~first).bit_count() > most), second)
    third = max((path for paths in by_exit for path in paths), key=lambda path: (path & ~first & ~second).bit_count())
    return [[line for line in graph.nodes if path >> line & 1] for path in (first, second, third)]


def path_texts(code: str, graph: FlowGraph) -> list[str]:
    """Three texts, shortest first."""
    lines = blank_comments(code).split("\n")

    def text(path: Iterable[int]) -> str:
        numbers = {number for node in path for number in range(node, graph.spans[node][1] + 1)}
        return " ".join(" ".join(lines[number - 1] for number in sorted(numbers)).split())

    return sorted(map(text, choose_paths(graph)), key=len)


@dataclass(frozen=True, slots=True)
class Paths:
    # Most functions repeat a path. It is then the very same object, and is read once.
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
        distinct = {tuple(path.ids): EncodedText.of(path) for path in found}
        return Paths(tuple(distinct[tuple(path.ids)] for path in found), any(path.truncated for path in found))

    def vectors(self, batch: Sequence[Paths]) -> torch.Tensor:
        read: dict[int, torch.Tensor] = {}
        # The shortest paths go together, and so on, which pads least.
        for paths in zip(*(item.paths for item in batch), strict=True):
            if new := [path for path in paths if id(path) not in read]:
                read |= zip(map(id, new), self.run(new).last_hidden_state[:, 0], strict=True)
        return torch.stack([torch.stack([read[id(path)] for path in item.paths]) for item in batch])
