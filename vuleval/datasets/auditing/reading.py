"""Reads each function once, and keeps what the checks need in place of its code."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import pairwise
from sys import intern
from typing import Any, NamedTuple

from vuleval.datasets.auditing.similarity import NearCopies, Shingler
from vuleval.languages.c.tokens import tokens, tokens_hash

COLUMNS = ["function_id", "fix_id", "path", "name", "code", "text_hash", "label", "fixed_code"]

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Literals are matched so that `"http://"` opens no comment.
_COMMENT = re.compile(r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.){1,12}+'|/(/[^\n]*+|\*.*?(?:\*/|\Z))""", re.DOTALL)
_PLAIN_TOKEN = re.compile(r"\w+|\S")
_NO_FIX: Mapping[str, Any] = dict.fromkeys(("commit", "repo", "date", "cves"))


class Function(NamedTuple):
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


@dataclass(frozen=True)
class Corpus:
    functions: list[Function]
    near: NearCopies
    # For each vulnerable function whose fixed version is known, those texts of the dataset that are that version.
    fixed: dict[str, set[str]]


class _Text(NamedTuple):
    number: int
    length: int
    name: str
    # Whether the dataset does not take this text for C's tokens: another language, or all on one line.
    plain: bool


def words_of(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]


@lru_cache(maxsize=1 << 12)
def _comment_words(code: str) -> tuple[str, ...]:
    if not (comments := ("/*" in code or "//" in code) and " ".join(filter(None, _COMMENT.findall(code)))):
        return ()
    return ("(any comment)", *map(intern, sorted({word.lower() for word in set(_WORD.findall(comments))})))


def _name_in(found: Sequence[str]) -> str:
    """For an import that gives none: the word before the first bracket, passing over a macro if it can."""
    head = found[: found.index("{")] if "{" in found else found
    names = [word for word, after in pairwise(head) if after == "(" and word.isidentifier()]
    return next((name for name in names if not name.isupper() and name != "__attribute__"), "".join(names[:1]))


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
            self._known[text_hash] = _Text(self.shingler.add(found), len(found), _name_in(found), plain)
        return self._known[text_hash]


def _halves(functions: Iterable[Function], imported: bool) -> Iterable[tuple[Function, Function]]:
    """Vulnerable functions with their fixed versions. Some imports hold both under one commit, and do not say so."""
    groups: dict[object, list[Function]] = defaultdict(list)
    for function in functions:
        if function.pair or (imported and function.commit and function.name):
            groups[function.pair or (function.commit, function.path, function.name)].append(function)
    for members in groups.values():
        if len(members) > 1:
            mended = {member.text: member for member in members if not member.label}.values()
            # Among many of one name, nothing shows which belong together.
            if members[0].pair or len(mended) == 1:
                yield from ((member, other) for member in members if member.label for other in mended)


def read_corpus(rows: Iterable[Mapping[str, Any]], fixes: Iterable[Mapping[str, Any]], imported: bool) -> Corpus:
    """`rows` have COLUMNS, and an import's also `pair_id`."""
    fix_of = {fix["fix_id"]: fix for fix in fixes}
    texts, functions, mended = _Texts(), [], {}
    for row in rows:
        key, pair, fix = row["function_id"], row.get("pair_id"), fix_of.get(row["fix_id"], _NO_FIX)
        text = texts.read(row["text_hash"], row["code"])
        own = key, row["label"], row["text_hash"], text.number, text.length, row["name"] or text.name, row["path"]
        origin = row["fix_id"] or pair or key, pair, fix["commit"], fix["repo"], fix["date"], fix["cves"] or ()
        functions.append(Function(*own, _comment_words(row["code"]), *origin))
        if row["label"] and row["fixed_code"] is not None:
            mended[key] = tokens_hash((_PLAIN_TOKEN.findall if text.plain else tokens)(row["fixed_code"]))
    fixed = {key: {texts.hashes[text]} if text in texts.hashes else set() for key, text in mended.items()}
    for function, other in _halves(functions, imported):
        fixed.setdefault(function.id, set()).add(other.text)
    return Corpus(functions, NearCopies(texts.shingler.texts), fixed)
