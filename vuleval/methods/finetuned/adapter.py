"""Detectors that fine-tune a pretrained model. torch is imported only once there is work to do."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import PurePath
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar

from vuleval.core.interfaces import Noting, Setup, TrainableDetector
from vuleval.core.progress import counted
from vuleval.core.records import LabelledSample, Outcome, Sample
from vuleval.languages.c.flow.fingerprint import fingerprint as flow_fingerprint
from vuleval.methods.cards.params import require, require_not_negative, require_positive
from vuleval.methods.pretrained import Checkpoint, locate, window
from vuleval.methods.training.recipe import TrainingRecipe, require_both_classes, with_fewer_safe

if TYPE_CHECKING:
    from vuleval.methods.finetuned.network import Network
    from vuleval.methods.training.model import Part


class FineTuned(TrainableDetector, Noting):
    # Its `Network`, as MODULE:CLASS in this folder. It is named, not imported, as that would load torch.
    network_class: ClassVar[str]

    def __init__(self, setup: Setup) -> None:
        self.setup, self.params = setup, setup.params
        self.recipe = TrainingRecipe.of(setup.params)
        self.max_tokens = setup.params["max_tokens"]
        require(setup.params, "max_tokens", self.max_tokens >= 8, "8 or more")

    def network(self) -> "Network":
        """The pretrained model, ready to be fine-tuned."""
        return resolve_name(f"{__package__}.{self.network_class}")(self.checkpoint, self.max_tokens)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return locate(self.params["checkpoint"], self.params["revision"], self.setup.progress)

    def fingerprint(self) -> Mapping[str, Any]:
        return self.checkpoint.identity

    def notes(self) -> list[str]:
        fits = window(self.checkpoint, self.max_tokens)
        return [f"reads {fits} tokens, not {self.max_tokens}"] if fits < self.max_tokens else []

    def fit(self, train: Sequence[LabelledSample], valid: Sequence[LabelledSample]) -> None:
        require_both_classes([item.label for item in train])
        train = with_fewer_safe(train, self.recipe.safe_sample, self.setup)
        from vuleval.methods.training.trainer import Trainer

        self.trainer = Trainer(self.recipe, self.setup)
        self.model = self.trainer.build(self.network)
        with self.trainer.folder():
            if not self.trainer.load(self.model):
                self.trainer.hardware.advise()
                self.learn(train, valid)

    def learn(self, train: Sequence[LabelledSample], valid: Sequence[LabelledSample]) -> None:
        self.trainer.fit(self.model, *self.parts(train, valid))

    def parts(self, train: Sequence[LabelledSample], valid: Sequence[LabelledSample]) -> tuple["Part", "Part"]:
        return self.part(self.model, train, "training"), self.part(self.model, valid, "validation")

    def part(self, network: "Network", labelled: Sequence[LabelledSample], name: str) -> "Part":
        part = self.trainer.part(network.encode, labelled, f"Tokenizing the {name} part")
        if lost := len(labelled) - len(part.items):
            self.setup.progress.warn(f"Left out of the {name} part: {counted(lost, 'function')} with no graph.")
        if name == "training":
            require_both_classes(part.labels)
        return part

    def predict(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        return self.trainer.predict(self.model, self.model.encode, samples)


class CodeT5(FineTuned):
    network_class = "network:TrueOrFalse"


class CodeBERT(FineTuned):
    network_class = "network:Collapsing"


class UniXcoder(FineTuned):
    network_class = "network:EncoderOnly"


class LineVul(FineTuned):
    network_class = "network:LineRanking"


class VulBERTa(FineTuned):
    network_class = "network:Lexing"


class EPVD(FineTuned):
    network_class = "epvd:PathReading"

    def fingerprint(self) -> Mapping[str, Any]:
        return {**super().fingerprint(), "graphs": flow_fingerprint()}


class PILOT(FineTuned):
    network_class = "pilot:TwoLayers"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        for name in ("labelled_share", "reliable_share"):
            require(self.params, name, 0 < self.params[name] <= 1, "above 0 and at most 1")
        require_not_negative(self.params, "rounds")

    def learn(self, train: Sequence[LabelledSample], valid: Sequence[LabelledSample]) -> None:
        from vuleval.methods.finetuned.pilot import Pilot

        Pilot(self.trainer, self.network, self.params, *self.parts(train, valid)).fit(self.model)


class PDBERT(FineTuned):
    network_class = "network:DependenceAware"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        require_not_negative(self.params, "pretrain_epochs", "control_weight", "data_weight")
        require_positive(self.params, "pretrain_rate")
        self._published = PurePath(self.params["checkpoint"]).name == "pdbert-base"
        self._pretrains = not self._published and self.params["pretrain_epochs"] > 0

    def fingerprint(self) -> Mapping[str, Any]:
        return {**super().fingerprint(), "graphs": flow_fingerprint() if self._pretrains else None}

    def notes(self) -> list[str]:
        own = "dependence pre-training on the training part" if self._pretrains else "no dependence pre-training"
        return ["published pre-training" if self._published else own, *super().notes()]

    def learn(self, train: Sequence[LabelledSample], valid: Sequence[LabelledSample]) -> None:
        if self._pretrains:
            self._pretrain(train)
        super().learn(train, valid)
        self.trainer.forget("pretraining")

    def _pretrain(self, train: Sequence[LabelledSample]) -> None:
        from vuleval.methods.finetuned.pretraining import Pretraining

        params, stage = self.params, "pretraining"
        weights = params["control_weight"], params["data_weight"]
        heads = self.trainer.build(lambda: Pretraining(self.model, *weights), stage)
        recipe = replace(
            self.recipe,
            epochs=params["pretrain_epochs"],
            learning_rate=params["pretrain_rate"],
            schedule="linear",
            warmup=0.1,
            clip_norm=1.0,
            class_weights=False,
            patience=0,
        )
        self.setup.progress.note("Pre-training on masked tokens, control dependence and data dependence.")
        self.trainer.fit(heads, self.part(heads, train, "pre-training"), None, stage, recipe, self.recipe.epochs)
