"""The control flow between a function's statements."""

import re
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field

from tree_sitter import Node

from vuleval.languages.c.flow.accesses import Accesses, VariableAccess
from vuleval.languages.c.flow.conditionals import CONFIGURATION
from vuleval.languages.c.flow.heads import FunctionParts
from vuleval.languages.c.flow.parsing import Parsed
from vuleval.languages.c.flow.tokens import PlacedToken, UnreadableError
from vuleval.languages.c.words import words

_DEEPEST = 120
_NEVER_RETURN = words("exit _exit _Exit abort longjmp siglongjmp __builtin_unreachable __builtin_trap")
_CASE_MACRO = re.compile("case|default", re.IGNORECASE)
_CONSTANTS = {"1": True, "true": True, "TRUE": True, "0": False, "false": False, "FALSE": False}


@dataclass
class Step:
    """A statement, a label, a test or a part of a `for`. The first step is the function's head."""

    start: int
    end: int
    accesses: list[VariableAccess]
    successors: set[int] = field(default_factory=set)
    # The successors that an exception leads to, perhaps before the step has written anything.
    handlers: set[int] = field(default_factory=set)
    leaves: bool = False


@dataclass
class _Switch:
    step: int
    cases: int = 0
    has_default: bool = False


def _part(node: Node, name: str) -> Node:
    if (child := node.child_by_field_name(name)) is None:
        raise UnreadableError("tree-sitter could not read its statements")
    return child


class StepBuilder:
    """Each reader takes the steps that lead to a statement, and gives those that lead on from it."""

    def __init__(self, tree: Parsed, code: str) -> None:
        self._tree, self._code = tree, code
        self._accesses = Accesses(tree, code)
        self._steps: list[Step] = []
        self._breaks: list[list[int]] = []
        self._continues: list[list[int]] = []
        self._switches: list[_Switch] = []
        # For each open `try`, the steps that may throw, and whether each surely does.
        self._throwing: list[dict[int, bool]] = []
        self._labels: dict[str, list[int]] = {}
        self._gotos: list[tuple[int, str]] = []
        self._depth = 0
        self._readers: dict[str, Callable[[Node, list[int]], list[int]]] = {
            "compound_statement": self._block,
            "if_statement": self._if,
            "while_statement": self._while,
            "do_statement": self._do,
            "for_statement": self._for,
            "for_range_loop": self._for,
            "switch_statement": self._switch,
            "case_statement": self._case,
            "labeled_statement": self._label,
            "try_statement": self._try,
        }

    def build(self, function: FunctionParts) -> list[Step]:
        head = function.head
        self._steps.append(Step(head[0].start, head[-1].end, self._accesses.parameters(function.parameters)))
        for last in self._sequence(self._tree.block.named_children, [0]):
            self._steps[last].leaves = True
        everywhere = [step for steps in self._labels.values() for step in steps]
        for step, label in self._gotos:
            targets = everywhere if label == "__computed__" else self._labels.get(label)
            if not targets:
                raise UnreadableError("the label of a goto is not in its text")
            self._steps[step].successors.update(targets)
        return self._steps

    def _link(self, sources: list[int], target: int) -> None:
        for source in sources:
            self._steps[source].successors.add(target)

    def _step(self, before: list[int], first: PlacedToken, last: PlacedToken, node: Node | None = None) -> int:
        if node and not before and _CASE_MACRO.search(self._code, first.start, first.end):
            # Nothing leads here that the text shows, and the `break` before it was bound to the wrong statement.
            raise UnreadableError("macros hide the cases of a switch")
        accesses, calls = self._accesses.of(node)
        step = len(self._steps)
        self._steps.append(Step(first.start, max(first.end, last.end), accesses))
        self._link(before, step)
        if calls and self._throwing:
            self._throwing[-1][step] = False
        return step

    def _statement(self, node: Node, before: list[int]) -> list[int]:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise UnreadableError("it nests too deeply")
        after = self._readers.get(node.type, self._simple)(node, before)
        self._depth -= 1
        return after

    def _sequence(self, nodes: list[Node], before: list[int]) -> list[int]:
        for node in nodes:
            before = self._statement(node, before)
        return before

    def _block(self, node: Node, before: list[int]) -> list[int]:
        brace = self._tree.first(node)
        # A longer one stands for a directive.
        with nullcontext() if brace.end - brace.start > 1 else self._accesses.scope():
            return self._sequence(node.named_children, before)

    def _simple(self, node: Node, before: list[int]) -> list[int]:
        first = self._tree.first(node)
        if first.text == ";":
            return before
        hides_block = node.type in ("function_definition", "attributed_statement") and self._tree.last(node).text == "}"
        if hides_block or first.text in ("else", "case", "default"):
            raise UnreadableError("tree-sitter could not read its statements")
        step = self._step(before, first, self._tree.last(node), node)
        if first.text in ("break", "continue"):
            if not (jumps := self._breaks if first.text == "break" else self._continues):
                raise UnreadableError("a macro hides a loop or a switch")
            jumps[-1].append(step)
        elif node.type == "goto_statement":
            self._gotos.append((step, self._tree.first(_part(node, "label")).text))
        elif node.type == "throw_statement":
            self._throw({step: True})
        elif first.text in ("return", "co_return") or self._never_returns(node):
            self._steps[step].leaves = True
        else:
            return [step]
        return []

    def _never_returns(self, node: Node) -> bool:
        call = node.children[0] if node.type == "expression_statement" else node
        if call.type != "call_expression" or (callee := call.children[0]).type == "field_expression":
            return False
        return self._tree.last(callee).text in _NEVER_RETURN

    def _throw(self, steps: dict[int, bool]) -> None:
        if self._throwing:
            self._throwing[-1].update(steps)
            return
        for step, surely in steps.items():
            self._steps[step].leaves |= surely

    def _test(self, node: Node, before: list[int]) -> int:
        condition = _part(node, "condition")
        return self._step(before, self._tree.before(condition), self._tree.last(condition), condition)

    def _constant(self, condition: Node) -> bool | None:
        inner = condition.named_children[0] if condition.named_child_count == 1 else condition
        token = self._tree.first(inner)
        return _CONSTANTS.get(token.text) if inner.end_byte - inner.start_byte == len(token.text) else None

    def _if(self, node: Node, before: list[int]) -> list[int]:
        """A chain of `else if` may be hundreds long, so it is followed by a loop."""
        is_directive = self._tree.first(_part(node, "condition").children[1]).text == CONFIGURATION
        after: list[int] = []
        with nullcontext() if is_directive else self._accesses.scope():
            while node.type == "if_statement":
                before = [self._test(node, before)]
                after += self._statement(_part(node, "consequence"), before)
                if (alternative := node.child_by_field_name("alternative")) is None:
                    return after + before
                node = alternative.named_children[-1]
            return after + self._statement(node, before)

    def _loop_body(self, node: Node, before: list[int]) -> tuple[list[int], list[int]]:
        """The steps that go round again, and those that break out."""
        self._breaks.append([])
        self._continues.append([])
        return self._statement(_part(node, "body"), before) + self._continues.pop(), self._breaks.pop()

    def _while(self, node: Node, before: list[int]) -> list[int]:
        with self._accesses.scope():
            test = self._test(node, before)
            again, out = self._loop_body(node, [test])
        self._link(again, test)
        return out if self._constant(_part(node, "condition")) else [*out, test]

    def _do(self, node: Node, before: list[int]) -> list[int]:
        first = len(self._steps)
        again, out = self._loop_body(node, before)
        test, constant = self._test(node, again), self._constant(_part(node, "condition"))
        if constant is not False:
            self._link([test], first)
        return out if constant else [*out, test]

    def _header(self, node: Node) -> tuple[PlacedToken, PlacedToken]:
        return self._tree.first(node), self._tree.before(_part(node, "body"))

    def _for(self, node: Node, before: list[int]) -> list[int]:
        header, ranges = self._header(node), node.type == "for_range_loop"
        condition = _part(node, "right") if ranges else node.child_by_field_name("condition")
        with self._accesses.scope():
            start = self._step(before, *header, node.child_by_field_name("initializer"))
            test = self._step([start], *header, condition)
            if ranges:
                self._steps[test].accesses += self._accesses.of(_part(node, "declarator"), declares=True)[0]
            again, out = self._loop_body(node, [test])
            self._link(again if ranges else [self._step(again, *header, node.child_by_field_name("update"))], test)
        endless = condition is None or (not ranges and not condition.named_child_count and self._constant(condition))
        return out if endless else [*out, test]

    def _switch(self, node: Node, before: list[int]) -> list[int]:
        with self._accesses.scope():
            switch = _Switch(self._test(node, before))
            self._switches.append(switch)
            self._breaks.append([])
            after = self._statement(_part(node, "body"), []) + self._breaks.pop()
        self._switches.pop()
        if not switch.cases and len(self._steps) > switch.step + 1:
            raise UnreadableError("macros hide the cases of a switch")
        return after if switch.has_default else [*after, switch.step]

    def _case(self, node: Node, before: list[int]) -> list[int]:
        if not self._switches:
            raise UnreadableError("a macro hides a loop or a switch")
        switch, default = self._switches[-1], node.children[0].type == "default"
        switch.cases += 1
        switch.has_default |= default
        colon = 1 if default else 2
        label = self._step([*before, switch.step], self._tree.first(node), self._tree.first(node.children[colon]))
        return self._sequence(node.children[colon + 1 :], [label])

    def _label(self, node: Node, before: list[int]) -> list[int]:
        name = self._tree.first(node)
        label = self._step(before, name, name)
        self._labels.setdefault(name.text, []).append(label)
        return self._statement(node.children[-1], [label])

    def _try(self, node: Node, before: list[int]) -> list[int]:
        start = self._step(before, self._tree.first(node), self._tree.first(node))
        self._throwing.append({})
        after = self._statement(_part(node, "body"), [start])
        # With no call in sight, an operator or a constructor may still throw.
        throwing = self._throwing.pop() or {start: False}
        catches_all = False
        for clause in (child for child in node.named_children if child.type == "catch_clause"):
            caught = _part(clause, "parameters")
            catches_all |= not caught.named_child_count
            with self._accesses.scope():
                handler = self._step(list(throwing), *self._header(clause), caught)
                after = after + self._statement(_part(clause, "body"), [handler])
            for step in throwing:
                self._steps[step].handlers.add(handler)
        if not catches_all:
            self._throw(throwing)
        return after
