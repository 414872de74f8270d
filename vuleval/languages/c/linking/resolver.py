"""Finds the definition that a name means where it is called: a function, a C++ method or a constructor."""

from collections.abc import Sequence
from functools import cached_property

from vuleval.languages.c.linking.calls import Caller
from vuleval.languages.c.linking.files import IndexedFunction, Scope, SourceFile
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.instances import Instances, opened_at
from vuleval.languages.c.linking.linkage import OUTSIDE, Linkage, Resolution
from vuleval.languages.c.linking.macros import Reference
from vuleval.languages.c.linking.namespaces import Namespaces


class Resolver:
    """The view from one file."""

    def __init__(self, index: Index, instances: Instances, file: SourceFile) -> None:
        self._index, self._instances, self._file = index, instances, file
        self._linkage = Linkage(index, file)
        self._in_c: dict[Reference, Resolution] = {}
        self._callers: dict[tuple[IndexedFunction, tuple[Scope, ...]], Caller] = {}

    @cached_property
    def _is_cpp(self) -> bool:
        """A `.h` file may show nothing of C++ but the headers that it includes."""
        return self._file.cpp or (self._file.header and self._index.sees_cpp(self._file.path))

    @cached_property
    def _namespaces(self) -> Namespaces:
        return self._instances.namespaces(self._file)

    def resolve(self, call: Reference, caller: IndexedFunction, made: Sequence[IndexedFunction]) -> Resolution:
        """`made` are the functions that a macro gives this name."""
        if self._is_cpp or (self._file.header and caller.scope):
            return self._in_cpp(call, caller, made)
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

    def _in_cpp(self, call: Reference, caller: IndexedFunction, made: Sequence[IndexedFunction]) -> Resolution:
        if (key := (caller, opened_at(call))) not in self._callers:
            self._callers = {key: Caller(self._namespaces, *key)}
        found = (place := self._callers[key]).resolve(call, made)
        if place.is_generic and (found.rivals or place.has_open_owner(call)):
            return self._instances.resolve(call, caller, made) or found
        return found
