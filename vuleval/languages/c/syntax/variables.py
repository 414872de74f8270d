"""What the tree of a C++ declaration says of a variable's type and scope."""

from tree_sitter import Node

from vuleval.languages.c.syntax.locals import Local, Locals, of_type
from vuleval.languages.c.syntax.sites import BodyText

_HOLDERS = ("for_range_loop", "for_statement", "lambda_expression", "catch_clause", "if_statement", "while_statement")


class Variables:
    """`node` is a declaration, `kind` its type, and `whole` one of its declarators."""

    def __init__(self, text: BodyText, known: Locals) -> None:
        self._text, self._locals = text, known

    def meaning(self, node: Node, kind: Node, whole: Node, name: Node, value: Node | None) -> str:
        """What stands for a variable in an expression."""
        marks = self._text.source[whole.start_byte : name.start_byte]
        const = any(
            each.type == "type_qualifier" and "const" in self._text.source[each.start_byte : each.end_byte]
            for each in node.children
        )
        if kind.type != "placeholder_type_specifier":
            stars = "*" * (marks.count("*") + self._text.source.startswith("[", name.end_byte))
            return of_type(
                ""
                if "(" in marks
                else "const " * const + self._locals.written(*kind.byte_range).replace("`", "?") + stars
            )
        if node.type == "for_range_loop" and (items := node.child_by_field_name("right")):
            text = f"@each({self._locals.written(*items.byte_range)})"
        elif value:
            text = self._locals.written(*value.byte_range)
        else:
            return of_type("")
        if "*" in marks:
            return f"@pointee({text})" if const else f"@copy({text})"
        return f"@{'const' if const else 'same' if '&' in marks else 'copy'}({text})"

    def scope_end(self, node: Node) -> int | None:
        """Where the statement ends in whose head a variable is declared."""
        holder: Node | None = node
        while holder and holder.type not in _HOLDERS:
            holder = None if holder.type == "compound_statement" else holder.parent
        if not holder or holder.has_error:
            return None
        # A window may have cut the block short.
        last = holder.children[-1]
        return self._text.block_end(last.start_byte + 1) if last.type == "compound_statement" else holder.end_byte

    def add_capture(self, node: Node) -> None:
        """The name in `[held = value] {…}`."""
        if (name := node.child_by_field_name("left")) and (value := node.child_by_field_name("right")):
            text = f"@same({self._locals.written(*value.byte_range)})"
            local = Local(node.end_byte, text, end=self.scope_end(node))
            self._locals.add(self._text.source[name.start_byte : name.end_byte], local)

    def add_bindings(self, node: Node, kind: Node, whole: Node) -> None:
        """The names in `auto [key, value] = …`."""
        names = whole.child_by_field_name("declarator") or whole
        names = names.named_children[-1] if names.type == "reference_declarator" and names.named_child_count else names
        for at, name in enumerate(names.named_children if names.type == "structured_binding_declarator" else ()):
            text = self.meaning(node, kind, whole, name, whole.child_by_field_name("value"))
            local = Local(whole.end_byte, f"{text}.{('first', 'second', '_')[min(at, 2)]}", end=self.scope_end(node))
            self._locals.add(self._text.source[name.start_byte : name.end_byte], local)
