"""A split's functions, as the checks see them."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence

from vuleval.datasets.auditing.findings import Example
from vuleval.datasets.auditing.reading import Corpus, Function
from vuleval.datasets.splits.parts import PARTS

HELD_OUT = "validation and test functions"
ONE_PART = "The split has only one part."

# A function, and another that shows what is amiss with it.
Match = tuple[Function, Function]
Keys = Callable[[Function], Iterable[Hashable]]


class Parts:
    def __init__(self, corpus: Corpus, part_of: Mapping[str, str]) -> None:
        self.corpus, self.part_of = corpus, part_of
        self.functions = [function for function in corpus.functions if function.id in part_of]
        by_name = {part: [function for function in self.functions if part_of[function.id] == part] for part in PARTS}
        # The parts that hold anything, training first.
        self.each = [members for members in by_name.values() if members]
        self.held_out = [function for members in self.each[1:] for function in members]

    def with_earlier(self) -> Iterator[tuple[list[Function], list[Function]]]:
        """Each held-out part, with all that comes before it."""
        for index in range(1, len(self.each)):
            yield self.each[index], [function for members in self.each[:index] for function in members]

    def seen_earlier(self, wanted: Keys, offered: Keys | None = None) -> list[Match]:
        """Held-out functions that want a key which an earlier part offers."""
        matches = []
        for members, earlier in self.with_earlier():
            known = {key: function for function in reversed(earlier) for key in (offered or wanted)(function)}
            for function in members:
                if other := next((known[key] for key in wanted(function) if key in known), None):
                    matches.append((function, other))
        return matches

    def describe(self, function: Function) -> str:
        label = "vulnerable" if function.label else "safe"
        return f"{function.name or 'unnamed'} ({self.part_of.get(function.id, 'left out')}, {label})"

    def examples(self, matches: Sequence[Match], link: str | Callable[[Function, Function], str]) -> Iterator[Example]:
        """Vulnerable functions come first, and no name comes twice."""
        named = set()
        for function, other in sorted(matches, key=lambda match: (-match[0].label, match[0].id)):
            if (name := function.name or function.id) not in named:
                named.add(name)
                words = link if isinstance(link, str) else link(function, other)
                yield [function.id, other.id], f"{self.describe(function)} {words} {self.describe(other)}"


def is_earlier(function: Function, other: Function) -> bool:
    return bool(function.date and other.date and function.date < other.date)


def lineage(function: Function) -> list[Hashable]:
    """What the versions of one function share, if that is known."""
    return [(function.repo, function.path, function.name)] if function.repo and function.name else []
