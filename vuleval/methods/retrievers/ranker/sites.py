"""Describes one call: the statement around it, what flows into it, and what becomes of its result."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from itertools import pairwise

from vuleval.languages.c.usage import ARITHMETIC, COMPARISONS, LOOPS, CallSite, FunctionText, is_name
from vuleval.methods.retrievers.ranker.texts import own_name, shape, share, words_of

_NEAR = 12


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


def _flow_numbers(
    text: FunctionText, site: CallSite, given: frozenset[str], results: frozenset[str]
) -> dict[str, float]:
    def uses(name: str) -> tuple[int, int]:
        places = text.places.get(name, [])
        return bisect_left(places, site.statement_start), len(places) - bisect_left(places, site.statement_end)

    counts, roles = [uses(name) for name in given], text.roles
    return {
        "parameters_passed": share(text.parameters, given),
        "names_used_before": sum(before > 0 for before, _ in counts) / (len(counts) or 1),
        "names_used_later": sum(later > 0 for _, later in counts) / (len(counts) or 1),
        "log_rarest_name": math.log1p(min(map(sum, counts), default=0)),
        "log_commonest_name": math.log1p(max(map(sum, counts), default=0)),
        "log_result_uses": math.log1p(sum(uses(name)[1] for name in results)),
        **{f"given_{role}": share(given, names) for role, names in roles.items()},
        **{f"result_{role}": share(results, names) for role, names in roles.items()},
    }


def site_numbers(text: FunctionText, site: CallSite) -> dict[str, float]:
    tokens = text.tokens
    arguments, lead = tokens[site.start + 1 : site.end], tokens[site.statement_start : site.start]
    statement = tokens[site.statement_start : site.statement_end]
    following = tokens[site.statement_end : site.statement_end + _NEAR]
    assigned = [lead[lead.index("=", 1) - 1]] if "=" in lead[1:] else []
    results = frozenset(filter(is_name, assigned + [name for mark, name in pairwise(arguments) if mark == "&"]))
    return _flow_numbers(text, site, frozenset(filter(is_name, arguments)), results) | {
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
