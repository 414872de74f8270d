"""Describes a target's candidates by numbers, and its calls and callers by terms. Nothing here comes from a fix."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from posixpath import dirname

import numpy as np
from numpy.typing import NDArray

from vuleval.core.records import Candidate, Origin, Sample
from vuleval.retrievers.ranker.texts import Site, Text, is_name, shape, subwords, text_of

Numbers = NDArray[np.float64]
_ARITHMETIC = frozenset(("+", "-", "*", "/", "<<", "%", "+=", "-="))
_COMPARISONS = frozenset(("<", ">", "<=", ">=", "==", "!=", "!"))
_LOOPS = frozenset(("for", "while"))


def overlap(one: Collection[object], other: Collection[object]) -> float:
    shared = len(frozenset(one) & frozenset(other))
    return shared / (len(one) + len(other) - shared or 1)


def _share(part: frozenset[object], whole: frozenset[object]) -> float:
    return len(part & whole) / (len(part) or 1)


def _own_name(name: str) -> str:
    return re.split(r"::|\.", name)[-1]


def _terms(prefix: str, tokens: Iterable[str]) -> set[str]:
    return {prefix + word for token in set(tokens) for word in (subwords(token) if is_name(token) else [shape(token)])}


def _site_terms(text: Text, site: Site) -> set[str]:
    tokens = text.tokens
    statement = tokens[site.statement_start : site.statement_end]
    shapes = list(map(shape, statement))
    return (
        _terms("argument ", tokens[site.start + 1 : site.end])
        | _terms("statement ", statement)
        | _terms("before ", tokens[max(site.statement_start - 12, 0) : site.statement_start])
        | _terms("after ", tokens[site.statement_end : site.statement_end + 12])
        | {f"pair {one} {other}" for one, other in pairwise(shapes)}
    )


def _site_numbers(text: Text, site: Site) -> dict[str, float]:
    tokens = text.tokens
    arguments, lead = tokens[site.start + 1 : site.end], tokens[site.statement_start : site.start]
    statement = tokens[site.statement_start : site.statement_end]
    following = tokens[site.statement_end : site.statement_end + 12]
    names = frozenset(filter(is_name, arguments))
    result = lead[lead.index("=") - 1] if "=" in lead[1:] else None
    later = tokens[site.statement_end :]
    return {
        "position": site.start / len(tokens),
        "log_tokens_before": math.log1p(max(site.start - text.body, 0)),
        "log_tokens_after": math.log1p(len(later)),
        "depth": min(text.depths[site.start], 8),
        "log_span": math.log(len(text.span(site))),
        "direct": site.direct,
        "log_argument_tokens": math.log1p(len(arguments)),
        "log_arguments": math.log1p(arguments.count(",")),
        "log_statement_tokens": math.log1p(len(statement)),
        "log_arithmetic": math.log1p(sum(token in _ARITHMETIC for token in statement)),
        "has_text": any(token[-1] == '"' for token in arguments),
        "has_sizeof": "sizeof" in arguments,
        "has_index": "[" in arguments,
        "has_address": "&" in arguments,
        "in_condition": "if" in lead,
        "in_loop_head": not _LOOPS.isdisjoint(lead),
        "compared": not _COMPARISONS.isdisjoint(statement),
        "returned": "return" in lead,
        "bare": not lead,
        "nested": lead.count("(") > lead.count(")"),
        "assigned": result is not None,
        "result_checked": following[:1] == ["if"] and result in following,
        "log_result_uses": math.log1p(later.count(result)) if result else 0,
        "leaves_next": bool({"return", "goto", "break"} & set(following[:2])),
        "ends_block": following[:1] == ["}"],
        "starts_block": tokens[site.statement_start - 1] == "{",
        "parameters_passed": _share(text.parameters, names),
        "passes_only_parameters": _share(names, text.parameters),
        "names_used_later": _share(names, frozenset(later)),
        "names_used_before": _share(names, frozenset(tokens[text.body : site.statement_start])),
    }


SITE_NUMBERS = tuple(_site_numbers(Text("f();"), Site(0, 3, 0, 4, True)))


def _own_numbers(prefix: str, text: Text) -> dict[str, float]:
    returns = text.returns
    return {
        f"{prefix}log_tokens": math.log(len(text.tokens)),
        f"{prefix}static": "static" in returns,
        f"{prefix}void": "void" in returns and "*" not in returns,
        f"{prefix}returns_pointer": "*" in returns,
        f"{prefix}log_parameters": math.log1p(len(text.parameters)),
        f"{prefix}variadic": "..." in text.head,
        f"{prefix}log_called": math.log1p(len(text.called)),
        f"{prefix}loops": not _LOOPS.isdisjoint(text.vocabulary),
        f"{prefix}indexes": "[" in text.vocabulary,
    }


def _likeness(target: Text, origin: Origin, other: Text, candidate: Candidate) -> dict[str, float]:
    same_file = candidate.path == origin.path
    return {
        "same_file": same_file,
        "same_folder": dirname(candidate.path) == dirname(origin.path),
        "in_header": candidate.path.endswith((".h", ".hpp")),
        "nearness": 1 / math.log(3 + abs(candidate.start_line - origin.start_line)) if same_file else 0,
        "like_name": overlap(set(subwords(origin.name)), set(subwords(candidate.name))),
        "like_tokens": overlap(target.vocabulary, other.vocabulary),
        "like_names": overlap(target.names, other.names),
        "like_words": overlap(target.words, other.words),
        "like_calls": overlap(target.called, other.called),
        "like_phrases": overlap(target.phrases, other.phrases),
        "like_parameters": overlap(target.parameters, other.parameters),
        "names_in_target": _share(other.names, target.names),
        "names_of_target": _share(target.names, other.names),
        "phrases_of_target": _share(target.phrases, other.phrases),
        "mutual": _own_name(origin.name) in other.called and _own_name(candidate.name) in target.called,
    }


@dataclass(frozen=True)
class Described:
    """`numbers` has a row per candidate. A unit is one call of a callee, or one caller."""

    numbers: Numbers
    names: tuple[str, ...]
    callers: NDArray[np.bool_]
    # For each unit: its candidate, its terms, its call's numbers, and the target's lines that the call spans.
    owners: NDArray[np.intp]
    terms: list[set[str]]
    sites: Numbers
    spans: list[range]


_MOST_CALLS_OF_A_CALLER = 5


def _sites(text: Text, first_line: int, lines: Iterable[int], name: str) -> list[Site]:
    """An import may have no call lines, and then the name shows them."""
    name = _own_name(name)
    found = [line - first_line + 1 for line in lines] or [
        line for line, tokens in text.by_line.items() if name in tokens and line >= text.lines[text.body]
    ]
    whole = Site(0, 1, 0, 1, False)
    return [site for line in found if (site := text.site(line, name))] or [whole]


def describe(target: Sample, candidates: Sequence[Candidate]) -> Described:
    text, origin = text_of(target.code), target.origin or Origin("", "", 1, 1)
    kinds = Counter(candidate.kind for candidate in candidates)
    files = Counter((candidate.kind, candidate.path) for candidate in candidates)
    names = Counter(candidate.name for candidate in candidates)
    calls = sum(len(candidate.call_lines) for candidate in candidates if candidate.kind == "callee")
    shared = _own_numbers("target_", text) | {
        "log_callers": math.log1p(kinds["caller"]),
        "log_callees": math.log1p(kinds["callee"]),
        "log_calls": math.log1p(calls),
    }
    target_terms = _terms("target ", [origin.name, *text.head])
    rows, owners, terms, site_rows, spans = [], [], [], [], []
    for index, candidate in enumerate(candidates):
        other, caller = text_of(candidate.code), candidate.kind == "caller"
        if caller:
            sites = _sites(other, candidate.start_line, candidate.call_lines, origin.name)
            read = sites[:_MOST_CALLS_OF_A_CALLER]
            found = [list(_site_numbers(other, site).values()) for site in read]
            words = target_terms | _terms("name ", [candidate.name]) | _site_terms(other, read[0])
            units = [({f"caller {word}" for word in words}, found[0], range(0))]
        else:
            sites = _sites(text, origin.start_line, candidate.call_lines, candidate.name)
            found = [list(_site_numbers(text, site).values()) for site in sites]
            words = _terms("name ", [candidate.name]) | _terms("head ", other.head) | {f"is {candidate.name}"}
            units = [(words | _site_terms(text, s), row, text.span(s)) for s, row in zip(sites, found, strict=True)]
        for unit_terms, row, span in units:
            owners.append(index)
            terms.append(unit_terms)
            site_rows.append(row)
            spans.append(span)
        rows.append(
            shared
            | _own_numbers("", other)
            | _likeness(text, origin, other, candidate)
            | dict(zip(SITE_NUMBERS, (sum(column) / len(found) for column in zip(*found, strict=True)), strict=True))
            | {
                "caller": caller,
                "log_sites": math.log(len(sites)),
                "log_in_its_file": math.log(files[candidate.kind, candidate.path]),
                "log_namesakes": math.log(names[candidate.name]),
            }
        )
    return Described(
        np.array([list(row.values()) for row in rows], dtype=float),
        tuple(rows[0]),
        np.array([candidate.kind == "caller" for candidate in candidates]),
        np.array(owners),
        terms,
        np.array(site_rows, dtype=float),
        spans,
    )
