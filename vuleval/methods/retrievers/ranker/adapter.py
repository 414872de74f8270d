"""The `ranker` card's adapter. scikit-learn is imported only once it trains."""

from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.interfaces import Setup, TrainableRetriever
from vuleval.core.records import Candidate, LabelledQuery, Sample
from vuleval.methods.cards.params import require_not_negative, require_positive


class Ranker(TrainableRetriever):
    def __init__(self, setup: Setup) -> None:
        self._penalty, self._trees, self._seed = setup.params["penalty"], setup.params["trees"], setup.seed
        require_positive(setup.params, "penalty")
        require_not_negative(setup.params, "trees")

    def fingerprint(self) -> Mapping[str, Any]:
        return {name: metadata.version(name) for name in ("scikit-learn", "scipy")}

    def fit(self, train: Sequence[LabelledQuery]) -> None:
        from vuleval.methods.retrievers.ranker.model import RankingModel

        if all(len(query.related) == len(query.candidates) for query in train):
            raise VulevalError(
                "ranker cannot learn: no training query has both a related and an unrelated dependency. "
                "Collect more fixes, raise --train-limit, or try another --split."
            )
        self._model = RankingModel(train, self._penalty, self._trees, self._seed)

    def score(self, target: Sample, candidates: Sequence[Candidate]) -> Sequence[float]:
        return self._model.scores(target, candidates).tolist() if candidates else []
