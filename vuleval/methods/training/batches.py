"""Groups samples of like length, so that little of a batch is padding."""

import random
from collections.abc import Iterable, Sequence

# Sorting within pools, not over everything, gives each epoch other batches.
_BATCHES_PER_POOL = 50


def sorted_batches(lengths: Sequence[int], size: int, among: Iterable[int] | None = None) -> list[list[int]]:
    """Batches of indices, longest first, so that a lack of memory shows at once."""
    order = sorted(range(len(lengths)) if among is None else among, key=lambda index: -lengths[index])
    return [order[start : start + size] for start in range(0, len(order), size)]


def shuffled_batches(lengths: Sequence[int], size: int, seed: int) -> list[list[int]]:
    shuffler = random.Random(seed)
    order = shuffler.sample(range(len(lengths)), len(lengths))
    pool = size * _BATCHES_PER_POOL
    pools = (order[start : start + pool] for start in range(0, len(order), pool))
    batches = [batch for among in pools for batch in sorted_batches(lengths, size, among)]
    shuffler.shuffle(batches)
    return batches


def pieces(batch: Sequence[int], lengths: Sequence[int], most: int, room: int | None) -> list[Sequence[int]]:
    """A batch, longest first, cut into runs of at most `most` items that take at most `room` once padded."""
    found: list[Sequence[int]] = []
    while batch:
        count = most if room is None else min(most, max(1, room // max(1, lengths[batch[0]])))
        found.append(batch[:count])
        batch = batch[count:]
    return found
