"""What an expression or a declaration reads and writes, in the order of evaluation.

A variable is a name in its scope. A write to a part of it, or through it, is a weak update: it hides no earlier one.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from typing import NamedTuple

from tree_sitter import Node

from vuleval.languages.c.flow.parsing import Parsed
from vuleval.languages.c.flow.tokens import PlacedToken
from vuleval.languages.c.grammars import WRAPPERS

_BASES = {
    "field_expression": "argument",
    "subscript_expression": "argument",
    "pointer_expression": "argument",
    "update_expression": "argument",
    "cast_expression": "value",
    "binary_expression": "left",
    "assignment_expression": "left",
}
_NAMES = ("identifier", "field_identifier", "type_identifier")


class Effect(Enum):
    READ = 0
    WRITE = 1
    WEAK_WRITE = 2


class Variable(NamedTuple):
    name: str
    # Where it is declared. -1 for a global or a member.
    declared: int = -1
    array: bool = False


class VariableAccess(NamedTuple):
    effect: Effect
    variable: Variable
    token: PlacedToken


# What to do, to which node, and whether the statement may run without reaching that node.
_Task = tuple[Callable[[Node, bool], "list[_Task] | None"], Node, bool]


def _unwrapped(node: Node, casts: bool = False) -> Node:
    while node.named_child_count and (
        node.type == "parenthesized_expression" or (casts and node.type == "cast_expression")
    ):
        node = node.named_children[-1]
    return node


def _own_member(node: Node) -> Node | None:
    """The `x` of `this->x`."""
    owner = node.child_by_field_name("argument") if node.type == "field_expression" else None
    return node.child_by_field_name("field") if owner and owner.type == "this" else None


def _base(target: Node) -> Node | None:
    """The variable that `target` is a part of, or is reached through."""
    node: Node | None = target
    while node and (node := _unwrapped(node)).type != "identifier":
        if member := _own_member(node):
            return member
        node = node.child_by_field_name(_BASES[node.type]) if node.type in _BASES else None
    return node


class Accesses:
    """Reads the statements of one function in the order of the text, which is the order that scopes go by."""

    def __init__(self, tree: Parsed, code: str) -> None:
        self._tree, self._code = tree, code
        self._scopes: list[dict[str, Variable]] = [{}]
        self._found: list[VariableAccess] = []
        self._calls = False
        self._readers: dict[str, Callable[[Node, bool], list[_Task] | None]] = {
            "identifier": self._read,
            "type_identifier": self._type_name,
            "field_expression": self._field,
            "assignment_expression": self._assignment,
            "update_expression": self._update,
            "argument_list": self._arguments,
            "binary_expression": self._binary,
            "conditional_expression": self._choice,
            "declaration": self._declaration,
            "parameter_declaration": self._declaration,
            "lambda_expression": self._inner,
            "compound_statement": self._inner,
            "qualified_identifier": lambda *_: None,
            "field_declaration_list": lambda *_: None,
        }

    @contextmanager
    def scope(self) -> Iterator[None]:
        self._scopes.append({})
        yield
        self._scopes.pop()

    def parameters(self, names: list[PlacedToken]) -> list[VariableAccess]:
        return [VariableAccess(Effect.WRITE, self._declared(name, array=False), name) for name in names]

    def of(self, node: Node | None, declares: bool = False) -> tuple[list[VariableAccess], bool]:
        """The accesses, and whether anything is called. With `declares`, the node is a declarator."""
        self._found, self._calls = [], False
        # A stack of our own, as a long sum is a very deep tree.
        tasks: list[_Task] = [(self._declarator if declares else self._visit, node, False)] if node else []
        while tasks:
            action, each, maybe = tasks.pop()
            if more := action(each, maybe):
                tasks += reversed(more)
        return self._found, self._calls

    def _visit(self, node: Node, maybe: bool) -> list[_Task] | None:
        return self._readers.get(node.type, self._children)(node, maybe)

    def _children(self, node: Node, maybe: bool) -> list[_Task]:
        return [(self._visit, child, maybe) for child in node.named_children]

    def _name(self, token: PlacedToken) -> str:
        return token.text if token.text.isascii() else self._code[token.start : token.end]

    def _variable(self, node: Node) -> Variable:
        name = self._name(self._tree.first(node))
        scopes = () if node.type == "field_identifier" else reversed(self._scopes)
        return next((scope[name] for scope in scopes if name in scope), Variable(name))

    def _declared(self, token: PlacedToken, array: bool) -> Variable:
        # Two branches of an #if may declare the one variable.
        name = self._name(token)
        return self._scopes[-1].setdefault(name, Variable(name, token.start, array))

    def _read(self, node: Node, _maybe: bool) -> None:
        self._found.append(VariableAccess(Effect.READ, self._variable(node), self._tree.first(node)))

    def _write(self, node: Node, maybe: bool) -> None:
        effect = Effect.WEAK_WRITE if maybe else Effect.WRITE
        self._found.append(VariableAccess(effect, self._variable(node), self._tree.first(node)))

    def _type_name(self, node: Node, maybe: bool) -> None:
        """The grammar knows no declarations, so it may take the variable in `(n) & 1` or `T x(n)` for a type."""
        tagged = self._tree.before(node).text in ("struct", "union", "enum")
        if not tagged and self._variable(node).declared >= 0:
            self._read(node, maybe)

    def _field(self, node: Node, maybe: bool) -> list[_Task]:
        member = _own_member(node)
        return [(self._read, member, maybe) if member else (self._visit, node.children[0], maybe)]

    def _store(self, target: Node, maybe: bool, reads: bool) -> list[_Task]:
        target = _unwrapped(target)
        base = _base(target)
        whole = target.type == "identifier" or _own_member(target) is not None
        tasks: list[_Task] = [(self._visit, target, maybe)] if reads or not whole else []
        return [*tasks, (self._write, base, maybe or not whole)] if base else tasks

    def _assignment(self, node: Node, maybe: bool) -> list[_Task]:
        target, operator, value = node.children
        return [(self._visit, value, maybe), *self._store(target, maybe, reads=operator.type != "=")]

    def _update(self, node: Node, maybe: bool) -> list[_Task]:
        return self._store(node.named_children[0], maybe, reads=True)

    def _arguments(self, node: Node, maybe: bool) -> list[_Task]:
        """A callee may write to what it has the address of: `&x`, or a local array."""
        self._calls = True
        tasks = self._children(node, maybe)
        for argument in node.named_children:
            argument = _unwrapped(argument, casts=True)
            if argument.type == "binary_expression" and argument.children[1].type == "+":
                argument = argument.children[0]
            address = argument.type == "pointer_expression" and argument.children[0].type == "&"
            array = argument.type == "identifier" and self._variable(argument).array
            if (address or array) and (base := _base(argument)):
                tasks.append((self._write, base, True))
        return tasks

    def _binary(self, node: Node, maybe: bool) -> list[_Task]:
        left, operator, right = node.children
        return [(self._visit, left, maybe), (self._visit, right, maybe or operator.type in ("&&", "||", "and", "or"))]

    def _choice(self, node: Node, maybe: bool) -> list[_Task]:
        return [(self._visit, child, maybe or index > 0) for index, child in enumerate(node.named_children)]

    def _inner(self, node: Node, maybe: bool) -> list[_Task]:
        """A lambda or a block inside an expression is part of its statement, and may or may not run."""
        self._scopes.append({})
        return [*self._children(node, True), (self._leave, node, maybe)]

    def _leave(self, _node: Node, _maybe: bool) -> None:
        self._scopes.pop()

    def _declaration(self, node: Node, maybe: bool) -> list[_Task]:
        # A static variable keeps its value when its declaration is reached again.
        kept = self._tree.first(node).text in ("static", "extern")
        tasks: list[_Task] = [(self._declarator, each, kept) for each in node.children_by_field_name("declarator")]
        if value := node.child_by_field_name("value"):
            tasks.insert(0, (self._visit, value, maybe))
        if node.type == "parameter_declaration" and (kind := node.child_by_field_name("type")):
            tasks.insert(0, (self._visit, kind, maybe))
        return tasks

    def _declarator(self, whole: Node, kept: bool) -> list[_Task]:
        tasks: list[_Task] = []
        node: Node | None = whole
        array = False
        while node and node.type not in (*_NAMES, "structured_binding_declarator"):
            array = node.type == "array_declarator"
            for part in ("size", "value", "parameters"):
                if child := node.child_by_field_name(part):
                    tasks.append((self._inner if part == "parameters" else self._visit, child, False))
            wraps = node.type in WRAPPERS and node.named_child_count
            inner = 0 if node.type == "attributed_declarator" else -1
            node = node.named_children[inner] if wraps else node.child_by_field_name("declarator")

        def declare(name: Node, weak: bool) -> None:
            self._declared(self._tree.first(name), array)
            self._write(name, weak)

        return tasks + [(declare, name, kept) for name in ((node.named_children or [node]) if node else [])]
