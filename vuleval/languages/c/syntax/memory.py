"""A table that forgets what was used longest ago, once its entries pass a total size."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Generic, TypeVar

Value = TypeVar("Value")


_MOST_TOKENS = 80


def remembering_short(read: Callable[..., Value]) -> Callable[..., Value]:
    """Caches a pure function of a tuple of tokens. A changed class is scanned again, with most members as before."""
    cached = lru_cache(maxsize=8192)(read)
    return lambda tokens, *rest: (cached if len(tokens) <= _MOST_TOKENS else read)(tuple(tokens), *rest)


class Memory(Generic[Value]):
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[Hashable, tuple[Value, int]] = OrderedDict()
        self.size = 0

    def get(self, key: Hashable) -> Value | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        self._entries.move_to_end(key)
        return entry[0]

    def put(self, key: Hashable, value: Value, size: int) -> None:
        if replaced := self._entries.pop(key, None):
            self.size -= replaced[1]
        # One huge entry must not push out everything else.
        if size * 8 > self._capacity:
            return
        self._entries[key] = (value, size)
        self.size += size
        while self.size > self._capacity:
            self.size -= self._entries.popitem(last=False)[1][1]
