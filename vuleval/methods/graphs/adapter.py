"""Devign and ReVeal. torch is imported only once there is work to do."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import digest, opaque_id
from vuleval.core.interfaces import Setup, TrainableDetector
from vuleval.core.progress import counted
from vuleval.core.records import Failure, LabelledSample, Outcome, Sample
from vuleval.languages.c.flow.fingerprint import fingerprint
from vuleval.methods.cards.params import keyed_fields, require, require_not_negative, require_positive
from vuleval.methods.training.recipe import TrainingRecipe, require_both_classes, with_fewer_safe

if TYPE_CHECKING:
    from vuleval.methods.training.model import Part

# Raise it when the features or the graph network change, as both detectors keep that network in one place.
_NETWORK_VERSION = 1
_SHAPE = ("word_size", "word_epochs", "hidden", "steps")
_RELEASED = """epochs batch_size learning_rate accumulate optimizer schedule warmup weight_decay clip_norm class_weights
select patience device precision"""

Parts = Callable[[], tuple["Part", "Part"]]


class Devign(TrainableDetector):
    def __init__(self, setup: Setup) -> None:
        self.setup, params = setup, setup.params
        require_positive(params, *_SHAPE)
        require(params, "hidden", params["hidden"] >= max(2, params["word_size"]), "at least word_size, and above 1")
        recipe = TrainingRecipe.of(params)
        # The authors sum a batch's losses and the trainer averages them. To Adam, only the decay's share differs.
        self.recipe = replace(recipe, weight_decay=recipe.weight_decay / recipe.batch_size)

    def fingerprint(self) -> Mapping[str, Any]:
        return {"graphs": fingerprint(), "network": _NETWORK_VERSION}

    def fit(self, train: Sequence[LabelledSample], valid: Sequence[LabelledSample]) -> None:
        require_both_classes([item.label for item in train])
        train = with_fewer_safe(train, self.recipe.safe_sample, self.setup)
        from vuleval.methods.graphs.network import GatedNetwork, encode_sample, learn_words
        from vuleval.methods.training.trainer import Trainer

        params = self.setup.params
        parts = cache(lambda: (self._part(train, "training"), self._part(valid, "validation")))
        self.trainer = trainer = Trainer(self.recipe, self._shared_setup(train, valid))
        with trainer.folder():
            codes = (item.sample.code for item in train)
            words = trainer.remembered("words", lambda: learn_words(codes, params, trainer.seed("words")))
            rows = {spelling: row for row, spelling in enumerate(words["spellings"], 1)}
            self._graphs = lambda samples: [encode_sample(sample, rows) for sample in samples]
            self.network = trainer.build(lambda: GatedNetwork(words["vectors"], params["hidden"], params["steps"]))
            if not trainer.load(self.network):
                trainer.fit(self.network, *parts())
        self._fit_classifier(parts)

    def _shared_setup(self, *parts: Sequence[LabelledSample]) -> Setup:
        """ReVeal starts from Devign's network, so its folder is named by all that shapes it and not by the method."""
        if self.setup.cache_dir is None:
            return self.setup
        seen = [[opaque_id(item.sample.code, item.sample.language, item.label) for item in part] for part in parts]
        shape = {name: self.setup.params[name] for name in _SHAPE}
        key = digest([dict(self.fingerprint()), shape, keyed_fields(self.recipe, _RELEASED), self.setup.seed, seen])
        return replace(self.setup, model_dir=self.setup.cache_dir / "graph-networks" / key[:24])

    def _fit_classifier(self, parts: Parts) -> None:
        """Devign's readout has been trained with its network."""

    def _part(self, labelled: Sequence[LabelledSample], name: str) -> "Part":
        part = self.trainer.part(self._graphs, labelled, f"Graphs of the {name} part")
        if name == "training" and len(set(part.labels)) < 2:
            raise VulevalError("no function of one class has a graph in the training part: use a larger one.")
        if lost := len(labelled) - len(part.items):
            self.setup.progress.note(f"Learning without {counted(lost, 'function')} of the {name} part: no graph.")
        return part

    def predict(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        return self.trainer.predict(self.network, self._graphs, samples)


class ReVeal(Devign):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        params = setup.params
        require_positive(params, "mlp_epochs", "mlp_learning_rate")
        require_not_negative(params, "mlp_patience", "triplet_weight", "margin", "norm_weight")
        require(params, "dropout", 0 <= params["dropout"] < 1, "at least 0 and under 1")
        own = {name: params[f"mlp_{name}"] for name in ("epochs", "learning_rate", "patience")}
        self.mlp_recipe = replace(self.recipe, **own, weight_decay=0.0, class_weights=False)

    def _fit_classifier(self, parts: Parts) -> None:
        from vuleval.methods.graphs.network import TripletNetwork, oversampled
        from vuleval.methods.training.trainer import Trainer

        self.mlp_trainer = trainer = Trainer(self.mlp_recipe, self.setup)
        self.mlp = trainer.build(lambda: TripletNetwork(self.setup.params), "triplets")
        with trainer.folder():
            if not trainer.load(self.mlp, "triplets"):
                train, valid = map(self._summed, parts())
                train = oversampled(train, trainer.seed("smote"))
                self.mlp.draw_from(train)
                trainer.fit(self.mlp, train, valid, "triplets")

    def _summed(self, part: "Part") -> "Part":
        points = self.trainer.gather(self.network, part.items, self.network.summed_states, "Summing node states")
        return replace(part, items=points)

    def _points(self, samples: Sequence[Sample]) -> list[Any]:
        """Each sample's summed node states, or its Failure."""
        items: list[Any] = self._graphs(samples)
        places = [place for place, item in enumerate(items) if not isinstance(item, Failure)]
        graphs = [items[place] for place in places]
        for index, point in self.trainer.each(self.network, graphs, self.network.summed_states):
            items[places[index]] = point
        return items

    def predict(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        return self.mlp_trainer.predict(self.mlp, self._points, samples)
