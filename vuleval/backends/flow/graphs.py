"""A function's graph, with lines for nodes."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import TypeVar

from vuleval.backends.flow.conditionals import live_tokens
from vuleval.backends.flow.dependence import control_dependence, reaching_definitions, with_exit
from vuleval.backends.flow.heads import function_of
from vuleval.backends.flow.parsing import parsed
from vuleval.backends.flow.pieces import pieces_of
from vuleval.backends.flow.statements import Step, steps_of
from vuleval.backends.flow.tokens import Token, UnreadableError

Edge = tuple[int, int]
Span = tuple[int, int]
_Item = TypeVar("_Item")

_MOST_CHARACTERS = 500_000
_MOST_STEPS = 10_000
_MOST_EDGES = 500_000


@dataclass(frozen=True)
class FlowGraph:
    """Nodes are lines of the code, counted from 1. Only a line feed ends a line, and no edge joins a line to itself."""

    # A statement over several lines is the node of its first. Labels and `#if` lines are nodes, `else` and `}` not.
    nodes: tuple[int, ...]
    # Each node's first and last line. The span of an `if` or a loop is its header.
    spans: Mapping[int, Span]
    # The function's head, which defines the parameters. A label that only a macro jumps to cannot be reached from it.
    entry: int
    # The lines after which the function may end. An endless loop has none.
    exits: tuple[int, ...]
    flow: tuple[Edge, ...]
    # From a test to what it decides. A statement that always runs depends on nothing.
    control: tuple[Edge, ...]
    # From a definition to a use.
    reaching: tuple[Edge, ...]
    # The same between identifiers, each as its start and end in the code, counted in characters.
    uses: tuple[tuple[Span, Span], ...]


@dataclass(frozen=True)
class NoGraph:
    reason: str


def _bounded(edges: Iterable[_Item]) -> list[_Item]:
    found = list(islice(edges, _MOST_EDGES + 1))
    if len(found) > _MOST_EDGES:
        raise UnreadableError("it is too large")
    return found


def _shows_cpp(tokens: list[Token]) -> bool:
    """A header's language is only a guess."""
    return any(
        (first.text, second.text) == ("try", "{") or (first.text == "::" and second.text.isidentifier())
        for first, second in pairwise(tokens)
    )


def _steps(code: str, language: str) -> list[Step]:
    if len(code) > _MOST_CHARACTERS:
        raise UnreadableError("it is too large")
    tokens = live_tokens(code)
    cpp = language != "c" or (("::" in code or "catch" in code) and _shows_cpp(tokens))
    function = function_of(tokens)
    steps = steps_of(function, parsed(pieces_of(function.body, code, cpp), cpp), code)
    if len(steps) > _MOST_STEPS:
        raise UnreadableError("it is too large")
    return steps


def _on_lines(steps: list[Step], code: str) -> FlowGraph:
    starts = [0, *(found.end() for found in re.finditer("\n", code))]
    lines = [bisect_right(starts, step.start) for step in steps]
    spans: dict[int, Span] = {}
    for line, end in sorted(zip(lines, (step.end for step in steps), strict=True)):
        spans[line] = (line, bisect_right(starts, end - 1))

    def projected(edges: Iterable[Edge]) -> tuple[Edge, ...]:
        return tuple(sorted({(lines[one], lines[other]) for one, other in edges if lines[one] != lines[other]}))

    reaching = _bounded(reaching_definitions(steps))
    return FlowGraph(
        nodes=tuple(spans),
        spans=spans,
        entry=lines[0],
        exits=tuple(sorted({line for line, step in zip(lines, steps, strict=True) if step.leaves})),
        flow=projected((index, target) for index, step in enumerate(steps) for target in step.successors),
        control=projected(_bounded(control_dependence(with_exit(steps)))),
        reaching=projected((source, target) for (source, _), (target, _) in reaching),
        uses=tuple(sorted({((made.start, made.end), (used.start, used.end)) for (_, made), (_, used) in reaching})),
    )


def function_graph(code: str, language: str) -> FlowGraph | NoGraph:
    """`code` is one definition, head and body. `language` is `c` or `c++`."""
    try:
        return _on_lines(_steps(code, language), code)
    except UnreadableError as error:
        return NoGraph(str(error))
