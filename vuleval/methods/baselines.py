"""The detectors and retrievers that a real method has to beat: they read no code, or only its shallow features."""

import math
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import uniform
from vuleval.core.interfaces import Detector, Noting, Repeating, Retriever, Setup, TrainableDetector
from vuleval.core.records import Candidate, LabelledSample, Outcome, Sample, Verdict
from vuleval.core.type_table import NO_VULNERABILITY, type_table
from vuleval.languages.c.tokens import tokens
from vuleval.methods.cards.params import require_positive
from vuleval.methods.training.recipe import require_both_classes

_CHUNK = 2000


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


class Longest(_Baseline):
    def _score(self, sample: Sample) -> float:
        return sample.code.count("\n") + 1.0


class HasContext(_Baseline):
    """Oracle context comes from the fix, so its mere presence hints at the label. This measures the hint."""

    def _score(self, sample: Sample) -> float:
        return float(bool(sample.context))


class _Linear(TrainableDetector):
    """Logistic regression: how far a method gets without understanding the code."""

    def __init__(self, setup: Setup) -> None:
        self._c = setup.params["c"]
        require_positive(setup.params, "c")

    def fingerprint(self) -> Mapping[str, Any]:
        return {"scikit-learn": metadata.version("scikit-learn")}

    def fit(self, train: Sequence[LabelledSample], valid: Sequence[LabelledSample]) -> None:
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline

        samples, labels = [item.sample for item in train], [item.label for item in train]
        require_both_classes(labels)
        # liblinear uses one thread, so the weights do not depend on the number of cores.
        model = LogisticRegression(C=self._c, class_weight="balanced", solver="liblinear", random_state=0)
        self._model = make_pipeline(self._features(samples), model).fit(samples, labels)

    def predict(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        for start in range(0, len(samples), _CHUNK):
            chunk = samples[start : start + _CHUNK]
            scores = self._model.predict_proba(chunk)[:, 1].tolist()
            for sample, score in zip(chunk, scores, strict=True):
                yield Verdict(sample.id, score >= 0.5, score)

    def _features(self, train: Sequence[Sample]) -> Any:
        """A scikit-learn transformer of samples, not yet fitted."""
        raise NotImplementedError


class Length(_Linear):
    def _features(self, train: Sequence[Sample]) -> Any:
        from sklearn.preprocessing import FunctionTransformer

        return FunctionTransformer(lambda samples: [[math.log1p(len(tokens(sample.code)))] for sample in samples])


def _target_tokens(sample: Sample) -> list[str]:
    return tokens(sample.code)


def _context_tokens(sample: Sample) -> list[str]:
    return [token for candidate in sample.context for token in tokens(candidate.code)]


class Tfidf(_Linear):
    """Target and context are weighted and normalised apart, so a long context cannot drown the target."""

    def _features(self, train: Sequence[Sample]) -> Any:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.pipeline import make_union

        readers = [read for read in (_target_tokens, _context_tokens) if any(map(read, train))]
        if not readers:
            raise VulevalError("the training functions hold no tokens: check the dataset's `code` column.")
        return make_union(*(TfidfVectorizer(analyzer=read, sublinear_tf=True) for read in readers))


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
