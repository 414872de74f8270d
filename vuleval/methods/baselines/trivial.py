"""Detectors that do not read the code. A real method has to beat them."""

from collections.abc import Iterator, Sequence

from vuleval.core.hashing import uniform
from vuleval.core.interfaces import Detector, Setup
from vuleval.core.records import Outcome, Sample, Verdict
from vuleval.core.type_table import NO_VULNERABILITY, type_table


class _Baseline(Detector):
    def __init__(self, setup: Setup) -> None:
        self._seed = setup.seed

    def predict(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        for sample in samples:
            score = self._score(sample)
            named = self._type(sample) if sample.choices and score >= 0.5 else None
            yield Verdict(sample.id, score >= 0.5, score, predicted_type=named)

    def _type(self, sample: Sample) -> str:
        return type_table().types[0]

    def _score(self, sample: Sample) -> float:
        raise NotImplementedError


class Always(_Baseline):
    def _score(self, sample: Sample) -> float:
        return 1.0


class Never(_Baseline):
    def _score(self, sample: Sample) -> float:
        return 0.0


class Coin(_Baseline):
    def _score(self, sample: Sample) -> float:
        return uniform("coin", self._seed, sample.id, sample.trial)

    def _type(self, sample: Sample) -> str:
        types = [name for name in sample.choices if name != NO_VULNERABILITY]
        return types[int(len(types) * uniform("type", self._seed, sample.id, sample.trial))]


class HasContext(_Baseline):
    """Oracle context comes from the fix, so its mere presence hints at the label. This measures the hint."""

    def _score(self, sample: Sample) -> float:
        return float(bool(sample.context))
