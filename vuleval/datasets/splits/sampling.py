"""Draws the sample that a limit asks for."""

from collections.abc import Mapping

from vuleval.core.hashing import opaque_id


def limited(labels: Mapping[str, int], limit: int | None) -> list[str]:
    """At most `limit` ids at the part's own class ratio, sorted, so that their order says nothing of a label.

    No seed takes part: every method gets the same ids, and a larger limit keeps those of a smaller one.
    """
    if limit is None or limit >= len(labels):
        return sorted(labels)
    shuffled = sorted(labels, key=lambda item: opaque_id("limit", item))
    positives = [item for item in shuffled if labels[item]]
    negatives = [item for item in shuffled if not labels[item]]
    wanted = int(limit * len(positives) / len(labels) + 0.5)
    if positives and negatives:
        # Scores need both classes, even where rounding would lose one.
        wanted = max(1, min(wanted, limit - 1))
    return sorted(positives[:wanted] + negatives[: limit - wanted])
