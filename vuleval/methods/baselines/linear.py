"""Logistic regression on shallow features: how far a method gets without understanding the code."""

import math
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from typing import Any

from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.interfaces import Setup
from vuleval.core.records import LabelledSample, Outcome, Sample, Verdict
from vuleval.languages.c.tokens import tokens
from vuleval.methods.training.recipe import training_labels

_CHUNK = 2000


class _Linear:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._model: Any = None
        if setup.params["c"] <= 0:
            raise UsageError(f"--set c={setup.params['c']}: it must be above 0.")

    def fingerprint(self) -> Mapping[str, Any]:
        return {"scikit-learn": metadata.version("scikit-learn")}

    def fit(self, train: Sequence[LabelledSample], valid: Sequence[LabelledSample]) -> None:
        from sklearn.linear_model import LogisticRegression

        labels = training_labels(train)
        # liblinear uses one thread, so the weights do not depend on the number of cores.
        model = LogisticRegression(
            C=self._setup.params["c"], class_weight="balanced", solver="liblinear", random_state=0
        )
        self._model = model.fit(self._fit_features([item.sample for item in train]), labels)

    def predict(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        for start in range(0, len(samples), _CHUNK):
            chunk = samples[start : start + _CHUNK]
            scores = self._model.predict_proba(self._features(chunk))[:, 1].tolist()
            for sample, score in zip(chunk, scores, strict=True):
                yield Verdict(sample.id, score >= 0.5, score)

    def _fit_features(self, samples: Sequence[Sample]) -> Any:
        return self._features(samples)

    def _features(self, samples: Sequence[Sample]) -> Any:
        raise NotImplementedError


class Length(_Linear):
    def _features(self, samples: Sequence[Sample]) -> Any:
        return [[math.log1p(len(tokens(sample.code)))] for sample in samples]


def _target_tokens(sample: Sample) -> list[str]:
    return tokens(sample.code)


def _context_tokens(sample: Sample) -> list[str]:
    return [token for candidate in sample.context for token in tokens(candidate.code)]


class Tfidf(_Linear):
    """Target and context are weighted and normalised apart, so a long context cannot drown the target."""

    def _fit_features(self, samples: Sequence[Sample]) -> Any:
        from scipy.sparse import hstack
        from sklearn.feature_extraction.text import TfidfVectorizer

        readers = [read for read in (_target_tokens, _context_tokens) if any(map(read, samples))]
        if not readers:
            raise VulevalError("the training functions hold no tokens: check the dataset's `code` column.")
        self._vectorizers = [TfidfVectorizer(analyzer=read, sublinear_tf=True) for read in readers]
        return hstack([vectorizer.fit_transform(samples) for vectorizer in self._vectorizers], format="csr")

    def _features(self, samples: Sequence[Sample]) -> Any:
        from scipy.sparse import hstack

        return hstack([vectorizer.transform(samples) for vectorizer in self._vectorizers], format="csr")
