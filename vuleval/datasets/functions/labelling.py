"""Decides which functions a fix changes, by their tokens alone."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from rapidfuzz.distance import Indel, Prefix

from vuleval.datasets.functions.texts import Texts
from vuleval.languages.c.summaries import Definition, FileSummary
from vuleval.languages.c.tokens import joined_tokens, tokens_by_line

# A function that loses its name is still the same one if this share of the tokens stays.
_RENAME_SIMILARITY = 0.7


@dataclass(eq=False)
class Excerpt:
    """One function, as it stands in a file before or after a fix.

    `file` is the same number on both sides. `ordinal` tells apart functions of one name.
    """

    file: int
    texts: Texts
    definition: Definition
    ordinal: int

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def raw(self) -> bytes:
        return self.texts.data[self.definition.start_byte : self.definition.end_byte]

    @property
    def code(self) -> str:
        return self.texts.of(self.definition)

    @cached_property
    def lines(self) -> dict[int, str]:
        """The tokens of each line that has any, joined by NULs."""
        numbered = enumerate(tokens_by_line(_lexable(self.raw)), self.definition.start_line)
        return {number: line for number, line in numbered if line}

    @cached_property
    def tokens(self) -> str:
        return "\0".join(self.lines.values())


def _lexable(data: bytes) -> str:
    # Unlike `decode`, this reads a string literal alike whatever stray bytes a comment beside it holds.
    return data.decode(errors="surrogateescape")


def functions_of(file: int, data: bytes, summary: FileSummary) -> list[Excerpt]:
    seen: Counter[str] = Counter()
    found, texts = [], Texts(data, summary.definitions)
    for definition in summary.definitions:
        found.append(Excerpt(file, texts, definition, seen[definition.name]))
        seen[definition.name] += 1
    return found


class _Matcher:
    """Pairs old functions with new ones, each at most once."""

    def __init__(self, old: Iterable[Excerpt], new: Iterable[Excerpt]) -> None:
        self.old, self.new = dict.fromkeys(old), dict.fromkeys(new)

    def pair(self, key: Callable[[Excerpt], Hashable], similarity: float | None = None) -> dict[Excerpt, Excerpt]:
        """Pairs within equal keys: in order, or most alike first if a least `similarity` is given."""
        groups: dict[Hashable, tuple[list[Excerpt], list[Excerpt]]] = defaultdict(lambda: ([], []))
        for side, functions in enumerate((self.old, self.new) if self.old and self.new else ()):
            for function in functions:
                groups[key(function)][side].append(function)
        pairs = {}
        for olds, news in groups.values():
            for old, new in zip(olds, news, strict=False) if similarity is None else _alike(olds, news, similarity):
                if old in self.old and new in self.new:
                    pairs[old] = new
                    del self.old[old], self.new[new]
        return pairs


def _alike(olds: Sequence[Excerpt], news: Sequence[Excerpt], least: float) -> list[tuple[Excerpt, Excerpt]]:
    if not olds or not news or (len(olds) == len(news) == 1 and not least):
        return list(zip(olds, news, strict=False))
    words = {function: function.tokens.split("\0") for function in (*olds, *news)}
    scored = [
        (score, old, new)
        for old in olds
        for new in news
        # Lengths alone rule most pairs out.
        if 2 * min(len(words[old]), len(words[new])) >= least * (len(words[old]) + len(words[new]))
        and (score := Indel.normalized_similarity(words[old], words[new])) >= least
    ]
    return [(old, new) for _, old, new in sorted(scored, key=lambda item: -item[0])]


def changed_functions(
    old: Sequence[Excerpt], new: Sequence[Excerpt], new_files: dict[int, bytes]
) -> dict[Excerpt, Excerpt | None]:
    """The old functions that the fix changes, each with its new version, or with None if it is deleted."""
    matcher = _Matcher(old, new)
    matcher.pair(lambda f: (f.file, f.name, f.ordinal, f.raw))
    matcher.pair(lambda f: (f.file, f.name, f.ordinal, f.tokens))
    matcher.pair(lambda f: (f.file, f.name, f.tokens))
    # A file's only function of a name was edited there, even if the fix leaves a copy of its old text elsewhere.
    olds, news = (Counter((f.file, f.name) for f in side) for side in (old, new))
    changed: dict[Excerpt, Excerpt | None] = dict(
        matcher.pair(lambda f: (f.file, f.name) if olds[f.file, f.name] == news[f.file, f.name] == 1 else f)
    )
    # Moved to another file.
    matcher.pair(lambda f: (f.name, f.tokens))
    changed |= matcher.pair(lambda f: (f.file, f.name), 0.0)
    # Its class or namespace was renamed around it.
    matcher.pair(lambda f: f.tokens)
    changed |= matcher.pair(lambda f: f.name, 0.0)
    _forgive_unseen(matcher, old, new_files)
    changed |= matcher.pair(lambda f: f.file, _RENAME_SIMILARITY)
    # Renamed and moved at once.
    changed |= matcher.pair(lambda _: None, _RENAME_SIMILARITY)
    return changed | dict.fromkeys(matcher.old)


def _forgive_unseen(matcher: _Matcher, old: Sequence[Excerpt], new_files: dict[int, bytes]) -> None:
    """A function whose tokens are all still there was not deleted, even if the parser has lost sight of it."""
    texts: dict[int, str] = {}
    for function in list(matcher.old):
        if function.file not in texts:
            texts[function.file] = f"\0{joined_tokens(_lexable(new_files.get(function.file, b'')))}\0"
        if left := texts[function.file].count(f"\0{function.tokens}\0"):
            copies = sum(other.file == function.file and other.tokens == function.tokens for other in old)
            if left >= copies:
                del matcher.old[function]


def moved_into(functions: Iterable[Excerpt], before: bytes, after: bytes) -> list[Excerpt]:
    """Those whose tokens a file gains. It need not be one that is cut into functions."""
    # Most such files are not source at all, and one token rules them out without reading the rest.
    likely = [f for f in functions if max(f.tokens.split("\0"), key=len).encode(errors="surrogateescape") in after]
    if not likely:
        return []
    old, new = (f"\0{joined_tokens(_lexable(data))}\0" for data in (before, after))
    return [f for f in likely if new.count(f"\0{f.tokens}\0") > old.count(f"\0{f.tokens}\0")]


def unparsed_tokens(data: bytes, summary: FileSummary) -> list[str]:
    """The tokens of the lines that could not be parsed, less those of the functions found among them."""
    numbers = {line for first, last in summary.unparsed for line in range(first, last + 1)}
    if not numbers:
        return []
    for definition in summary.definitions:
        numbers.difference_update(range(definition.start_line, definition.end_line + 1))
    lines = enumerate(tokens_by_line(_lexable(data)), 1)
    return [token for number, line in lines if line and number in numbers for token in line.split("\0")]


def _rewrapped(removed: Sequence[str], added: Sequence[str]) -> int:
    """How many of the first removed lines hold the very tokens of some first added lines, only broken elsewhere."""
    if not removed or not added:
        return 0
    old, new = ("\0".join(side) + "\0" for side in (removed, added))
    same = Prefix.similarity(old, new)
    old_ends, new_ends = (list(accumulate(len(line) + 1 for line in side)) for side in (removed, added))
    shared = {end for end in new_ends if end <= same}
    return max((count for count, end in enumerate(old_ends, 1) if end in shared), default=0)


def changed_lines(old: Excerpt, new: Excerpt | None) -> list[int]:
    """Lines of the old file that the fix removes or rewrites. A pure insertion has none."""
    numbers = list(old.lines)
    if new is None:
        return numbers
    olds, news = list(old.lines.values()), list(new.lines.values())
    changed: list[int] = []
    old_at = new_at = 0
    # The last block is an empty one at the two ends.
    for block in Indel.opcodes(olds, news).as_matching_blocks():
        removed, added = olds[old_at : block.a], news[new_at : block.b]
        head = _rewrapped(removed, added)
        tail = _rewrapped(*([line[::-1] for line in reversed(side)] for side in (removed[head:], added)))
        changed += numbers[old_at + head : block.a - tail]
        old_at, new_at = block.a + block.size, block.b + block.size
    return changed
