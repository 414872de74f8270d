"""The retrievers that read no code, and that every other has to beat."""

from collections.abc import Mapping, Sequence
from typing import Any

from vuleval.core.errors import UsageError
from vuleval.core.hashing import uniform
from vuleval.core.interfaces import Setup
from vuleval.core.records import Candidate, Sample


class Random:
    def __init__(self, setup: Setup) -> None:
        self._seed = setup.seed
        if setup.params["seeds"] < 1:
            raise UsageError("random needs at least one seed: change --set seeds.")
        # As context, a function can have only one draw.
        self._repeats = setup.params["seeds"] if setup.ranking_is_scored else 1

    def repeats(self) -> int:
        return self._repeats

    def notes(self) -> Sequence[str]:
        return [f"mean of {self._repeats} seeds"] if self._repeats > 1 else []

    def fingerprint(self) -> Mapping[str, Any]:
        return {}

    def score(self, target: Sample, candidates: Sequence[Candidate]) -> Sequence[float]:
        return [uniform("random", self._seed, target.id, candidate.id) for candidate in candidates]


class CallCount:
    def __init__(self, setup: Setup) -> None:
        pass

    def fingerprint(self) -> Mapping[str, Any]:
        return {}

    def score(self, target: Sample, candidates: Sequence[Candidate]) -> Sequence[float]:
        return [float(len(candidate.call_lines)) for candidate in candidates]
