"""What a fix does to one function, in tokens."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from rapidfuzz.distance import Indel

from vuleval.languages.c.tokens import tokens_by_line
from vuleval.languages.c.words import CPP_KEYWORDS, is_word
from vuleval.store.tables import Row

Line = tuple[str, ...]


class Hunk(NamedTuple):
    """Neighbouring statements that the fix takes out, and those that it puts in their place."""

    old: list[Line]
    new: list[Line]

    @property
    def tokens(self) -> list[str]:
        return list(chain(*self.old, *self.new))


def _statements(code: str) -> list[Line]:
    """Lines, joined while a round bracket is open, so that a changed argument stands with its call."""
    found: list[Line] = []
    depth = 0
    # Directives are left out: an #if chooses between builds, and checks nothing.
    for line in (tuple(text.split("\0")) for text in tokens_by_line(code) if text and not text.startswith("#")):
        if depth > 0:
            found[-1] += line
        else:
            found.append(line)
        # The branches of an #if may each open a bracket that only one place closes.
        depth = 0 if line[-1] in ";{}" else max(depth, 0) + line.count("(") - line.count(")")
    return found


def _hunks(old: list[Line], new: list[Line]) -> Iterator[Hunk]:
    old_at = new_at = 0
    for same in Indel.editops(old, new).as_matching_blocks():
        if (same.a, same.b) != (old_at, new_at):
            yield Hunk(old[old_at : same.a], new[new_at : same.b])
        old_at, new_at = same.a + same.size, same.b + same.size


def _head(lines: Iterable[Line]) -> list[str]:
    found = list(chain(*lines))
    return found[: found.index("{")] if "{" in found else found


def names_among(found: Iterable[str]) -> set[str]:
    return {token for token in found if is_word(token) and token not in CPP_KEYWORDS}


def calls_in(lines: Iterable[Line]) -> set[str]:
    return names_among(name for line in lines for name, after in pairwise(line) if after == "(")


class Edit:
    def __init__(self, function: Row) -> None:
        self.function = function
        self.name: str = function["name"].rpartition("::")[2]
        self.is_deletion = function["fixed_code"] is None
        old, new = _statements(function["code"]), _statements(function["fixed_code"] or "")
        self.hunks = list(_hunks(old, new))
        self.old_lines = [line for hunk in self.hunks for line in hunk.old]
        self.new_lines = [line for hunk in self.hunks for line in hunk.new]
        self.touched = names_among(chain(*self.old_lines, *self.new_lines))
        before, after = Counter(chain(*old)), Counter(chain(*new))
        self.removed, self.added = before - after, after - before
        self.uses = names_among(before | after)
        heads = _head(old), _head(new)
        self.changes_parameters = not self.is_deletion and heads[0].count(",") != heads[1].count(",")
        self.changes_head = not self.is_deletion and heads[0] != heads[1]
        self.new_parameters = names_among(heads[1]) - names_among(before)

    def adds(self, wanted: Iterable[str]) -> bool:
        return any(self.added[token] for token in wanted)
