"""Logistic regression on shallow features: how far a method gets without understanding the code."""

import math
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.interfaces import Setup, TrainableDetector
from vuleval.core.records import LabelledSample, Outcome, Sample, Verdict
from vuleval.languages.c.tokens import tokens
from vuleval.methods.cards.params import require_positive
from vuleval.methods.training.recipe import require_both_classes

_CHUNK = 2000


class _Linear(TrainableDetector):
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        require_positive(setup.params, "c")

    def fingerprint(self) -> Mapping[str, Any]:
        return {"scikit-learn": metadata.version("scikit-learn")}

    def fit(self, train: Sequence[LabelledSample], valid: Sequence[LabelledSample]) -> None:
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline

        samples, labels = [item.sample for item in train], [item.label for item in train]
        require_both_classes(labels)
        # liblinear uses one thread, so the weights do not depend on the number of cores.
        model = LogisticRegression(
            C=self._setup.params["c"], class_weight="balanced", solver="liblinear", random_state=0
        )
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
