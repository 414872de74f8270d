"""ReVeal's second stage: SMOTE, and a perceptron that learns to set the two classes apart."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from vuleval.methods.training.model import Part, TorchModel

_NEIGHBOURS = 5


def oversampled(part: Part, seed: int) -> Part:
    """As many points of one class as of the other. A lone point has no neighbour, and is repeated."""
    from imblearn.over_sampling import SMOTE, RandomOverSampler

    neighbours = min(_NEIGHBOURS, np.bincount(part.labels).min() - 1)
    sampler = SMOTE(k_neighbors=neighbours, random_state=seed) if neighbours else RandomOverSampler(random_state=seed)
    points, labels = sampler.fit_resample(torch.stack(list(part.items)).numpy(), np.array(part.labels))
    return Part(list(torch.from_numpy(points)), labels.tolist())


class TripletNetwork(TorchModel):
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
