"""The calls and names in one function's body: from tree-sitter's tree, and by spelling where the tree has none."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from tree_sitter import Node

from vuleval.languages.c.grammars import as_ascii, captures, declared_name, has_stray_run, parse
from vuleval.languages.c.summaries import IMPLIED, Body, Call, Code
from vuleval.languages.c.syntax.declarations import Parameters, items_of, joined
from vuleval.languages.c.syntax.locals import Local, Locals, of_type
from vuleval.languages.c.syntax.sites import BodyText
from vuleval.languages.c.syntax.variables import Variables
from vuleval.languages.c.tokens import declaration_tokens, pattern
from vuleval.languages.c.words import C_KEYWORDS, CPP_KEYWORDS, STATEMENTS, is_word, spelled

_C_QUERY = "(call_expression) @call (declaration) @variable"
_CPP_QUERY = f"""{_C_QUERY}
(for_range_loop) @variable (parameter_declaration) @variable (new_expression) @new (field_initializer) @initialiser
(field_declaration_list (function_definition declarator: (function_declarator) @method))
(field_declaration declarator: (function_declarator) @method)
[(requires_expression) (decltype) (sizeof_expression) (static_assert_declaration)] @unevaluated
(case_statement value: (_) @unevaluated) (lambda_capture_initializer) @variable
"""
# The grammar gets this many bytes at a time, which bounds what its recovery from an error can cost.
_WINDOW = 4096
_BRACE = re.compile(rb"[{}]")
_MADE_NAME = pattern(r"\(\s*+(\w++(?:\s*+,\s*+\w++){0,3}+)\s*+\)\s*+\(")
_OPERATOR = pattern(r"\boperator\b\s*+(?:\(\s*+\)|[^(){};]{1,80}+)\s*+(?=\()")
_LAUNCH = pattern(r"<<<[^;{}]{1,200}?>>>")
_NAMED_TYPES = ("type_identifier", "qualified_identifier", "template_type")
_LONGEST_NAME = 1000


def _windows(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Runs of whole statements, each closed with braces, and the offset that keeps its text in its place."""
    if len(data) <= _WINDOW:
        yield 0, data
        return
    start = 0
    while start < len(data):
        end = len(data) if len(data) - start <= _WINDOW else data.rfind(b";", start, start + _WINDOW) + 1
        if not end:
            # One statement fills the window, as a data table does.
            start = data.find(b";", start) + 1 or len(data)
            continue
        depths = [0, *accumulate(1 if brace == b"{" else -1 for brace in _BRACE.findall(data, start, end))]
        opened = max(-min(depths), 0) + 1 if start else 0
        head = b"{" * min(opened, start)
        yield start - len(head), head + data[start:end] + b"}" * (opened + depths[-1])
        start = end


def _nodes(source: str, cpp: bool) -> dict[str, list[Node]]:
    """What the query captures, by kind."""
    nodes: dict[str, list[Node]] = defaultdict(list)
    for offset, window in _windows(as_ascii(source)):
        if not has_stray_run(window) and (root := parse(window, cpp, offset=offset)):
            for kind, found in captures(root, _CPP_QUERY if cpp else _C_QUERY, cpp).items():
                nodes[kind] += found
    return nodes


def _list_start(callee: Node, group: Node) -> int:
    """Where a call's template arguments begin, or else its arguments."""
    while callee.child_count and callee.type != "template_argument_list":
        callee = callee.children[-1]
    return (callee if callee.child_count else group).start_byte


def _without_launches(source: str) -> str:
    """CUDA's `kernel<<<blocks, threads>>>(x)` is a call."""
    return _LAUNCH.sub(lambda found: "\n" * found[0].count("\n"), source) if "<<<" in source else source


class BodyReader:
    def __init__(self, code: Code) -> None:
        # The real head is left out, as macros in it are what most often derails the grammar.
        head = "" if code.source.startswith("{") else "f()"
        self._text = BodyText(head + _without_launches(code.source))
        self._source = self._text.source
        self._line, self._cpp = code.line, code.shows_cpp
        self._keywords = CPP_KEYWORDS if self._cpp else C_KEYWORDS
        self._locals = Locals(self._text, code.parameters)
        self._variables = Variables(self._text, self._locals)
        self._calls: list[tuple[int, Call]] = []
        # Opening brackets that the tree accounts for.
        self._explained = {head.find("(")}

    def read(self) -> Body:
        nodes = _nodes(self._source, self._cpp)
        if self._cpp:
            self._locals.read_aliases()
        for node in sorted(nodes["variable"], key=lambda node: node.start_byte):
            self._declaration(node)
        for node in nodes["variable"]:
            self._loop(node)
        for node in nodes["call"]:
            self._call(node)
        for node in nodes["new"]:
            self._construct(node.child_by_field_name("type"), node, node.child_by_field_name("arguments"))
        for node in nodes["initialiser"]:
            self._initialiser(node)
        for node in nodes["method"]:
            self._explain(node.child_by_field_name("parameters"))
        operators = (
            {it.end(): it for it in _OPERATOR.finditer(self._source)}
            if self._cpp and "operator" in self._source
            else {}
        )
        for bracket, found in operators.items():
            if not any(node.start_byte <= bracket < node.end_byte for node in nodes["method"]):
                self._site(joined(declaration_tokens(found[0])), found.start(), bracket)
        for name, start, bracket in self._text.sites():
            if (
                bracket not in self._explained
                and bracket not in operators
                and name not in self._keywords
                and is_word(name)
            ):
                self._site(name, start, bracket)
        mentions = tuple(
            (spelled(name), tuple(lines))
            for name, lines in self._text.names(self._line).items()
            if name[-1] != "(" and name not in self._keywords and name not in self._locals and is_word(name)
        )
        idle = {at for node in nodes["unevaluated"] if not node.has_error for at in range(*node.byte_range)}
        calls = sorted(self._calls, key=lambda pair: pair[0])
        return Body(tuple(call for end, call in calls if end - 1 not in idle), mentions)

    def _spelling(self, node: Node) -> str:
        return self._source[node.start_byte : min(node.end_byte, node.start_byte + _LONGEST_NAME)]

    def _explain(self, group: Node | None) -> None:
        if group:
            self._explained.add(group.start_byte)

    def _add(
        self,
        name: str,
        span: tuple[int, int],
        arguments: tuple[str, ...] | None,
        qualifier: str = "",
        receiver: str | None = None,
        listed: tuple[int, int] | None = None,
    ) -> None:
        """`listed` is where its template arguments and its arguments stand."""
        start, end = span
        written = usings = ""
        if self._cpp:
            written = self._locals.spelled(*listed) if listed and arguments is not None else ""
            usings = " ".join(each for each in self._locals.usings(start) if each.endswith(("::", f"::{name}")))
            if qualifier or (receiver is None and f"::{name}" not in usings):
                qualifier, name = self._unaliased(qualifier, name, start)
        first, last = self._line + self._text.line(start), self._line + self._text.line(end - 1)
        call = Call(spelled(name), first, last, arguments, spelled(qualifier), receiver, written, spelled(usings))
        self._calls.append((end, call))

    def _unaliased(self, qualifier: str, name: str, position: int) -> tuple[str, str]:
        first, colons, rest = (f"{qualifier}::{name}" if qualifier else name).partition("::")
        local = self._locals.find(first, position) if first in self._locals else None
        if not local or not local.is_alias or not (items := items_of(declaration_tokens(local.text))):
            return qualifier, name
        meant = items[-1].spelling if colons and items[-1].spelling else items[-1].text
        qualifier, _, name = f"{meant}{colons}{rest}".removeprefix("::").rpartition("::")
        return qualifier, name

    def _is_pointer(self, name: str, position: int) -> bool:
        return name in self._locals and (found := self._locals.find(name, position)) is not None and found.callable

    def _made_name(self, name: str, start: int, bracket: int) -> None:
        """The outer call in `PREFIX(scan)(x)`."""
        if found := _MADE_NAME.match(self._source, bracket):
            arguments, end = self._text.arguments(found.end() - 1)
            inner = ", ".join(part.strip() for part in found[1].split(","))
            self._add(f"{name}({inner})", (start, end), arguments)

    def _site(self, name: str, start: int, bracket: int) -> None:
        owner = self._text.object_before(start)
        qualifier = self._text.qualifier_before(start) if self._cpp else ""
        if owner is None and not qualifier:
            if self._is_pointer(name, start):
                return
            self._made_name(name, start, bracket)
        arguments, end = self._text.arguments(bracket)
        receiver = None if owner is None else self._locals.spelled(owner, start)
        self._add(name, (start, end), arguments, qualifier, receiver, (bracket, end))

    def _arguments(self, group: Node | None) -> tuple[str, ...] | None:
        if group is None:
            return ()
        if (plain := self._text.plain_arguments(group.start_byte)) is not None:
            return plain
        if group.has_error or group.type == "parameter_list":
            return self._text.arguments(group.start_byte)[0]
        if self._text.has_directive(group.start_byte, group.end_byte):
            return None
        return tuple([self._text.single_name(*each.byte_range) for each in group.named_children])

    def _call(self, node: Node) -> None:
        callee, group = node.child_by_field_name("function"), node.child_by_field_name("arguments")
        if callee is None or group is None or group.has_error:
            return
        start, receiver, qualifier = node.start_byte, None, ""
        if callee.type == "parenthesized_expression" and callee.named_child_count == 1:
            callee = callee.named_children[0]
        if callee.type == "identifier":
            name = self._spelling(callee)
            if self._is_pointer(name, start):
                return
            self._made_name(name, start, group.start_byte)
        elif callee.type == "field_expression" and (member := callee.child_by_field_name("field")):
            qualifier, name = self._split(member)
            receiver = self._locals.spelled(start, member.start_byte)
        elif callee.type in ("qualified_identifier", "template_function"):
            qualifier, name = self._split(callee)
        else:
            return
        if self._cpp and _OPERATOR.search(
            self._source,
            callee.start_byte if receiver is None else callee.children[-1].start_byte,
            group.start_byte + 1,
        ):
            # The grammar misreads many of these, so all are found by spelling.
            return
        self._explained.add(group.start_byte)
        if "<" in (scope := self._spelling(callee).partition(f"::{name}")[0]) and qualifier and receiver is None:
            qualifier = self._locals.written(callee.start_byte, callee.start_byte + len(scope))
        if name and name not in self._keywords:
            listed = _list_start(callee, group), node.end_byte
            self._add(name, node.byte_range, self._arguments(group), qualifier, receiver, listed)

    def _loop(self, node: Node) -> None:
        items = node.child_by_field_name("right") if node.type == "for_range_loop" else None
        if items and items.type != "initializer_list":
            receiver = self._locals.spelled(*items.byte_range)
            receiver = f"({receiver})." if receiver.startswith("*") else f"{receiver}."
            first, last = (self._line + self._text.line(at) for at in (items.start_byte, items.end_byte - 1))
            self._calls += [
                (items.end_byte, Call(name, first, last, (), "", receiver, IMPLIED)) for name in ("begin", "end")
            ]

    def _split(self, node: Node) -> tuple[str, str]:
        """A name's qualifier and last part, without template arguments."""
        spelling = self._spelling(node)
        if not spelling.isidentifier():
            tokens = [token for token in declaration_tokens(spelling) if token not in ("template", "typename")]
            # An operator's name ends at a bracket.
            spelling = items_of([*tokens, "(", ")"])[0].text
        qualifier, colons, name = spelling.rpartition("::")
        return qualifier or colons, name if is_word(name.lstrip("~")) else ""

    def _construct(self, kind: Node | None, whole: Node, group: Node | None) -> None:
        self._explain(group)
        if kind and kind.type in _NAMED_TYPES:
            qualifier, name = self._split(kind)
            if name:
                self._add(name, whole.byte_range, self._arguments(group), qualifier, None, group and group.byte_range)

    def _initialiser(self, node: Node) -> None:
        """A base class is constructed. It is told from a field by its capital, qualifier or template arguments."""
        target, group = node.children[0], node.children[-1]
        self._explain(group)
        qualifier, name = self._split(target)
        if name and (name[0].isupper() or target.type != "field_identifier"):
            self._add(name, node.byte_range, self._arguments(group), qualifier, None, group.byte_range)

    def _declaration(self, node: Node) -> None:
        if node.type == "lambda_capture_initializer":
            self._variables.add_capture(node)
        kind = node.child_by_field_name("type")
        # Recovering from an error, the grammar may take `else` or `return` for a type.
        if kind is None or self._spelling(kind) in STATEMENTS:
            return
        for whole in node.children_by_field_name("declarator"):
            name, around = declared_name(whole)
            if name is None:
                self._variables.add_bindings(node, kind, whole)
                continue
            value = whole.child_by_field_name("value") or node.child_by_field_name("value")
            direct = around is None or around.type == "init_declarator"
            if around and around.type == "function_declarator":
                value = around.child_by_field_name("parameters")
                if value is None or self._is_prototype(kind, whole, value):
                    self._explain(value)
                    continue
                if not self._cpp or kind.type not in (*_NAMED_TYPES, "primitive_type"):
                    # A macro with no semicolon, and then a call.
                    continue
                direct = True
            if self._cpp and value and value.type in ("parameter_list", "argument_list", "initializer_list"):
                self._construct(kind if direct else None, whole, value)
            number = direct and kind.type in ("primitive_type", "sized_type_specifier")
            text, end = of_type(self._spelling(kind) if kind.type == "type_identifier" else ""), None
            if self._cpp:
                text, end = self._variables.meaning(node, kind, whole, name, value), self._variables.scope_end(node)
            self._locals.add(self._spelling(name), Local(name.start_byte, text, not number, end=end))

    def _is_prototype(self, kind: Node, whole: Node, group: Node) -> bool:
        parameters = Parameters(declaration_tokens(self._spelling(group))[1:-1])
        if whole.type == "pointer_declarator" or kind.type not in (*_NAMED_TYPES, "macro_type_specifier"):
            return not self._cpp or not parameters.are_bare_names
        return parameters.are_declarations and (not self._cpp or parameters.tokens[0] in C_KEYWORDS)
