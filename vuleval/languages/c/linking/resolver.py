"""Finds the definition that a name means where it is called."""

from collections.abc import Sequence
from functools import cached_property

from vuleval.languages.c.linking import standard
from vuleval.languages.c.linking.classes import Classes, Spelling
from vuleval.languages.c.linking.files import IndexedFunction, SourceFile
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.linkage import OUTSIDE, Linkage, Resolution, prefer, settle, takes
from vuleval.languages.c.linking.macros import Reference, is_static, macro_homes
from vuleval.languages.c.linking.members import MemberResolver
from vuleval.languages.c.linking.names import Scope, parts_of, same_scope, shared_depth


class Resolver:
    """The view from one file."""

    def __init__(self, index: Index, classes: Classes, file: SourceFile) -> None:
        self._index, self._classes, self._file = index, classes, file
        self._linkage = Linkage(index, file)
        self._members = MemberResolver(index, classes, self._linkage, file)

    def resolve(self, call: Reference, scope: Scope, candidates: Sequence[IndexedFunction]) -> Resolution:
        """`scope` is the calling function's. `candidates` are all functions of that name."""
        if not self._is_cpp:
            # A member call in C goes through a pointer.
            return self._free(call, [c for c in candidates if not c.scope]) if call.receiver is None else OUTSIDE
        if call.receiver is not None:
            return self._members.on_object(call, scope)
        classes, qualifier = self._classes, Spelling(parts_of(call.qualifier), scope, self._file)
        enclosing = (classes.around(scope[:depth], self._file) for depth in range(len(scope), 0, -1))
        constructed = classes.find(qualifier._replace(parts=(*qualifier.parts, call.name)))
        for types in [classes.find(qualifier)] if call.qualifier else enclosing:
            if constructed and types == constructed:
                break
            if found := self._members.method(call, types):
                return found
        if constructed:
            return self._members.constructor(call, constructed, scope)
        plain = [c for c in candidates if not classes.around(c.scope, c.file)]
        return self._namespaced(call, classes.without_aliases(qualifier).parts, scope, plain)

    @cached_property
    def _is_cpp(self) -> bool:
        """A `.h` file may show nothing of C++ but the headers that it includes."""
        files, file = self._index.files, self._file
        return file.cpp or (file.header and any(files[path].cpp for path in self._index.includes.unit(file.path)))

    def _free(self, call: Reference, candidates: Sequence[IndexedFunction]) -> Resolution:
        linkage = self._linkage
        if near := linkage.in_unit(candidates):
            return settle(prefer(near, lambda c: takes(c, call.arity)))
        is_standard = call.name in standard.FUNCTIONS and not any(c.scope for c in candidates)
        candidates = [c for c in candidates if not self._is_shadowed(call.name, c)]
        if not (linkable := linkage.linkable(candidates)):
            return OUTSIDE if is_standard else settle(linkage.around(candidates))
        if not (plausible := [c for c in linkable if linkage.belongs(c.file, is_standard)]):
            return Resolution(rivals=len(linkable))
        return settle(linkage.nearest(prefer(plausible, lambda c: takes(c, call.arity))))

    def _is_shadowed(self, name: str, function: IndexedFunction) -> bool:
        """Whether the name is a macro here that has nothing to do with the function.

        If the function's own file sees that macro too, the two are alternatives, or the macro wraps the function.
        """
        homes = macro_homes(self._index, self._file, name)
        if not homes or not homes.isdisjoint(self._index.includes.unit(function.file.path)):
            return False
        bodies = [macro.body for home in homes for macro in self._index.files[home].macros[name]]
        if any(name in body for body in bodies):
            return False
        # A stub that does nothing stands in for a function that some builds lack.
        is_stub = all(set(body) <= {"(", ")", "void", "0", "do", "{", "}", "while"} for body in bodies)
        return not (is_stub and self._linkage.shares_header(function.file))

    def _namespaced(
        self, call: Reference, written: Scope, scope: Scope, candidates: list[IndexedFunction]
    ) -> Resolution:
        """A C++ function outside any class."""
        linkage = self._linkage
        candidates = linkage.within_reach(candidates)
        if written:
            # A C header may be included inside a namespace, which its functions then seem to be in.
            wrapped = [c for c in candidates if not c.file.cpp and linkage.shares_own_header(c.file)]
            candidates = [c for c in candidates if self._answers_to(c.scope, written)]
            candidates = candidates or (wrapped if written[0] != "std" and len(written) == 1 else [])
        elif call.qualifier:
            candidates = [c for c in candidates if not c.scope]
        # Default arguments stand in a prototype, which is not read, so too few arguments rule nothing out.
        candidates = [c for c in candidates if takes(c, call.arity) or (call.arity or 0) < c.definition.arity[0]]
        depths = {c: self._depth(scope, c.scope[: -len(written) or None]) for c in candidates}
        best = max(depths.values(), default=0)
        if best < 0 and not written:
            # Only the arguments' types could bring these into view.
            return Resolution(rivals=len(candidates))
        candidates = list(prefer([c for c in candidates if depths[c] == best], lambda c: takes(c, call.arity)))
        near = linkage.in_unit(candidates)
        overloads = [c for c in candidates if near and c not in near and linkage.shares_own_header(c.file)]
        if overloads and not is_static(self._index, near[0]):
            return Resolution(rivals=len(near) + len(overloads))
        return self._free(call, candidates)

    def _answers_to(self, scope: Scope, written: Scope) -> bool:
        if macro_homes(self._index, self._file, written[-1]):
            # A namespace that a macro names is opened by a macro as well, and so is not in the function's name.
            return True
        return bool(scope) and same_scope(scope, written)

    def _depth(self, scope: Scope, namespace: Scope) -> int:
        depth = shared_depth(scope, namespace)
        return 0 if depth < 0 and any(shared_depth(used, namespace) >= 0 for used in self._usings) else depth

    @cached_property
    def _usings(self) -> set[Scope]:
        unit = self._index.includes.unit(self._file.path)
        return {parts_of(name) for path in unit for name in self._index.files[path].summary.usings}
