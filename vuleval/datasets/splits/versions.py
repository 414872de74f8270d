"""Keeps one version of each function in a held-out part.

A fixed function comes back as a safe sample with the next fix to its file. If both versions stayed, whoever sees the
whole part could tell the vulnerable ones by counting names or by comparing texts.

Two functions are versions if they have the same project, path and name. A fork counts as the same project in the
files that they share. A safe function also goes if it shares 70% of its tokens with a namesake elsewhere, or with a
function of its file that seems to have been renamed. Overloads all stay. The first release kept every version, and
its lock files still rebuild their own split, with a warning.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import count
from typing import Any, NamedTuple

from rapidfuzz.distance import Indel

from vuleval.languages.c.mentions import defined_name
from vuleval.languages.c.tokens import tokens

# A function under another name or in another file is the same one if this share of the tokens stays.
_LEAST_SIMILARITY = 0.7
# Shorter functions are alike by chance.
_LEAST_TOKENS = 25


class Member(NamedTuple):
    """A function of one part. Only an import has pairs, or lacks any of the rest."""

    function_id: str
    fix_id: str | None
    repo: str | None
    path: str | None
    name: str | None
    text_hash: str
    label: int
    pair_id: str | None


class _Kin:
    """Tells versions from strangers. Two functions that stand side by side before some fix are strangers."""

    def __init__(self, members: Iterable[Member], code: Mapping[str, str], imported: bool) -> None:
        self._has_whole_files = not imported
        self._fixes: dict[Hashable, set[Any]] = defaultdict(set)
        for one in members:
            # An import may hold a function's two halves under one commit, without saying so.
            snapshot = one.fix_id or one.function_id, imported and one.label
            for key in (one.text_hash, (one.repo, one.path), (one.repo, one.path, one.name)):
                self._fixes[key].add(snapshot)
        # One character for each token, as strings compare far faster than lists.
        numbers: dict[str, int] = defaultdict(count().__next__)
        self._spelling = cache(lambda key: "".join(chr(numbers[token] % 0x110000) for token in tokens(code[key])))

    def keys(self, one: Member) -> Iterator[Hashable]:
        """Versions share one of these: their name, or a file in which their names come and go."""
        yield one.name
        if self._has_whole_files and self._fixes[one.repo, one.path, one.name] != self._fixes[one.repo, one.path]:
            yield one.repo, one.path

    def _apart(self, first: Hashable, second: Hashable) -> bool:
        return self._fixes[first].isdisjoint(self._fixes[second])

    def is_version_of(self, one: Member, other: Member) -> bool:
        places = [(each.repo, each.path, each.name) for each in (one, other)]
        if not self._apart(one.text_hash, other.text_hash) or (one.name != other.name and not self._apart(*places)):
            return False
        if one.path and places[0] == places[1]:
            return True
        # Likeness is a guess, which must not cost the part a vulnerable function.
        if one.label:
            return False
        texts = self._spelling(one.function_id), self._spelling(other.function_id)
        is_telling = min(map(len, texts)) >= _LEAST_TOKENS
        return is_telling and bool(Indel.normalized_similarity(*texts, score_cutoff=_LEAST_SIMILARITY))


def other_versions(members: Sequence[Member], code: Mapping[str, str], imported: bool) -> set[str]:
    """The ids to leave out. `members` still hold their copies, and `code` has the text of those that are no copy.

    A vulnerable version stays if there is any, and so does every declared pair. Without a project nothing is known.
    """
    named = [
        one._replace(name=defined_name(code[one.function_id])) if not one.name and one.function_id in code else one
        for one in members
        if one.repo
    ]
    kin, dropped = _Kin(named, code, imported), set()
    kept: dict[Hashable, list[Member]] = defaultdict(list)
    candidates = [one for one in named if one.name and one.function_id in code]
    for one in sorted(candidates, key=lambda one: (not one.pair_id, -one.label, one.function_id)):
        groups = [kept[key] for key in kin.keys(one)]
        if not one.pair_id and any(kin.is_version_of(one, other) for group in groups for other in group):
            dropped.add(one.function_id)
            continue
        for group in groups:
            group.append(one)
    return dropped
