"""Detectors that fine-tune a pretrained model. torch is imported only once there is work to do."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from vuleval.backends.checkpoints import Checkpoint, locate
from vuleval.core.interfaces import Setup
from vuleval.core.records import Failure, FailureKind, LabelledSample, Outcome, Sample, Verdict
from vuleval.detectors.labels import training_labels
from vuleval.detectors.training.recipe import Recipe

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
        from vuleval.detectors.training.model import Part
        from vuleval.detectors.training.trainer import Trainer

        self.trainer = Trainer(self.recipe, self.setup)
        self.model = self.trainer.build(self.network)
        with self.trainer.folder():
            if not self.trainer.load(self.model):
                parts = [
                    Part(self.model.encode([i.sample for i in p]) if p else [], [i.label for i in p])
                    for p in (train, valid)
                ]
                self.trainer.fit(self.model, parts[0], parts[1])

    def predict(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        for start in range(0, len(samples), _CHUNK):
            chunk = samples[start : start + _CHUNK]
            encoded = self.model.encode(chunk)
            for index, score in self.trainer.scores(self.model, encoded):
                if math.isnan(score):
                    yield Failure(chunk[index].id, FailureKind.UNREADABLE, "the model's score is not a number")
                else:
                    yield Verdict(chunk[index].id, score >= 0.5, score, encoded[index].truncated)


class CodeT5(FineTuned):
    def network(self) -> "Network":
        from vuleval.detectors.finetuned.generative import TrueOrFalse

        return TrueOrFalse(self.checkpoint, self.setup.params["max_tokens"])
