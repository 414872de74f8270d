"""PILOT: learns from positive and unlabelled functions, in five steps.

1. Fine-tune with the labelled positives against all other functions.
2. Take as reliable negatives those farthest from their nearest positives, by two distances.
3. Fine-tune afresh on the positives and the reliable negatives.
4. For up to five rounds, train an epoch and label more of the rest. Later labels weigh less.
5. Fine-tune afresh on all labels so far, with two contrastive losses that pull each class together.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from vuleval.core.progress import counted
from vuleval.methods.finetuned.network import Collapsing, EncodedText
from vuleval.methods.training.model import Part
from vuleval.methods.training.recipe import pieces
from vuleval.methods.training.trainer import Trainer

_NEIGHBOURS = 0.3
_TEMPERATURE = 0.1
_CONTRAST_WEIGHT = 0.5
_ROWS_AT_ONCE = 2048

# The label and the loss weight of each training item that has them so far, by index.
Known = dict[int, tuple[int, float]]


def contrastive_losses(vectors: torch.Tensor, classes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each row's share of NT-Xent and of the supervised contrastive loss, so that their means are the batch's.

    Both pull the rows of a class together. NT-Xent weighs each such pair against the other class alone, and averages
    over pairs. The other weighs it against all rows, and averages over the rows that have a partner.
    """
    unit = functional.normalize(vectors.float(), dim=1)
    # bf16 would round cosines near 1 to a few values.
    with torch.autocast(unit.device.type, enabled=False):
        likeness = unit @ unit.T / _TEMPERATURE
    itself, unlike = torch.eye(len(unit), dtype=torch.bool, device=unit.device), classes[:, None] != classes
    alike = ~unlike & ~itself
    if not (alike.any() and unlike.any()):
        return unit.new_zeros(len(unit)), unit.new_zeros(len(unit))
    others = likeness.masked_fill(~unlike, -torch.inf).logsumexp(dim=1, keepdim=True)
    of_pairs = (functional.softplus(others - likeness) * alike).sum(dim=1)
    chances = likeness.masked_fill(itself, -torch.inf).log_softmax(dim=1)
    of_rows = -chances.masked_fill(~alike, 0).sum(dim=1) / alike.sum(dim=1).clamp(min=1)
    return of_pairs * len(unit) / alike.sum(), of_rows * len(unit) / alike.any(dim=1).sum()


class TwoLayers(Collapsing):
    """Set `contrasts` for the last step's loss."""

    def make_head(self, width: int) -> nn.Module:
        return nn.Linear(width, 1)

    def vectors(self, batch: Sequence[EncodedText]) -> torch.Tensor:
        layers = self.run(batch, output_hidden_states=True).hidden_states
        return layers[1][:, 0] + layers[-1][:, 0]

    def losses(self, batch: Sequence[EncodedText], labels: Sequence[int]) -> torch.Tensor:
        if not self.contrasts:
            return super().losses(batch, labels)
        vectors, classes = self._all_vectors(batch), torch.tensor(labels, device=self.device)
        odds = self.odds_of(vectors).float()
        plain = functional.binary_cross_entropy_with_logits(odds, classes.float(), reduction="none")
        of_pairs, of_rows = contrastive_losses(vectors, classes)
        return plain + _CONTRAST_WEIGHT * (of_pairs + of_rows)

    def _all_vectors(self, batch: Sequence[EncodedText]) -> torch.Tensor:
        """The loss needs the whole batch at once. On the CPU, each piece is computed again rather than held."""
        cut = pieces(range(len(batch)), list(map(self.size, batch)), len(batch), self.cpu_piece)
        if self.device.type != "cpu" or len(cut) == 1:
            return self.vectors(batch)
        return torch.cat([checkpoint(self.vectors, [batch[at] for at in piece], use_reentrant=False) for piece in cut])


def reliable_negatives(positives: torch.Tensor, unlabelled: torch.Tensor, share: float) -> list[int]:
    """Step 2: the rows of `unlabelled` that both measures put in the `share` farthest from their nearest positives."""
    count = max(1, round(_NEIGHBOURS * len(positives)))
    measured = []
    for rows in unlabelled.split(_ROWS_AT_ONCE):
        distances = torch.cdist(rows, positives)
        nearest = distances.topk(count, largest=False)
        centroids = torch.zeros_like(distances).scatter(1, nearest.indices, 1 / count) @ positives
        measured.append(torch.stack([nearest.values.sum(dim=1), (rows - centroids).abs().sum(dim=1)]))
    worse_rank = torch.cat(measured, dim=1).argsort(descending=True, stable=True).argsort().amax(dim=0)
    # The next step needs a negative, even if the two measures agree on none.
    return (worse_rank < round(share * len(unlabelled))).nonzero().flatten().tolist() or [int(worse_rank.argmin())]


def pseudo_labels(trained: Sequence[float], rest: Mapping[int, float], ratio: float) -> dict[int, int]:
    """Step 4: the new labels of one round, from the scores of the items trained on and of the others."""
    low = torch.tensor([score for score in trained if score < 0.5], dtype=torch.float64)
    if not len(low):
        return {}
    bar = low.quantile(0.8).item()
    negatives = {index: 0 for index, score in rest.items() if score <= bar}
    others = sorted(rest.keys() - negatives.keys(), key=lambda index: (-rest[index], index))
    return negatives | dict.fromkeys(others[: round(ratio * len(negatives))], 1)


class Pilot:
    def __init__(
        self, trainer: Trainer, make: Callable[[], Any], params: Mapping[str, Any], train: Part, valid: Part
    ) -> None:
        self._trainer, self._make, self._params, self._items, self._valid = trainer, make, params, train.items, valid
        vulnerable = [index for index, label in enumerate(train.labels) if label]
        kept = max(1, round(params["labelled_share"] * len(vulnerable)))
        self._positives = sorted(random.Random(trainer.seed("labelled")).sample(vulnerable, kept))
        self._unlabelled = sorted(set(range(len(train.items))) - set(self._positives))

    def fit(self, model: TwoLayers) -> None:
        known = self._trainer.remembered("labels", self._label)
        self._trainer.forget("step-1", "step-3", *(f"round-{at + 1}" for at in range(self._params["rounds"])))
        self._say(5, f"training afresh on {len(known):,} of {counted(len(self._items), 'function')}, with contrast")
        model.contrasts = True
        self._trainer.fit(model, replace(self._part(known), weights=None), self._valid)

    def _say(self, step: int, text: str) -> None:
        self._trainer.progress.note(f"PILOT step {step} of 5: {text}.")

    def _known(self, negatives: Sequence[int]) -> Known:
        return dict.fromkeys(self._positives, (1, 1.0)) | dict.fromkeys(negatives, (0, 1.0))

    def _part(self, known: Known) -> Part:
        labels, weights = zip(*known.values(), strict=True)
        return Part([self._items[index] for index in known], labels, weights)

    def _label(self) -> Known:
        # Step 2 would then accept all, which leaves steps 1, 3 and 4 no say in the result.
        if self._params["reliable_share"] == 1:
            return self._known(self._unlabelled)
        known = self._known(self._trainer.remembered("negatives", self._negatives))
        self._say(3, "training afresh on the positives and the reliable negatives")
        model = self._trainer.build(self._make, "step-3")
        self._trainer.fit(model, self._part(known), self._valid, "step-3")
        for number in range(1, self._params["rounds"] + 1):
            if len(known) < len(self._items):
                known |= self._round(model, known, number)
        return known

    def _negatives(self) -> list[int]:
        trainer = self._trainer
        self._say(1, "training with every unlabelled function as a negative")
        model = trainer.build(self._make, "step-1")
        # At most: step 3, the rounds with their scoring, and step 5.
        later = 2 * trainer.recipe.epochs + 4 / 3 * self._params["rounds"]
        trainer.fit(model, self._part(self._known(self._unlabelled)), self._valid, "step-1", later_epochs=later)
        vectors = torch.stack(trainer.gather(model, self._items, lambda batch: model.vectors(batch).cpu(), "Embedding"))
        found = reliable_negatives(vectors[self._positives], vectors[self._unlabelled], self._params["reliable_share"])
        self._say(2, f"{len(found):,} of {len(self._unlabelled):,} unlabelled functions are reliable negatives")
        return [self._unlabelled[place] for place in found]

    def _round(self, model: TwoLayers, known: Known, number: int) -> Known:
        trainer = self._trainer
        trainer.fit(model, self._part(known), None, f"round-{number}", replace(trainer.recipe, epochs=1))

        def label() -> dict[int, int]:
            scores = trainer.gather(model, self._items, model.probabilities, "Scoring")
            rest = {index: score for index, score in enumerate(scores) if index not in known}
            return pseudo_labels([scores[index] for index in known], rest, len(self._positives) / len(self._unlabelled))

        added = trainer.remembered(f"added-{number}", label)
        positives = sum(added.values())
        self._say(4, f"round {number} adds {len(added) - positives:,} negative and {positives:,} positive")
        return {index: (label, 1 - number / (self._params["rounds"] + 1)) for index, label in added.items()}
