"""Where a scan stands between two statements, and what it has found."""

from dataclasses import dataclass, field
from typing import NamedTuple

from vuleval.languages.c.summaries import Class, Definition, Macro, MacroUse
from vuleval.languages.c.syntax.heads import ScopeHead
from vuleval.languages.c.syntax.stretches import Stretch


@dataclass(eq=False)
class ClassMembers:
    fields: list[tuple[str, str]] = field(default_factory=list)
    methods: list[tuple[str, str]] = field(default_factory=list)
    # The statements of a struct in a file that has shown nothing of C++ so far.
    unread: list[Stretch] = field(default_factory=list)
    closed: bool = False


class Scope(NamedTuple):
    head: ScopeHead
    members: ClassMembers | None = None


class Nesting(NamedTuple):
    scopes: tuple[Scope, ...]
    pending: Stretch | None = None

    @property
    def is_settled(self) -> bool:
        """Whether it refers to no earlier text, as an unfinished statement or class does."""
        return not self.pending and not any(scope.members for scope in self.scopes)


class Conditional(NamedTuple):
    before: Nesting
    # Where its first live branch ended, which is where the text after `#endif` goes on from.
    after: Nesting | None = None
    dead: bool = False
    # C++ that is offered to C++ compilers alone does not make a header C++.
    tests_cpp: bool = False


class State(NamedTuple):
    cpp: bool
    scopes: tuple[Scope, ...] = ()
    conditionals: tuple[Conditional, ...] = ()


@dataclass(slots=True)
class Findings:
    """What a chunk holds. Lines and bytes count from 0 at the chunk's start."""

    definitions: list[Definition] = field(default_factory=list)
    macros: list[Macro] = field(default_factory=list)
    includes: list[str] = field(default_factory=list)
    classes: list[Class] = field(default_factory=list)
    usings: list[str] = field(default_factory=list)
    aliases: list[tuple[str, str, str]] = field(default_factory=list)
    variables: list[tuple[str, str]] = field(default_factory=list)
    prototypes: list[tuple[str, str]] = field(default_factory=list)
    macro_uses: list[MacroUse] = field(default_factory=list)
    unparsed: list[tuple[int, int]] = field(default_factory=list)
