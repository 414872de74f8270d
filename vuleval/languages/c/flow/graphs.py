"""A function's graph, with lines for nodes."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice, pairwise

from vuleval.languages.c.flow.conditionals import live_tokens
from vuleval.languages.c.flow.dependence import Occurrence, bits, control_dependence, reaching_definitions, with_exit
from vuleval.languages.c.flow.heads import parts_of_function
from vuleval.languages.c.flow.parsing import parsed
from vuleval.languages.c.flow.statements import Step, StepBuilder
from vuleval.languages.c.flow.tokens import PlacedToken, UnreadableError

Edge = tuple[int, int]
Span = tuple[int, int]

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


def _check_size(count: int, most: int) -> None:
    if count > most:
        raise UnreadableError("it is too large")


def _shows_cpp(tokens: list[PlacedToken]) -> bool:
    """A header's language is only a guess."""
    return any(
        (first.text, second.text) == ("try", "{") or (first.text == "::" and second.text.isidentifier())
        for first, second in pairwise(tokens)
    )


def _steps(code: str, language: str) -> list[Step]:
    _check_size(len(code), _MOST_CHARACTERS)
    tokens = live_tokens(code)
    cpp = language != "c" or (("::" in code or "catch" in code) and _shows_cpp(tokens))
    function = parts_of_function(tokens)
    steps = StepBuilder(parsed(function.body, code, cpp), code).build(function)
    _check_size(len(steps), _MOST_STEPS)
    return steps


def _data_dependence(steps: list[Step], lines: list[int]) -> tuple[tuple[Edge, ...], tuple[tuple[Span, Span], ...]]:
    """Between lines, and between identifiers. Weak updates make these many, so each is handled only once."""
    definitions, uses = reaching_definitions(steps)
    _check_size(sum(reaching.bit_count() for _, reaching in uses), _MOST_EDGES)
    readers: dict[int, list[Occurrence]] = {}
    for place, reaching in uses:
        readers.setdefault(reaching, []).append(place)
    to_lines: dict[int, set[int]] = defaultdict(set)
    to_spans: dict[Span, set[Span]] = defaultdict(set)
    for reaching, places in readers.items():
        reading_lines, reading_spans = {lines[step] for step, _ in places}, {token[1:] for _, token in places}
        for number in bits(reaching):
            step, token = definitions[number]
            to_lines[lines[step]] |= reading_lines
            to_spans[token[1:]] |= reading_spans
    return (
        tuple([(line, other) for line in sorted(to_lines) for other in sorted(to_lines[line] - {line})]),
        tuple([(span, other) for span in sorted(to_spans) for other in sorted(to_spans[span])]),
    )


def _on_lines(steps: list[Step], code: str) -> FlowGraph:
    starts = [0, *(found.end() for found in re.finditer("\n", code))]
    lines = [bisect_right(starts, step.start) for step in steps]
    spans: dict[int, Span] = {}
    for line, end in sorted(zip(lines, (step.end for step in steps), strict=True)):
        spans[line] = (line, bisect_right(starts, end - 1))

    def projected(edges: Iterable[Edge]) -> tuple[Edge, ...]:
        return tuple(sorted({(lines[one], lines[other]) for one, other in edges if lines[one] != lines[other]}))

    control = list(islice(control_dependence(with_exit(steps)), _MOST_EDGES + 1))
    _check_size(len(control), _MOST_EDGES)
    reaching, uses = _data_dependence(steps, lines)
    return FlowGraph(
        nodes=tuple(spans),
        spans=spans,
        entry=lines[0],
        exits=tuple(sorted({line for line, step in zip(lines, steps, strict=True) if step.leaves})),
        flow=projected((index, target) for index, step in enumerate(steps) for target in step.successors),
        control=projected(control),
        reaching=reaching,
        uses=uses,
    )


def function_graph(code: str, language: str) -> FlowGraph | NoGraph:
    """`code` is one definition, head and body. `language` is `c` or `c++`."""
    try:
        return _on_lines(_steps(code, language), code)
    except UnreadableError as error:
        return NoGraph(str(error))
