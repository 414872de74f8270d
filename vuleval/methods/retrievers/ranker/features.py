"""Describes a target's candidates. Nothing here comes from a fix, an id, or the order of the candidates."""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import lru_cache
from itertools import pairwise
from posixpath import dirname
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction import FeatureHasher

from vuleval.core.records import Candidate, Origin, Sample
from vuleval.languages.c.usage import ARITHMETIC, COMPARISONS, LOOPS, MEMORY, CallSite, FunctionText, is_name
from vuleval.methods.retrievers.lexical import overlap

_SUBWORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_NEAR = 12
_HASHER = FeatureHasher(1 << 18, alternate_sign=False, dtype=np.float32)
_MOST_CALLS_OF_A_CALLER = 3

Named = dict[str, float]


@lru_cache(maxsize=1 << 16)
def subwords(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _SUBWORD.findall(name))


@lru_cache(maxsize=1 << 16)
def shape(token: str) -> str:
    """What is left of a token once its project's own words are gone."""
    if is_name(token):
        return "<NAME>" if token.isupper() else "<name>"
    if token[-1] in "\"'":
        return "<text>"
    if not token.isascii():
        return "<other>"
    return "<number>" if token[0].isdigit() and token not in ("0", "1") else token


@lru_cache(maxsize=1 << 16)
def words_of(token: str) -> tuple[str, ...]:
    return subwords(token) if is_name(token) else (shape(token),)


def own_name(name: str) -> str:
    """A function's name without its namespace, its class, or the file that an import puts before it."""
    return re.split(r"::|\.", name)[-1]


def share(part: Set[object], whole: Set[object]) -> float:
    return len(part & whole) / (len(part) or 1)


class WordedText(FunctionText):
    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.counts = Counter(self.tokens)
        self.vocabulary = frozenset(self.counts)
        self.words = frozenset(word for name in self.names for word in subwords(name))
        # Runs of four tokens, which show copied code.
        self.phrases = frozenset(map(hash, zip(*(self.tokens[skip:] for skip in range(4)), strict=False)))


# The functions of one file share most of their callers and callees.
text_of = lru_cache(maxsize=1024)(WordedText)


def sites_in(text: FunctionText, first_line: int, lines: Iterable[int], name: str) -> list[CallSite]:
    """At least one. An import may have no call lines, and then the name shows them."""
    name = own_name(name)
    found = [line - first_line + 1 for line in lines] or sorted({text.lines[at] for at in text.places.get(name, ())})
    return [site for line in found if (site := text.site(line, name))] or [CallSite(0, 1, 0, 1, False)]


def terms_of(prefix: str, tokens: Iterable[str]) -> set[str]:
    return {prefix + word for token in set(tokens) for word in words_of(token)}


def site_terms(text: FunctionText, site: CallSite) -> set[str]:
    tokens = text.tokens
    statement = tokens[site.statement_start : site.statement_end]
    return (
        terms_of("argument ", tokens[site.start + 1 : site.end])
        | terms_of("statement ", statement)
        | terms_of("before ", tokens[max(site.statement_start - _NEAR, 0) : site.statement_start])
        | terms_of("after ", tokens[site.statement_end : site.statement_end + _NEAR])
        | {f"pair {one} {other}" for one, other in pairwise(map(shape, statement))}
    )


def site_numbers(text: FunctionText, site: CallSite) -> Named:
    """One call: the statement around it, what flows into it, and what becomes of its result."""
    tokens = text.tokens
    arguments, lead = tokens[site.start + 1 : site.end], tokens[site.statement_start : site.start]
    statement = tokens[site.statement_start : site.statement_end]
    following = tokens[site.statement_end : site.statement_end + _NEAR]
    assigned = [lead[lead.index("=", 1) - 1]] if "=" in lead[1:] else []
    results = frozenset(filter(is_name, assigned + [name for mark, name in pairwise(arguments) if mark == "&"]))
    given = frozenset(filter(is_name, arguments))

    def uses(name: str) -> tuple[int, int]:
        places = text.places.get(name, [])
        return bisect_left(places, site.statement_start), len(places) - bisect_left(places, site.statement_end)

    counts = [uses(name) for name in given]
    return {
        "parameters_passed": share(text.parameters, given),
        "names_used_before": sum(before > 0 for before, _ in counts) / (len(counts) or 1),
        "names_used_later": sum(later > 0 for _, later in counts) / (len(counts) or 1),
        "log_rarest_name": math.log1p(min(map(sum, counts), default=0)),
        "log_commonest_name": math.log1p(max(map(sum, counts), default=0)),
        "log_result_uses": math.log1p(sum(uses(name)[1] for name in results)),
        **{f"given_{role}": share(given, names) for role, names in text.roles.items()},
        **{f"result_{role}": share(results, names) for role, names in text.roles.items()},
        "position": site.start / len(tokens),
        "log_tokens_before": math.log1p(max(site.start - text.body, 0)),
        "log_tokens_after": math.log1p(len(tokens) - site.statement_end),
        "depth": min(max(text.depths[site.start], 0), 8),
        "log_span": math.log(len(text.span(site))),
        "direct": site.direct,
        "log_argument_tokens": math.log1p(len(arguments)),
        "log_arguments": math.log1p(arguments.count(",")),
        "log_statement_tokens": math.log1p(len(statement)),
        "log_arithmetic": math.log1p(sum(token in ARITHMETIC for token in statement)),
        "has_text": any(token[-1] == '"' for token in arguments),
        "has_sizeof": "sizeof" in arguments,
        "has_index": "[" in arguments,
        "has_address": "&" in arguments,
        "in_condition": "if" in lead,
        "in_loop_head": not LOOPS.isdisjoint(lead),
        "compared": not COMPARISONS.isdisjoint(statement),
        "returned": "return" in lead,
        "bare": not lead,
        "nested": lead.count("(") > lead.count(")"),
        "assigned": bool(assigned),
        "checked_next": following[:1] == ["if"] and not results.isdisjoint(following),
        "leaves_next": not {"return", "goto", "break"}.isdisjoint(following[:2]),
        "ends_block": following[:1] == ["}"],
        "starts_block": tokens[site.statement_start - 1] == "{",
    }


class Described(NamedTuple):
    """Each has a row per candidate. `terms` is a sparse matrix over hashed terms."""

    numbers: Any
    callers: Any
    terms: Any


@lru_cache(maxsize=1024)
def _own_numbers(text: WordedText) -> Named:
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


def _likeness(target: WordedText, origin: Origin, other: WordedText, candidate: Candidate) -> Named:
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


def _among_siblings(target: WordedText, texts: list[WordedText], candidates: Sequence[Candidate]) -> Iterator[Named]:
    """How each candidate stands to the others."""
    files = Counter((candidate.kind, candidate.path) for candidate in candidates)
    namesakes = Counter(candidate.name for candidate in candidates)
    callees = {own_name(candidate.name) for candidate in candidates if candidate.kind == "callee"}
    called = Counter(name for text in texts for name in text.called & callees)
    holders = Counter(name for text in texts for name in text.names & target.names)
    words = Counter(word for candidate in candidates for word in set(subwords(candidate.name)))
    for text, candidate in zip(texts, candidates, strict=True):
        own = set(subwords(candidate.name))
        yield {
            "log_in_its_file": math.log(files[candidate.kind, candidate.path]),
            "log_namesakes": math.log(namesakes[candidate.name]),
            "called_by_siblings": called[own_name(candidate.name)] / len(texts),
            "calls_siblings": share(callees, text.called),
            "rare_names": math.log1p(math.fsum(1 / holders[name] for name in text.names & target.names)),
            "name_like_siblings": sum(words[word] - 1 for word in own) / (len(own) * len(texts) or 1),
        }


def _calls(text: WordedText, origin: Origin, other: WordedText, candidate: Candidate) -> tuple[Named, Named]:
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
