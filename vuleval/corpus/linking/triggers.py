"""Runs macros backwards: which names, written in a function, could end in a call to a given one?

The answer may hold too much but never too little. It only narrows the search for callers; the linker decides.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from vuleval.core.summaries import Macro
from vuleval.corpus.linking.templates import uses_of

# Stands for a macro that pastes parameters at both ends, and so can spell any name.
_ANY = "*"


class Leads(NamedTuple):
    names: set[str]
    # Macros that can spell any name, and what one of their arguments must then be.
    spellers: set[str]
    beginnings: set[str]


def _keys(parameters: tuple[str, ...] | None, body: tuple[str, ...]) -> Iterator[str]:
    for use in uses_of(parameters, body):
        first, last = use.word[0], use.word[-1]
        if len(use.word) > 1:
            yield f"{first}*" if isinstance(first, str) else f"*{last}" if isinstance(last, str) else _ANY
        elif isinstance(first, str):
            yield first


class Triggers:
    def __init__(self) -> None:
        self._users: dict[str, Counter[str]] = {}
        self._pastes: dict[str, Counter[str]] = {}

    def replace(self, old: Iterable[Macro], new: Iterable[Macro]) -> None:
        before, after = ({(macro.name, macro.parameters, macro.body) for macro in side} for side in (old, new))
        for step, macros in ((-1, before - after), (1, after - before)):
            for name, parameters, body in macros:
                for key in _keys(parameters, body):
                    table = self._pastes if "*" in key else self._users
                    users = table.setdefault(key, Counter())
                    users[name] += step
                    if not users[name]:
                        del users[name]
                    if not users:
                        del table[key]

    def leads(self, names: Iterable[str]) -> Leads:
        spellers = _closure(self._pastes.get(_ANY, ()), lambda name: self._users.get(name, ()))
        heads = tuple(key[:-1] for key in self._pastes if not key.startswith("*"))
        tails = tuple(key[1:] for key in self._pastes if not key.endswith("*"))
        beginnings: set[str] = set()

        def users(name: str) -> Iterator[str]:
            yield from self._users.get(name, ())
            if name.startswith(heads):
                yield from (user for head in heads if name.startswith(head) for user in self._pastes[f"{head}*"])
            if name.endswith(tails):
                yield from (user for tail in tails if name.endswith(tail) for user in self._pastes[f"*{tail}"])
            if spellers:
                fresh = {name[:end] for end in range(1, len(name))} - beginnings
                beginnings.update(fresh)
                yield from (user for beginning in fresh & self._users.keys() for user in self._users[beginning])

        return Leads(_closure(names, users), spellers, beginnings)


def _closure(names: Iterable[str], step: Callable[[str], Iterable[str]]) -> set[str]:
    seen = set(names)
    pending = list(seen)
    while pending:
        fresh = set(step(pending.pop())) - seen
        seen |= fresh
        pending += fresh
    return seen
