"""A function's graph, with lines for nodes. In working out what depends on what, sets are the bits of whole numbers."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import islice, pairwise

from vuleval.languages.c.flow.accesses import Effect, Variable
from vuleval.languages.c.flow.conditionals import live_tokens
from vuleval.languages.c.flow.heads import parts_of_function
from vuleval.languages.c.flow.parsing import parsed
from vuleval.languages.c.flow.statements import Step, StepBuilder
from vuleval.languages.c.flow.tokens import PlacedToken, UnreadableError

# An identifier, and the step that it is in.
Occurrence = tuple[int, PlacedToken]
Edge = tuple[int, int]
Span = tuple[int, int]

_MOST_CHARACTERS = 500_000
_MOST_STEPS = 10_000
_MOST_EDGES = 500_000


def _bits(members: int) -> Iterator[int]:
    while members:
        lowest = members & -members
        yield lowest.bit_length() - 1
        members ^= lowest


def _predecessors(successors: Sequence[set[int]]) -> list[list[int]]:
    found: list[list[int]] = [[] for _ in successors]
    for source, targets in enumerate(successors):
        for target in targets:
            found[target].append(source)
    return found


def _with_exit(steps: Sequence[Step]) -> list[set[int]]:
    """Each step's successors, and last a single exit that every step can reach.

    An endless loop has no post-dominators, so it is taken to be able to end at its head.
    """
    end = len(steps)
    successors = [step.successors | {end} if step.leaves else set(step.successors) for step in steps] + [set()]
    predecessors, reach = _predecessors(successors), set[int]()

    def spread(start: int) -> None:
        waiting = [start]
        while waiting:
            if (step := waiting.pop()) not in reach:
                reach.add(step)
                waiting += predecessors[step]

    spread(end)
    for step in reversed(range(end)):
        while step not in reach:
            head = min(successors[step] | {step})
            head = step if head in reach else head
            successors[head].add(end)
            spread(head)
    return successors


def _control_dependence(successors: Sequence[set[int]]) -> Iterator[tuple[int, int]]:
    """(a, b) where one way out of a always leads to b, and another may avoid it. The last node is the exit."""
    end = len(successors) - 1
    everything = (1 << end) - 1
    after = [everything] * end + [0]
    predecessors = _predecessors(successors)
    waiting, queued = list(range(1 - end, 1)), set(range(end))
    while waiting:
        queued.remove(step := -heappop(waiting))
        common = everything
        for target in successors[step]:
            common &= after[target]
        if (common := common | 1 << step) != after[step]:
            after[step] = common
            for source in set(predecessors[step]) - queued:
                queued.add(source)
                heappush(waiting, -source)
    for step, targets in enumerate(successors):
        if len(targets) > 1:
            some = 0
            for target in targets:
                some |= after[target]
            yield from ((step, dependent) for dependent in _bits(some & ~(after[step] ^ 1 << step)))


def _reaching_definitions(steps: Sequence[Step]) -> tuple[list[Occurrence], list[tuple[Occurrence, int]]]:
    """All definitions, and each use with the set of those that reach it."""
    definitions: list[Occurrence] = []
    of: dict[Variable, int] = {}
    firsts = []
    for index, each in enumerate(steps):
        firsts.append(len(definitions))
        for effect, variable, token in each.accesses:
            if effect is not Effect.READ:
                of[variable] = of.get(variable, 0) | 1 << len(definitions)
                definitions.append((index, token))

    def through(step: int, live: int, uses: list[tuple[Occurrence, int]] | None = None) -> int:
        """The definitions that are live after a step. `uses` gains each of its own that any reaches."""
        number = firsts[step]
        for effect, variable, token in steps[step].accesses:
            if effect is not Effect.READ:
                live = (live & ~of[variable] if effect is Effect.WRITE else live) | 1 << number
                number += 1
            elif uses is not None and (reaching := live & of.get(variable, 0)):
                uses.append(((step, token), reaching))
        return live

    entering = [0] * len(steps)
    waiting, queued = list(range(len(steps))), set(range(len(steps)))
    while waiting:
        queued.remove(step := heappop(waiting))
        leaving = through(step, entering[step])
        for target in steps[step].successors:
            live = entering[target] | leaving | (entering[step] if target in steps[step].handlers else 0)
            if live != entering[target]:
                entering[target] = live
                if target not in queued:
                    queued.add(target)
                    heappush(waiting, target)
    uses: list[tuple[Occurrence, int]] = []
    for step, live in enumerate(entering):
        through(step, live, uses)
    return definitions, uses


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
    definitions, uses = _reaching_definitions(steps)
    _check_size(sum(reaching.bit_count() for _, reaching in uses), _MOST_EDGES)
    readers: dict[int, list[Occurrence]] = {}
    for place, reaching in uses:
        readers.setdefault(reaching, []).append(place)
    to_lines: dict[int, set[int]] = defaultdict(set)
    to_spans: dict[Span, set[Span]] = defaultdict(set)
    for reaching, places in readers.items():
        reading_lines, reading_spans = {lines[step] for step, _ in places}, {token[1:] for _, token in places}
        for number in _bits(reaching):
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

    control = list(islice(_control_dependence(_with_exit(steps)), _MOST_EDGES + 1))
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
