"""Finds the definition that a name means where it is called: a function, a C++ method or a constructor."""

from collections.abc import Sequence
from functools import cached_property

from vuleval.languages.c.linking.calls import Caller
from vuleval.languages.c.linking.files import IndexedFunction, Scope, SourceFile, parts_of
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.linkage import OUTSIDE, Linkage, Resolution
from vuleval.languages.c.linking.macros import Reference
from vuleval.languages.c.linking.members import Members
from vuleval.languages.c.linking.namespaces import Namespaces


class Resolver:
    """The view from one file."""

    def __init__(self, index: Index, members: Members, file: SourceFile) -> None:
        self._index, self._members, self._file = index, members, file
        self._linkage = Linkage(index, file)
        self._in_c: dict[Reference, Resolution] = {}
        self._callers: dict[tuple[IndexedFunction, tuple[Scope, ...]], Caller] = {}

    @cached_property
    def _is_cpp(self) -> bool:
        """A `.h` file may show nothing of C++ but the headers that it includes."""
        return self._file.cpp or (self._file.header and self._index.sees_cpp(self._file.path))

    @cached_property
    def _namespaces(self) -> Namespaces:
        return Namespaces(self._index, self._members, self._linkage, self._file)

    def resolve(self, call: Reference, caller: IndexedFunction, made: Sequence[IndexedFunction]) -> Resolution:
        """`made` are the functions that a macro gives this name."""
        if self._is_cpp:
            opened = tuple([parts_of(each) for each in call.usings.split() if each.endswith("::")])
            if (key := (caller, opened)) not in self._callers:
                self._callers = {key: Caller(self._namespaces, caller, opened)}
            return self._callers[key].resolve(call, made)
        if call.receiver is not None:
            # A member call in C goes through a pointer.
            return OUTSIDE
        if call not in self._in_c:
            # A C file means its own function, however many others have the name.
            own = () if self._file.header else self._file.positions.get(call.name, ())
            candidates = [IndexedFunction(self._file, at) for at in own] or self._index.functions(call.name)
            self._in_c[call] = self._linkage.free(
                call.name, call.arity, [c for c in (*candidates, *made) if not c.scope]
            )
        return self._in_c[call]
