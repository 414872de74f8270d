"""The retriever that every other has to beat."""

from collections.abc import Mapping, Sequence
from typing import Any

from vuleval.core.hashing import uniform
from vuleval.core.interfaces import Setup
from vuleval.core.records import Candidate, Sample


class Random:
    def __init__(self, setup: Setup) -> None:
        self._seed = setup.seed

    def fingerprint(self) -> Mapping[str, Any]:
        return {}

    def score(self, target: Sample, candidates: Sequence[Candidate]) -> Sequence[float]:
        return [uniform("random", self._seed, target.id, candidate.id) for candidate in candidates]
