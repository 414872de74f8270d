"""Control dependence and reaching definitions over a function's steps. Sets are the bits of whole numbers."""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush

from vuleval.languages.c.flow.accesses import Effect, Variable
from vuleval.languages.c.flow.statements import Step
from vuleval.languages.c.flow.tokens import PlacedToken

# An identifier, and the step that it is in.
Occurrence = tuple[int, PlacedToken]


def bits(members: int) -> Iterator[int]:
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


def with_exit(steps: Sequence[Step]) -> list[set[int]]:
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


def control_dependence(successors: Sequence[set[int]]) -> Iterator[tuple[int, int]]:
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
            yield from ((step, dependent) for dependent in bits(some & ~(after[step] ^ 1 << step)))


def reaching_definitions(steps: Sequence[Step]) -> tuple[list[Occurrence], list[tuple[Occurrence, int]]]:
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
