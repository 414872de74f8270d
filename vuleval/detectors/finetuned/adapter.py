"""Detectors that fine-tune a pretrained model. torch is imported only once there is work to do."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from vuleval.backends.checkpoints import Checkpoint, locate
from vuleval.core.interfaces import Setup
from vuleval.core.records import Failure, FailureKind, LabelledSample, Outcome, Sample, Verdict
from vuleval.detectors.finetuned.recipe import Recipe
from vuleval.detectors.labels import training_labels

if TYPE_CHECKING:
    from vuleval.detectors.finetuned.network import Network

_CHUNK = 2000


class FineTuned:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.recipe = Recipe.of(setup.params)

    def network(self) -> "Network":
        """The pretrained model, ready to be fine-tuned."""
        raise NotImplementedError

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return locate(self.setup.params["checkpoint"], self.setup.params["revision"], self.setup.progress)

    def fingerprint(self) -> Mapping[str, Any]:
        return self.checkpoint.identity

    def fit(self, train: Sequence[LabelledSample], valid: Sequence[LabelledSample]) -> None:
        training_labels(train)
        from vuleval.detectors.finetuned.trainer import Trainer

        self._trainer = Trainer(self.network, self.recipe, self.setup)
        self._trainer.fit(train, valid)

    def predict(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        for start in range(0, len(samples), _CHUNK):
            chunk = samples[start : start + _CHUNK]
            encoded = self._trainer.network.encode(chunk)
            for index, score in self._trainer.scores(encoded):
                if math.isnan(score):
                    yield Failure(chunk[index].id, FailureKind.UNREADABLE, "the model's score is not a number")
                else:
                    yield Verdict(chunk[index].id, score >= 0.5, score, encoded[index].truncated)


class CodeT5(FineTuned):
    def network(self) -> "Network":
        from vuleval.detectors.finetuned.generative import TrueOrFalse

        return TrueOrFalse(self.checkpoint, self.recipe.max_tokens)
