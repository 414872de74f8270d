"""Files what a scan meets outside functions under the scopes that it stands in."""

from collections.abc import Iterator, Sequence

from vuleval.languages.c.summaries import INCLUDED, Class, inherits_constructors, signature_in
from vuleval.languages.c.syntax.blocks import repaired
from vuleval.languages.c.syntax.heads import ScopeHead
from vuleval.languages.c.syntax.members import Members, enumerators, read_aliases, read_member
from vuleval.languages.c.syntax.state import Findings, Scope
from vuleval.languages.c.syntax.stretches import extended, statement_of
from vuleval.languages.c.tokens import COMMENT, GAP, WORD, pattern, skip_gap, text_without
from vuleval.languages.c.words import spelled

_FLAT = text_without("()")
_GROUP = rf"\({_FLAT}(?:\({_FLAT}(?:\({_FLAT}\){_FLAT})*+\){_FLAT})*+\)"
_MACRO_USE = pattern(
    rf"{GAP}(?:(?:public|private|protected){GAP}:{GAP})?+(?P<whole>(?:static{GAP})?+(?P<name>{WORD}){GAP}(?P<group>{_GROUP}))"
)
_CPP_MEMBER = pattern(rf"{COMMENT}|(::|\((?<=[a-z0-9]\()(?![*(])[^;()]*+\)[\w\s=]*+;)")


def macro_uses(text: str, position: int, event: int) -> Iterator[tuple[str, str, int, int]]:
    """The calls with which a statement begins, each with its arguments and its span. A function's head is none."""
    while found := _MACRO_USE.match(text, position, event):
        position = found.end()
        if not text.startswith("{", event) or skip_gap(text, position, event) < event:
            group = " ".join(repaired(text, *found.span("group"), ()).split())
            yield spelled(found["name"]), spelled(group), found.start("whole"), position


class Recorder:
    def __init__(self, found: Findings, scopes: Sequence[Scope]) -> None:
        self._found, self._scopes = found, scopes
        self._members = scopes[-1].members if scopes else None
        self.prefix = "".join([f"{scope.head.name}::" for scope in scopes if scope.head.name])

    def new_names(self, tokens: Sequence[str]) -> bool:
        """Whether the statement opens a namespace, as only C++ can."""
        if "namespace" in tokens[1:] and tokens[(at := tokens.index("namespace", 1)) - 1] == "using":
            name = spelled("".join(tokens[at + 1 :]).removeprefix("::"))
            self._found.usings.append(f"{name} {self.prefix}".rstrip(": "))
            return True
        self._found.aliases += [
            (self.prefix + new, old, generics)
            for new, old, generics in read_aliases(tokens)
            if "=" in tokens or not inherits_constructors(old)
        ]
        return False

    def statement(self, tokens: Sequence[str]) -> None:
        variables, functions = read_member(tokens)
        self._variables(variables)
        if self._members:
            self._members.methods += functions
        else:
            self._found.prototypes += [(self.prefix + name, text) for name, text in functions if "using" not in tokens]

    def method(self, name: str, text: str) -> str:
        """One that is defined in its class. Returns its signature, which tells the class's specialisations apart."""
        assert self._members is not None
        if arguments := self._scopes[-1].head.arguments:
            own = signature_in(text)
            text = own._replace(flags=(*own.flags, f"<{','.join(arguments)}>".replace(" ", ""))).text
        self._members.methods.append((name, text))
        return text

    def postponed(self, text: str, cpp: bool) -> None:
        """Reads the members of a struct after all, if it has a method or a qualified name. Most structs of C do not."""
        assert self._members is not None
        unread = self._members.unread
        found = _CPP_MEMBER.finditer(text, unread[0].start, unread[-1].end + 1)
        if cpp or self._members.methods or any(each[1] for each in found):
            for each in unread:
                self.statement(statement_of(extended(each.previous, text, each.start, each.end)).tokens)

    def _variables(self, variables: Members) -> None:
        if self._members:
            self._members.fields += variables
        else:
            self._found.variables += [(self.prefix + name, kind) for name, kind in variables]

    def type(self, head: ScopeHead, fields: Members, methods: Members, after: Sequence[str]) -> str:
        """`after` are the tokens that follow its brace. Returns its name, which is made up if it has none."""
        stars = "*" * (after[0] == "*")
        other = spelled(after[len(stars)]) if after[len(stars)].isidentifier() else ""
        name = head.name or (other and (other if head.is_typedef and not stars else f"${other}"))
        if not name:
            self._variables(fields)
            return ""
        kind = "final" if head.is_final else head.kind
        record = Class(
            self.prefix + name, head.bases, tuple(fields), tuple(methods), head.generics, kind, head.arguments
        )
        self._found.classes.append(record)
        if other and head.is_typedef and other != name:
            self._found.aliases.append((self.prefix + other, name + stars, ""))
        elif other and not head.is_typedef:
            self._variables([(other, name + stars)])
        return name

    def enum(self, head: ScopeHead, tokens: Sequence[str], after: Sequence[str], includes: bool) -> None:
        name = self.type(head, [], [], after)
        if head.kind == "enum":
            self._variables([(each, name or "int") for each in enumerators(tokens)])
            if self._members and name and (includes or "(" in tokens[1:2]):
                self._variables([(INCLUDED, name)])
