"""Scores of rankings. Hits are summed over queries, as the paper's code sums them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from vuleval.metrics.resampling import Draws, Indices, Resamples, share, with_room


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


def retrieval_scores(resamples: Resamples, rows: Indices, queries: Sequence[Query], k: int) -> dict[str, Draws]:
    chosen = [queries[row] for row in rows]
    hits = resamples.total(rows, [query.hits(k) for query in chosen])
    wholes = {
        "pre": [k] * len(chosen),
        "pre_capped": [min(k, len(query.related)) for query in chosen],
        "rec": [len(query.related) for query in chosen],
    }
    return {
        f"{name}@{k}": with_room(
            share(hits, resamples.total(rows, whole), "there are no such queries"),
            resamples.clusters_among(rows, whole),
        )
        for name, whole in wholes.items()
    }
