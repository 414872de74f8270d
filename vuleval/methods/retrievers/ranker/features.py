"""Describes a target's candidates. Nothing here comes from a fix, an id, or the order of the candidates."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from posixpath import dirname
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction import FeatureHasher

from vuleval.core.records import Candidate, Origin, Sample
from vuleval.languages.c.usage import ARITHMETIC, LOOPS, MEMORY
from vuleval.methods.retrievers.ranker.sites import site_numbers, site_terms, sites_in, terms_of
from vuleval.methods.retrievers.ranker.texts import WordedText, own_name, share, subwords, text_of
from vuleval.methods.retrievers.terms import overlap

_HASHER = FeatureHasher(1 << 18, alternate_sign=False, dtype=np.float32)
_MOST_CALLS_OF_A_CALLER = 3


class Described(NamedTuple):
    """Each has a row per candidate. `terms` is a sparse matrix over hashed terms."""

    numbers: Any
    callers: Any
    terms: Any


@lru_cache(maxsize=1024)
def _own_numbers(text: WordedText) -> dict[str, float]:
    returns, counts, size = text.returns, text.counts, len(text.tokens)
    return {
        "log_tokens": math.log(size),
        "static": "static" in returns,
        "void": "void" in returns and "*" not in returns,
        "returns_pointer": "*" in returns,
        "log_parameters": math.log1p(len(text.parameters)),
        "variadic": "..." in text.head,
        "log_called": math.log1p(len(text.called)),
        "log_memory_calls": math.log1p(sum(bool(MEMORY.search(name)) for name in text.called)),
        "log_loops": math.log1p(sum(counts[word] for word in LOOPS)),
        "log_returns": math.log1p(counts["return"]),
        "indexes": counts["["] / size,
        "conditions": counts["if"] / size,
        "arithmetic": sum(counts[sign] for sign in ARITHMETIC) / size,
    }


def _likeness(target: WordedText, origin: Origin, other: WordedText, candidate: Candidate) -> dict[str, float]:
    same_file = candidate.path == origin.path
    last_line = candidate.start_line + candidate.code.count("\n")
    gap = max(candidate.start_line - origin.end_line, origin.start_line - last_line, 0)
    return {
        "same_file": same_file,
        "same_stem": candidate.path.rpartition(".")[0] == origin.path.rpartition(".")[0],
        "same_folder": dirname(candidate.path) == dirname(origin.path),
        "in_header": candidate.path.endswith((".h", ".hpp")),
        "nearness": 1 / math.log(3 + gap) if same_file else 0,
        "below": same_file and candidate.start_line > origin.start_line,
        "like_name": overlap(set(subwords(origin.name)), set(subwords(candidate.name))),
        "like_tokens": overlap(target.vocabulary, other.vocabulary),
        "like_names": overlap(target.names, other.names),
        "like_words": overlap(target.words, other.words),
        "like_calls": overlap(target.called, other.called),
        "like_phrases": overlap(target.phrases, other.phrases),
        "like_parameters": overlap(target.parameters, other.parameters),
        "like_head": overlap(set(target.head), set(other.head)),
        "names_in_target": share(other.names, target.names),
        "names_of_target": share(target.names, other.names),
        "phrases_of_target": share(target.phrases, other.phrases),
        "mutual": own_name(origin.name) in other.called and own_name(candidate.name) in target.called,
    }


def _among_siblings(
    target: WordedText, texts: Sequence[WordedText], candidates: Sequence[Candidate]
) -> list[dict[str, float]]:
    """How each candidate stands to the others."""
    files = Counter((candidate.kind, candidate.path) for candidate in candidates)
    namesakes = Counter(candidate.name for candidate in candidates)
    callees = {own_name(candidate.name) for candidate in candidates if candidate.kind == "callee"}
    called = Counter(name for text in texts for name in text.called & callees)
    holders = Counter(name for text in texts for name in text.names & target.names)
    words = Counter(word for candidate in candidates for word in set(subwords(candidate.name)))
    rows = []
    for text, candidate in zip(texts, candidates, strict=True):
        own = set(subwords(candidate.name))
        rows.append(
            {
                "log_in_its_file": math.log(files[candidate.kind, candidate.path]),
                "log_namesakes": math.log(namesakes[candidate.name]),
                "called_by_siblings": called[own_name(candidate.name)] / len(texts),
                "calls_siblings": share(callees, text.called),
                "rare_names": math.log1p(math.fsum(1 / holders[name] for name in text.names & target.names)),
                "name_like_siblings": sum(words[word] - 1 for word in own) / (len(own) * len(texts) or 1),
            }
        )
    return rows


def _calls(
    text: WordedText, origin: Origin, other: WordedText, candidate: Candidate
) -> tuple[dict[str, float], dict[str, float]]:
    """The mean numbers of the calls between the two, and their terms, each weighted by how many of them have it."""
    name = subwords(candidate.name)
    words = terms_of("name ", name)
    if candidate.kind == "caller":
        sites = sites_in(other, candidate.start_line, candidate.call_lines, origin.name)
        found = [site_numbers(other, site) for site in sites[:_MOST_CALLS_OF_A_CALLER]]
        words |= terms_of("target ", [*subwords(origin.name), *text.head]) | site_terms(other, sites[0])
        terms = {f"caller {word}": 1.0 for word in words}
    else:
        sites = sites_in(text, origin.start_line, candidate.call_lines, candidate.name)
        found = [site_numbers(text, site) for site in sites]
        counts = Counter(term for site in sites for term in site_terms(text, site))
        terms = {term: math.sqrt(count / len(sites)) for term, count in counts.items()}
        terms |= dict.fromkeys([*words, *terms_of("head ", other.head), f"is {name}"], 1.0)
    means = {key: sum(each[key] for each in found) / len(found) for key in found[0]}
    # Sorted, as terms whose hashes collide are added up in this order.
    return means | {"log_sites": math.log(len(sites))}, dict(sorted(terms.items()))


def describe(target: Sample, candidates: Sequence[Candidate]) -> Described:
    """There must be a candidate."""
    text, origin = text_of(target.code), target.origin or Origin("", "", 1, 1)
    others = [text_of(candidate.code) for candidate in candidates]
    callers = [candidate.kind == "caller" for candidate in candidates]
    shared = {f"target_{name}": value for name, value in _own_numbers(text).items()} | {
        "log_callers": math.log1p(sum(callers)),
        "log_callees": math.log1p(len(callers) - sum(callers)),
        "log_calls": math.log1p(sum(len(each.call_lines) for each in candidates if each.kind != "caller")),
    }
    rows, terms = [], []
    for candidate, other, standing in zip(candidates, others, _among_siblings(text, others, candidates), strict=True):
        calls, words = _calls(text, origin, other, candidate)
        row = shared | standing | calls | _own_numbers(other) | _likeness(text, origin, other, candidate)
        rows.append(list(row.values()))
        terms.append(words)
    return Described(np.array(rows, dtype=np.float32), np.array(callers), _HASHER.transform(terms))
