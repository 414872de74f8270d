"""Scores of rankings. Hits are summed over queries, as the paper's code sums them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from vuleval.metrics.values import Value, ratio

CUTS = (1, 3, 5)


class Query(NamedTuple):
    """A query whose retriever failed has an empty ranking, and so no hits."""

    ranking: Sequence[str]
    related: Collection[str]
    candidates: int
    # For a mean over seeds: the related dependencies' ranks under all of them, which then count instead of `ranking`.
    related_ranks: Sequence[int] | None = None

    def hits(self, k: int) -> float:
        if self.related_ranks:
            return sum(rank <= k for rank in self.related_ranks) * len(self.related) / len(self.related_ranks)
        return sum(item in self.related for item in self.ranking[:k])


def retrieval_scores(queries: Sequence[Query], k: int) -> dict[str, Value]:
    hits = sum(query.hits(k) for query in queries)
    none = "there are no such queries"
    return {
        f"pre@{k}": ratio(hits, k * len(queries), none),
        f"pre_capped@{k}": ratio(hits, sum(min(k, len(query.related)) for query in queries), none),
        f"rec@{k}": ratio(hits, sum(len(query.related) for query in queries), none),
    }
