"""The networks of Devign and of ReVeal's second stage, and what they read."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import RGCNConv

from vuleval.core.records import Failure, FailureKind, Sample
from vuleval.languages.c.flow.graphs import FlowGraph, NoGraph, function_graph
from vuleval.languages.c.tokens import token_lines, tokens
from vuleval.methods.training.model import Part, TorchModel

# Control dependence and reaching definitions, each forward and reversed.
EDGE_KINDS = 4
UNKNOWN = 0
_numbers = partial(torch.tensor, dtype=torch.int32)
# Position p of the readout sees the 7 nodes from node 4p on.
_FIELD, _STRIDE = 7, 4
_NEIGHBOURS = 5


class EncodedGraph(NamedTuple):
    """Nodes are in the order of their lines."""

    words: torch.Tensor
    # Where each node's words begin.
    offsets: torch.Tensor
    control: torch.Tensor
    reaching: torch.Tensor


def learn_words(codes: Iterable[str], params: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """The `spellings` and their `vectors`. Word n has row n + 1. The first row, for unknown words, is zero."""
    from gensim.models import Word2Vec

    size, epochs = params["word_size"], params["word_epochs"]
    spellings: dict[str, str] = {}
    # One object for each spelling, or a large training part would take gigabytes.
    sentences = [[spellings.setdefault(token, token) for token in tokens(code)] for code in codes]
    # A second worker would make the result depend on timing.
    learned = Word2Vec(sentences, vector_size=size, min_count=1, epochs=epochs, seed=seed, workers=1).wv
    vectors = torch.cat([torch.zeros(1, size), torch.from_numpy(learned.vectors)])
    return {"spellings": list(learned.index_to_key), "vectors": vectors}


def encode(code: str, graph: FlowGraph, rows: Mapping[str, int]) -> EncodedGraph:
    on_line: dict[int, list[int]] = defaultdict(list)
    for line, token in token_lines(code):
        on_line[line].append(rows.get(token, UNKNOWN))
    spans = (graph.spans[node] for node in graph.nodes)
    words = [[word for line in range(first, last + 1) for word in on_line[line]] for first, last in spans]
    index = {node: number for number, node in enumerate(graph.nodes)}
    control, reaching = (
        _numbers([index[end] for edge in edges for end in edge]).reshape(-1, 2).T
        for edges in (graph.control, graph.reaching)
    )
    offsets = [0, *accumulate(map(len, words))][:-1]
    return EncodedGraph(_numbers([word for node in words for word in node]), _numbers(offsets), control, reaching)


def encode_sample(sample: Sample, rows: Mapping[str, int]) -> EncodedGraph | Failure:
    graph = function_graph(sample.code, sample.language)
    if isinstance(graph, NoGraph):
        return Failure(sample.id, FailureKind.UNPARSABLE, f"no graph, as {graph.reason}")
    return encode(sample.code, graph, rows)


def _branch(width: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv1d(width, width, 3), nn.ReLU(), nn.MaxPool1d(3, stride=2)),
        *(nn.Conv1d(width, width, 1), nn.ReLU(), nn.MaxPool1d(2, stride=2)),
        nn.Conv1d(width, 1, 1),
    )


class GatedNetwork(TorchModel):
    """Devign: a gated graph network, and a readout that convolves the nodes in the order of their lines."""

    def __init__(self, vectors: torch.Tensor, hidden: int, steps: int) -> None:
        super().__init__()
        # They are not learned here, and would make every checkpoint large.
        self.register_buffer("vectors", vectors, persistent=False)
        self.hidden, self.steps = hidden, steps
        self.messages = RGCNConv(hidden, hidden, EDGE_KINDS, aggr="add", root_weight=False)
        self.update = nn.GRUCell(hidden, hidden)
        self.of_states, self.of_joined = _branch(hidden), _branch(hidden + vectors.shape[1])

    def _graph(self, item: EncodedGraph) -> Data:
        edges = [item.control, item.control.flip(0), item.reaching, item.reaching.flip(0)]
        kinds = torch.arange(EDGE_KINDS).repeat_interleave(torch.tensor([each.shape[1] for each in edges]))
        words, offsets = item.words.to(self.device), item.offsets.to(self.device)
        features = nn.functional.embedding_bag(words, self.vectors, offsets, mode="mean")
        return Data(x=features, edge_index=torch.cat(edges, dim=1).long(), edge_type=kinds)

    def _propagated(self, batch: Sequence[EncodedGraph]) -> tuple[torch.Tensor, torch.Tensor]:
        """The features and the final states of all nodes, one graph after another."""
        graphs = Batch.from_data_list([self._graph(item) for item in batch]).to(self.device)
        states = nn.functional.pad(graphs.x, (0, self.hidden - graphs.x.shape[1]))
        for _ in range(self.steps):
            states = self.update(self.messages(states, graphs.edge_index, graphs.edge_type), states)
        return graphs.x, states

    def summed_states(self, batch: Sequence[EncodedGraph]) -> list[torch.Tensor]:
        _, states = self._propagated(batch)
        return [each.sum(0).cpu() for each in states.split([len(item.offsets) for item in batch])]

    def log_odds(self, batch: Sequence[EncodedGraph]) -> torch.Tensor:
        """The graphs lie in one row, each padded by its own length alone, so that none sees another."""
        features, states = self._propagated(batch)
        counts = [len(item.offsets) for item in batch]
        positions = [max(0, -((_FIELD - count) // _STRIDE)) + 1 for count in counts]
        parts = zip(torch.cat([states, features], dim=1).split(counts), positions, strict=True)
        padded = [nn.functional.pad(nodes, (0, 0, 0, _STRIDE * (each + 1) - len(nodes))) for nodes, each in parts]
        row = torch.cat([*padded, padded[0].new_zeros(_STRIDE, padded[0].shape[1])]).T
        products = (self.of_states(row[: self.hidden]) * self.of_joined(row))[0]
        # Each graph's last position reaches into the next graph, and is left out.
        return torch.stack([each[:-1].mean() for each in products.split([each + 1 for each in positions])])


def oversampled(part: Part, seed: int) -> Part:
    """As many points of one class as of the other. A lone point has no neighbour, and is repeated."""
    from imblearn.over_sampling import SMOTE, RandomOverSampler

    neighbours = min(_NEIGHBOURS, np.bincount(part.labels).min() - 1)
    sampler = SMOTE(k_neighbors=neighbours, random_state=seed) if neighbours else RandomOverSampler(random_state=seed)
    points, labels = sampler.fit_resample(torch.stack(list(part.items)).numpy(), np.array(part.labels))
    return Part(list(torch.from_numpy(points)), labels.tolist())


class TripletNetwork(TorchModel):
    """ReVeal: a perceptron that learns to set the two classes apart."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__()
        self._params = params
        width = params["hidden"]
        layers = [(width, width), (width, width // 2), (width // 2, width)]
        self.represent = nn.Sequential(
            *(part for sizes in layers for part in (nn.Linear(*sizes), nn.ReLU(), nn.Dropout(params["dropout"])))
        )
        self.classify = nn.Linear(width, 2)
        self._by_class: list[list[torch.Tensor]] = []

    def draw_from(self, part: Part) -> None:
        """An anchor's two partners come from the whole of this part, not from its batch."""
        pairs = list(zip(part.items, part.labels, strict=True))
        self._by_class = [[point for point, label in pairs if label == wanted] for wanted in (0, 1)]

    def _hidden(self, points: Sequence[torch.Tensor]) -> torch.Tensor:
        return self.represent(torch.stack(list(points)).to(self.device))

    def _drawn(self, labels: Sequence[int]) -> list[torch.Tensor]:
        chances = zip(labels, torch.rand(len(labels), dtype=torch.double).tolist(), strict=True)
        return [self._by_class[label][int(chance * len(self._by_class[label]))] for label, chance in chances]

    def losses(self, batch: Sequence[torch.Tensor], labels: Sequence[int]) -> torch.Tensor:
        points = [*batch, *self._drawn(labels), *self._drawn([1 - label for label in labels])]
        anchor, same, other = self._hidden(points).chunk(3)
        targets = torch.tensor(labels, device=self.device)
        near, far = (1 - nn.functional.cosine_similarity(anchor, partner) for partner in (same, other))
        return (
            nn.functional.cross_entropy(self.classify(anchor), targets, reduction="none")
            + self._params["triplet_weight"] * (near - far + self._params["margin"]).abs()
            + self._params["norm_weight"] * (anchor.norm(dim=1) + same.norm(dim=1) + other.norm(dim=1))
        )

    def log_odds(self, batch: Sequence[torch.Tensor]) -> torch.Tensor:
        safe, vulnerable = self.classify(self._hidden(batch)).unbind(1)
        return vulnerable - safe
