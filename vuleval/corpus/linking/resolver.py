"""Finds the definition that a name means where it is called."""

from collections.abc import Callable, Sequence
from functools import cached_property

from vuleval.corpus.linking import standard
from vuleval.corpus.linking.classes import Classes, Type, shared_depth
from vuleval.corpus.linking.files import Function, SourceFile
from vuleval.corpus.linking.index import Index
from vuleval.corpus.linking.linkage import OUTSIDE, Linkage, Resolution, prefer, settle, takes
from vuleval.corpus.linking.macros import Reference, is_static, macro_homes
from vuleval.corpus.linking.names import Scope, same_scope, split_name


def _scope_of(function: Function) -> Scope:
    return split_name(function.definition.name)[0]


def _path(written: str) -> Scope:
    return tuple(filter(None, written.split("::")))


class Resolver:
    """The view from one file. `named` gives every function with a name, macro-made ones included."""

    def __init__(self, index: Index, classes: Classes, named: Callable[[str], list[Function]], file: SourceFile):
        self._index = index
        self._classes = classes
        self._named = named
        self._file = file
        self._linkage = Linkage(index, file)

    def resolve(self, call: Reference, scope: Scope) -> Resolution:
        """`scope` is the calling function's: its namespaces and classes."""
        candidates = self._named(call.name)
        if not candidates:
            return OUTSIDE
        if not self._file.cpp:
            # A member call in C goes through a pointer.
            plain = [c for c in candidates if not (c.file.cpp and _scope_of(c))] if call.receiver is None else []
            return self._free(call, plain)
        if call.receiver is not None:
            return self._member(call, scope, candidates)
        written = _path(call.qualifier)
        if written:
            if found := self._method(call, self._classes.find(written, scope, self._file)):
                return found
        elif not call.qualifier:
            for depth in range(len(scope), 0, -1):
                if found := self._method(call, self._enclosing(scope[:depth])):
                    return found
        if constructed := self._classes.find((*written, call.name), scope, self._file):
            return self._overload(call, constructed) or OUTSIDE
        return self._namespaced(call, scope, [c for c in candidates if not self._classes.is_method(c)])

    def _free(self, call: Reference, candidates: Sequence[Function]) -> Resolution:
        linkage = self._linkage
        if near := linkage.in_unit(candidates):
            return settle(prefer(near, lambda c: takes(c, call.arity)))
        is_standard = call.name in standard.FUNCTIONS and not any(map(_scope_of, candidates))
        linkable = [c for c in linkage.linkable(candidates) if not self._is_shadowed(call.name, c)]
        if not linkable:
            return OUTSIDE if is_standard else settle(linkage.around(candidates))
        plausible = [c for c in linkable if linkage.belongs(c.file, is_standard)]
        if not plausible:
            return Resolution(rivals=len(linkable))
        return settle(linkage.nearest(prefer(plausible, lambda c: takes(c, call.arity))))

    def _is_shadowed(self, name: str, function: Function) -> bool:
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
        return any(len(body) > 1 and "void" not in body for body in bodies) or not self._linkage.shares_header(
            function.file
        )

    def _namespaced(self, call: Reference, scope: Scope, candidates: list[Function]) -> Resolution:
        """A C++ function outside any class."""
        written = _path(call.qualifier)
        candidates = [c for c in candidates if not is_static(self._index, c) or self._linkage.around([c])]
        if written:
            candidates = [c for c in candidates if self._answers_to(_scope_of(c), written)]
        elif call.qualifier:
            candidates = [c for c in candidates if not _scope_of(c)]
        # Default arguments stand in a prototype, which is not read, so too few arguments rule nothing out.
        candidates = [c for c in candidates if takes(c, call.arity) or (call.arity or 0) < c.definition.arity[0]]
        depths = {c: self._depth(scope, _scope_of(c)[: -len(written) or None]) for c in candidates}
        best = max(depths.values(), default=0)
        if best < 0 and not written:
            # Only the arguments' types could bring these into view.
            return Resolution(rivals=len(self._linkage.linkable(candidates)))
        candidates = list(prefer([c for c in candidates if depths[c] == best], lambda c: takes(c, call.arity)))
        near = self._linkage.in_unit(candidates)
        overloads = [c for c in self._linkage.linkable(candidates) if near and c not in near and c.file.cpp]
        if (
            near
            and not is_static(self._index, near[0])
            and any(self._linkage.shares_own_header(c.file) for c in overloads)
        ):
            return Resolution(rivals=len(near) + len(overloads))
        return self._free(call, candidates)

    def _answers_to(self, scope: Scope, written: Scope) -> bool:
        if written[-1] in self._index.macro_paths and macro_homes(self._index, self._file, written[-1]):
            # A namespace that a macro names is opened by a macro as well, and so is not in the function's name.
            return True
        return bool(scope) and same_scope(scope, written)

    def _depth(self, scope: Scope, namespace: Scope) -> int:
        depth = shared_depth(scope, namespace)
        return 0 if depth < 0 and any(shared_depth(used, namespace) >= 0 for used in self._usings) else depth

    @cached_property
    def _usings(self) -> set[Scope]:
        unit = self._index.includes.unit(self._file.path)
        return {_path(name) for path in unit for name in self._index.files[path].summary.usings}

    def _enclosing(self, scope: Scope) -> list[Type]:
        return self._classes.find(scope, scope[:-1], self._file)

    def _member(self, call: Reference, scope: Scope, candidates: Sequence[Function]) -> Resolution:
        types = self._receiver(call.receiver or "", scope)
        if types is not None and (found := self._method(call, types)):
            return found
        if types == []:
            return OUTSIDE
        # The object's type is unknown, or forwards the call as a smart pointer does. One visible class may fit.
        unit = self._index.includes.unit(self._file.path)
        owners = [owner for c in candidates for owner in self._classes.find(_scope_of(c), _scope_of(c)[:-1], c.file)]
        owners = [owner for owner in dict.fromkeys(owners) if owner.file.path in unit]
        fitting = [c for owner in owners for c in self._fitting(call, owner, self._classes.methods(owner, call.name))]
        if call.name in standard.METHODS or len(fitting) > 1:
            return Resolution(rivals=len(fitting))
        return settle(fitting)

    def _receiver(self, receiver: str, scope: Scope) -> list[Type] | None:
        """The object's class: none if it is the standard library's, and None if it is unknown."""
        if receiver == "this":
            return self._enclosing(scope) or None
        file, written = self._file, receiver[1:]
        if receiver.startswith("."):
            if not (field := self._classes.field(self._enclosing(scope), written)):
                return None
            file, scope, written = field[0].file, field[0].scope, field[1]
        path = _path(written)
        if types := self._classes.find(path, scope, file):
            return types
        if len(path) > 1 and path[-1].lower().endswith(("ptr", "pointer")):
            # By a common habit, `Image::UniquePtr` points to an Image.
            return self._classes.find(path[:-1], scope, file) or None
        return [] if len(path) == 2 and path[0] == "std" and "ptr" not in path[1] else None

    def _method(self, call: Reference, types: Sequence[Type]) -> Resolution | None:
        """None if neither the classes nor their bases have the name. A class hides the same name in its bases."""
        return next(filter(None, (self._overload(call, owners) for owners in self._classes.ancestry(types))), None)

    def _overload(self, call: Reference, owners: Sequence[Type]) -> Resolution | None:
        defined = {owner: self._classes.methods(owner, call.name) for owner in owners}
        declared = [method for owner in owners for method in owner.record.methods if method[0] == call.name]
        if not declared and not any(defined.values()):
            return None
        fitting = list(dict.fromkeys(c for owner, found in defined.items() for c in self._fitting(call, owner, found)))
        if fitting:
            return settle(self._linkage.nearest(fitting) if len(owners) > 1 else fitting)
        if any(call.name == owner.scope[-1] for owner in owners):
            # The compiler writes this constructor.
            return OUTSIDE
        # A pure virtual method: any override may run.
        return Resolution(rivals=sum(self._linkage.may_use(c.file) for c in self._named(call.name) if _scope_of(c)))

    @staticmethod
    def _fitting(call: Reference, owner: Type, methods: Sequence[Function]) -> list[Function]:
        """Those that take this many arguments, given the defaults that the class declares."""
        count = call.arity or 0
        defaulted = {most for name, fewest, most in owner.record.methods if name == call.name and fewest <= count}
        return [c for c in methods if takes(c, call.arity) or count <= c.definition.arity[1] in defaulted]
