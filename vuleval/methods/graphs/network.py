"""Devign: a gated graph network, and a readout that convolves the nodes in the order of their lines."""

from collections.abc import Sequence

import torch
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import RGCNConv

from vuleval.methods.graphs.features import EDGE_KINDS, Encoded
from vuleval.methods.training.model import Model

# Position p of the readout sees the 7 nodes from node 4p on.
_FIELD, _STRIDE = 7, 4


def _branch(width: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv1d(width, width, 3), nn.ReLU(), nn.MaxPool1d(3, stride=2)),
        *(nn.Conv1d(width, width, 1), nn.ReLU(), nn.MaxPool1d(2, stride=2)),
        nn.Conv1d(width, 1, 1),
    )


class GatedNetwork(Model):
    def __init__(self, vectors: torch.Tensor, hidden: int, steps: int) -> None:
        super().__init__()
        # They are not learned here, and would make every checkpoint large.
        self.register_buffer("vectors", vectors, persistent=False)
        self.hidden, self.steps = hidden, steps
        self.messages = RGCNConv(hidden, hidden, EDGE_KINDS, aggr="add", root_weight=False)
        self.update = nn.GRUCell(hidden, hidden)
        self.of_states, self.of_joined = _branch(hidden), _branch(hidden + vectors.shape[1])

    def _graph(self, item: Encoded) -> Data:
        edges = [item.control, item.control.flip(0), item.reaching, item.reaching.flip(0)]
        kinds = torch.arange(EDGE_KINDS).repeat_interleave(torch.tensor([each.shape[1] for each in edges]))
        words, offsets = item.words.to(self.device), item.offsets.to(self.device)
        features = nn.functional.embedding_bag(words, self.vectors, offsets, mode="mean")
        return Data(x=features, edge_index=torch.cat(edges, dim=1).long(), edge_type=kinds)

    def _propagated(self, batch: Sequence[Encoded]) -> tuple[torch.Tensor, torch.Tensor]:
        """The features and the final states of all nodes, one graph after another."""
        graphs = Batch.from_data_list([self._graph(item) for item in batch]).to(self.device)
        states = nn.functional.pad(graphs.x, (0, self.hidden - graphs.x.shape[1]))
        for _ in range(self.steps):
            states = self.update(self.messages(states, graphs.edge_index, graphs.edge_type), states)
        return graphs.x, states

    def summed_states(self, batch: Sequence[Encoded]) -> list[torch.Tensor]:
        _, states = self._propagated(batch)
        return [each.sum(0).cpu() for each in states.split([len(item.offsets) for item in batch])]

    def log_odds(self, batch: Sequence[Encoded]) -> torch.Tensor:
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
