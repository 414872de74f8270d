"""Retrievers that compare the terms of a target with those of its callers and callees."""

from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any

from vuleval.core.errors import UsageError
from vuleval.core.interfaces import Setup
from vuleval.core.records import Candidate, Sample
from vuleval.retrievers.terms import Terms


class Jaccard:
    def __init__(self, setup: Setup) -> None:
        self._terms = Terms(setup.params["terms"])

    def fingerprint(self) -> Mapping[str, Any]:
        return {}

    def score(self, target: Sample, candidates: Sequence[Candidate]) -> Sequence[float]:
        query = set(self._terms.of_query(target.code))
        others = (set(self._terms.of_candidate(candidate.code)) for candidate in candidates)
        return [len(query & other) / (len(query | other) or 1) for other in others]


class Bm25:
    """Okapi BM25, with one target's candidates as the whole corpus."""

    def __init__(self, setup: Setup) -> None:
        self._terms = Terms(setup.params["terms"])
        self._k1, self._b = setup.params["k1"], setup.params["b"]
        if self._k1 <= 0 or not 0 <= self._b <= 1:
            raise UsageError("bm25 needs k1 above 0 and b from 0 to 1: change --set k1 or --set b.")

    def fingerprint(self) -> Mapping[str, Any]:
        return {"rank-bm25": metadata.version("rank-bm25")}

    def score(self, target: Sample, candidates: Sequence[Candidate]) -> Sequence[float]:
        import numpy as np
        from rank_bm25 import BM25Okapi

        corpus = [self._terms.of_candidate(candidate.code) for candidate in candidates]
        if not any(corpus):
            # rank-bm25 divides by the size of the vocabulary.
            return [0.0] * len(corpus)
        index = BM25Okapi(corpus, k1=self._k1, b=self._b)
        # A term that no candidate has adds nothing, yet would cost a pass over the corpus.
        query = [term for term in self._terms.of_query(target.code) if term in index.idf]
        # With b = 1, an empty candidate scores 0/0.
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(index.get_scores(query)).tolist()
