"""A dataset and its splits as the checks see them. Each function is read once, and its code is not kept."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from sys import intern
from typing import Any, NamedTuple

from vuleval.core.progress import Progress
from vuleval.datasets.auditing.checks import Example
from vuleval.datasets.auditing.similarity import NearCopies, Shingler
from vuleval.datasets.splits import PARTS
from vuleval.languages.c.comments import comments_in
from vuleval.languages.c.mentions import defined_name, words_of
from vuleval.languages.c.tokens import tokens, tokens_hash
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import read_batches, read_rows

HELD_OUT = "validation and test functions"
ONE_PART = "The split has only one part."

_COLUMNS = ["function_id", "fix_id", "path", "name", "code", "text_hash", "label", "fixed_code"]

_PLAIN_TOKEN = re.compile(r"\w+|\S")
_NO_FIX: Mapping[str, Any] = dict.fromkeys(("commit", "repo", "date", "cves"))


class Profile(NamedTuple):
    """What the checks know of one function."""

    id: str
    label: int
    text: str
    # The text's number among the near-copies, or -1 if it is too short to compare.
    number: int
    length: int
    name: str
    path: str | None
    comment_words: tuple[str, ...]
    # The fix; failing that the pair, or the function itself.
    unit: str
    pair: str | None
    commit: str | None
    repo: str | None
    date: datetime | None
    cves: Sequence[str]


# A function, and another that shows what is amiss with it.
Match = tuple[Profile, Profile]
Keys = Callable[[Profile], Iterable[Hashable]]


@dataclass(frozen=True)
class Corpus:
    functions: list[Profile]
    near: NearCopies
    # For each vulnerable function whose fixed version is known, those texts of the dataset that are that version.
    fixed: dict[str, set[str]]
    imported: bool
    # The ids of the functions that have any dependency, if those are known, and of those that have a related one.
    linked: set[str] | None
    related: set[str]


class _Text(NamedTuple):
    number: int
    length: int
    name: str
    # Whether the dataset does not take this text for C's tokens: another language, or all on one line.
    plain: bool


@lru_cache(maxsize=1 << 12)
def _comment_words(code: str) -> tuple[str, ...]:
    if not (comments := ("/*" in code or "//" in code) and " ".join(comments_in(code))):
        return ()
    return ("(any comment)", *map(intern, sorted(set(words_of(comments)))))


class _Texts:
    def __init__(self) -> None:
        self.shingler = Shingler()
        self._known: dict[str, _Text] = {}
        # From the hash of a text's tokens as read here, to the dataset's hash of it.
        self.hashes: dict[str, str] = {}

    def read(self, text_hash: str, code: str) -> _Text:
        if text_hash not in self._known:
            found = tokens(code)
            if plain := tokens_hash(found) != text_hash:
                found = _PLAIN_TOKEN.findall(code)
            self.hashes[tokens_hash(found) if plain else text_hash] = text_hash
            self._known[text_hash] = _Text(self.shingler.add(found), len(found), defined_name(code), plain)
        return self._known[text_hash]


def _halves(functions: Iterable[Profile], imported: bool) -> Iterable[tuple[Profile, Profile]]:
    """Vulnerable functions with their fixed versions. Some imports hold both under one commit, and do not say so."""
    groups: dict[object, list[Profile]] = defaultdict(list)
    for function in functions:
        if function.pair or (imported and function.commit and function.name):
            groups[function.pair or (function.commit, function.path, function.name)].append(function)
    for members in groups.values():
        if len(members) > 1:
            mended = {member.text: member for member in members if not member.label}.values()
            # Among many of one name, nothing shows which belong together.
            if members[0].pair or len(mended) == 1:
                yield from ((member, other) for member in members if member.label for other in mended)


def _profile(row: Mapping[str, Any], text: _Text, fix: Mapping[str, Any]) -> Profile:
    key, pair = row["function_id"], row.get("pair_id")
    own = key, row["label"], row["text_hash"], text.number, text.length, row["name"] or text.name, row["path"]
    origin = row["fix_id"] or pair or key, pair, fix["commit"], fix["repo"], fix["date"], fix["cves"] or ()
    return Profile(*own, _comment_words(row["code"]), *origin)


def _with_dependencies(dependencies: Artifact | None) -> tuple[set[str] | None, set[str]]:
    if not dependencies:
        return None, set()
    linked, related = set(), set()
    for batch in read_batches(dependencies.path("dependencies"), ["function_id", "related"]):
        linked.update(batch["function_id"].unique().to_pylist())
        related.update(batch["function_id"].filter(batch["related"]).to_pylist())
    return linked, related


def read_corpus(shown: Mapping[str, Artifact], progress: Progress) -> Corpus:
    imported = "import" in shown
    fix_of = {fix["fix_id"]: fix for fix in read_rows(shown["collect"].path("fixes"))}
    texts, functions, mended = _Texts(), [], {}
    with progress.task("audit", shown["slice"].rows("functions")) as advance:
        for batch in read_batches(shown["slice"].path("functions"), _COLUMNS + ["pair_id"] * imported):
            for row in batch.to_pylist():
                text = texts.read(row["text_hash"], row["code"])
                functions.append(_profile(row, text, fix_of.get(row["fix_id"], _NO_FIX)))
                if row["label"] and row["fixed_code"] is not None:
                    fixed_tokens = (_PLAIN_TOKEN.findall if text.plain else tokens)(row["fixed_code"])
                    mended[row["function_id"]] = tokens_hash(fixed_tokens)
            advance(batch.num_rows)
    fixed = {key: {texts.hashes[text]} if text in texts.hashes else set() for key, text in mended.items()}
    for function, other in _halves(functions, imported):
        fixed.setdefault(function.id, set()).add(other.text)
    return Corpus(functions, NearCopies(texts.shingler.texts), fixed, imported, *_with_dependencies(shown.get("deps")))


class Parts:
    """The functions of one split."""

    def __init__(self, corpus: Corpus, part_of: Mapping[str, str]) -> None:
        self.corpus, self.part_of = corpus, part_of
        self.functions = [function for function in corpus.functions if function.id in part_of]
        by_name = {part: [function for function in self.functions if part_of[function.id] == part] for part in PARTS}
        # The parts that hold anything, training first.
        self.each = [members for members in by_name.values() if members]
        self.held_out = [function for members in self.each[1:] for function in members]

    def with_earlier(self) -> Iterator[tuple[list[Profile], list[Profile]]]:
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

    def describe(self, function: Profile) -> str:
        label = "vulnerable" if function.label else "safe"
        return f"{function.name or 'unnamed'} ({self.part_of.get(function.id, 'left out')}, {label})"

    def examples(self, matches: Sequence[Match], link: str | Callable[[Profile, Profile], str]) -> Iterator[Example]:
        """Vulnerable functions come first, and no name comes twice."""
        named = set()
        for function, other in sorted(matches, key=lambda match: (-match[0].label, match[0].id)):
            if (name := function.name or function.id) not in named:
                named.add(name)
                words = link if isinstance(link, str) else link(function, other)
                yield [function.id, other.id], f"{self.describe(function)} {words} {self.describe(other)}"


def is_earlier(function: Profile, other: Profile) -> bool:
    return bool(function.date and other.date and function.date < other.date)


def lineage(function: Profile) -> list[Hashable]:
    """What the versions of one function share, if that is known."""
    return [(function.repo, function.path, function.name)] if function.repo and function.name else []
