"""Retrievers that compare the terms of a target with those of its callers and callees."""

import re
from collections.abc import Callable, Mapping, Sequence, Set
from difflib import SequenceMatcher
from functools import lru_cache
from importlib import metadata
from typing import Any

from vuleval.core.errors import unknown_name
from vuleval.core.interfaces import Retriever, Setup
from vuleval.core.records import Candidate, Sample
from vuleval.languages.c.comments import strip_comments
from vuleval.languages.c.tokens import tokens
from vuleval.methods.cards.params import require, require_one_of, require_positive

_SPLITTERS: dict[str, Callable[[str], list[str]]] = {
    "c": tokens,
    "words": re.compile(r"\w+|\S").findall,
    "spaces": lambda code: code.split(" "),
}


class _Lexical(Retriever):
    """A query never has its comments. A candidate keeps them, unless the terms are C tokens."""

    def __init__(self, setup: Setup) -> None:
        kind = setup.params["terms"]
        if kind not in _SPLITTERS:
            raise unknown_name("kind of terms", kind, _SPLITTERS)
        self._split = _SPLITTERS[kind]
        # The functions of one file share most of their callees.
        self.of_candidate = lru_cache(maxsize=4096)(lambda code: tuple(self._split(code)))

    def of_query(self, code: str) -> list[str]:
        return self._split(code if self._split is tokens else strip_comments(code))


def overlap(one: Set[object], other: Set[object]) -> float:
    """The Jaccard index, and 0 for two empty sets."""
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared or 1)


class Jaccard(_Lexical):
    def score(self, target: Sample, candidates: Sequence[Candidate]) -> Sequence[float]:
        query = set(self.of_query(target.code))
        others = (set(self.of_candidate(candidate.code)) for candidate in candidates)
        return [overlap(query, other) for other in others]


class Edit(_Lexical):
    """Twice the matched terms over all terms of both texts."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._matcher, self._most = setup.params["matcher"], setup.params["max_terms"]
        require_one_of(setup.params, "matcher", ("difflib", "subsequence"))
        require_positive(setup.params, "max_terms")

    def score(self, target: Sample, candidates: Sequence[Candidate]) -> Sequence[float]:
        from rapidfuzz.distance import Indel

        query = self.of_query(target.code)[: self._most]
        others = (self.of_candidate(candidate.code)[: self._most] for candidate in candidates)
        if self._matcher == "difflib":
            return [SequenceMatcher(None, query, other).ratio() for other in others]
        return [Indel.normalized_similarity(query, other) for other in others]


class Bm25(_Lexical):
    """Okapi BM25, or BM25+ if the card has a `delta`, with one target's candidates as the whole corpus."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._k1, self._b = setup.params["k1"], setup.params["b"]
        require_positive(setup.params, "k1")
        require(setup.params, "b", 0 <= self._b <= 1, "from 0 to 1")
        self._delta = setup.params.get("delta")
        require(setup.params, "delta", self._delta is None or self._delta >= 0, "0 or more")

    def fingerprint(self) -> Mapping[str, Any]:
        return {"rank-bm25": metadata.version("rank-bm25")}

    def score(self, target: Sample, candidates: Sequence[Candidate]) -> Sequence[float]:
        import numpy as np
        from rank_bm25 import BM25Okapi, BM25Plus

        corpus = [self.of_candidate(candidate.code) for candidate in candidates]
        if not any(corpus):
            # rank-bm25 divides by the size of the vocabulary.
            return [0.0] * len(corpus)
        if self._delta is None:
            index = BM25Okapi(corpus, k1=self._k1, b=self._b)
        else:
            index = BM25Plus(corpus, k1=self._k1, b=self._b, delta=self._delta)
        # A term that no candidate has adds nothing, yet would cost a pass over the corpus.
        query = [term for term in self.of_query(target.code) if term in index.idf]
        # With b = 1, an empty candidate scores 0/0.
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(index.get_scores(query)).tolist()
