"""The retrievers that read no code, and that every other has to beat."""

from collections.abc import Sequence

from vuleval.core.hashing import uniform
from vuleval.core.interfaces import Noting, Repeating, Retriever, Setup
from vuleval.core.records import Candidate, Sample
from vuleval.methods.cards.params import require_positive


class Random(Retriever, Repeating, Noting):
    def __init__(self, setup: Setup) -> None:
        self._seed = setup.seed
        require_positive(setup.params, "seeds")
        # As context, a function can have only one draw.
        self._repeats = setup.params["seeds"] if setup.ranking_is_scored else 1

    def repeats(self) -> int:
        return self._repeats

    def notes(self) -> Sequence[str]:
        return [f"mean of {self._repeats} seeds"] if self._repeats > 1 else []

    def score(self, target: Sample, candidates: Sequence[Candidate]) -> Sequence[float]:
        return [uniform("random", self._seed, target.id, candidate.id) for candidate in candidates]


class CallCount(Retriever):
    def __init__(self, setup: Setup) -> None:
        pass

    def score(self, target: Sample, candidates: Sequence[Candidate]) -> Sequence[float]:
        return [float(len(candidate.call_lines)) for candidate in candidates]
