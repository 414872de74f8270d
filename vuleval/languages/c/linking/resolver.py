"""Finds the definition that a name means where it is called: a function, a C++ method or a constructor."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from vuleval.languages.c.linking import standard
from vuleval.languages.c.linking.classes import Classes, Spelling, Type
from vuleval.languages.c.linking.files import IndexedFunction, Scope, SourceFile, parts_of, same_scope, shared_depth
from vuleval.languages.c.linking.includes import closeness
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.macros import Reference, is_static, macro_homes


class Resolution(NamedTuple):
    """Nothing in either field means that the call leaves the project."""

    # One function; or its variants, where a C file defines it in several `#if` branches.
    functions: tuple[IndexedFunction, ...] = ()
    # If the call is unresolved, how many definitions it could mean.
    rivals: int = 0


_OUTSIDE = Resolution()


def _prefer(
    candidates: Sequence[IndexedFunction], wanted: Callable[[IndexedFunction], object]
) -> Sequence[IndexedFunction]:
    return candidates if len(candidates) < 2 else list(filter(wanted, candidates)) or candidates


def _takes(function: IndexedFunction, count: int | None) -> bool:
    fewest, most = function.definition.arity
    return count is None or (fewest <= count and (most < 0 or count <= most))


def _settle(candidates: Sequence[IndexedFunction]) -> Resolution:
    if len(candidates) < 2:
        return Resolution(tuple(candidates))
    first = candidates[0]
    # C has no overloads, so these can only be alternatives of one function.
    if not first.file.cpp and all(other.file is first.file for other in candidates):
        return Resolution(tuple(candidates))
    return Resolution(rivals=len(candidates))


class _Linkage:
    """Chooses among functions of one name by the files that they stand in, as the compiler and the linker would."""

    def __init__(self, index: Index, file: SourceFile) -> None:
        self._index = index
        self._includes = index.includes
        self._file = file

    def in_unit(self, candidates: Sequence[IndexedFunction]) -> list[IndexedFunction]:
        """Those that the compiler reads along with this file, static or not. Its own come before included ones."""
        file = self._file
        if found := [c for c in candidates if c.file is file]:
            return found
        unit = self._includes.unit(file.path)
        if (found := [c for c in candidates if c.file.path in unit]) or file.header:
            return found
        return self.around(candidates)

    def around(self, candidates: Sequence[IndexedFunction]) -> list[IndexedFunction]:
        """Those in the units that include this file."""
        surroundings = self._includes.surroundings(self._file.path)
        return [c for c in candidates if c.file.path in surroundings]

    def linkable(self, candidates: Sequence[IndexedFunction]) -> list[IndexedFunction]:
        """Those that another unit may supply."""
        return [c for c in candidates if self.may_use(c.file) and not is_static(self._index, c)]

    def within_reach(self, candidates: Sequence[IndexedFunction]) -> list[IndexedFunction]:
        """Those that this file could call at all."""
        usable = [c for c in candidates if self.may_use(c.file)]
        return [c for c in usable if not is_static(self._index, c) or self.around([c])]

    def may_use(self, other: SourceFile) -> bool:
        return self._file.auxiliary or not other.auxiliary

    def nearest(self, candidates: Sequence[IndexedFunction]) -> Sequence[IndexedFunction]:
        """Several programs in one tree may each define a name. Keeps those that belong with this file."""
        if all(c.file is candidates[0].file for c in candidates):
            return candidates
        candidates = _prefer(candidates, lambda c: not (c.file.is_program and self._file.is_program))
        candidates = _prefer(candidates, lambda c: self.shares_header(c.file))
        if all(self._own_headers(c.file) for c in candidates):
            candidates = _prefer(candidates, lambda c: self.shares_own_header(c.file))
        best = max(closeness(self._file, c.file) for c in candidates)
        return [c for c in candidates if closeness(self._file, c.file) == best]

    def belongs(self, other: SourceFile, is_standard: bool) -> bool:
        """Whether the file can be in this one's program. A name of the C library needs more evidence."""
        file = self._file
        beside = other.folders == file.folders
        if is_standard:
            return beside and not other.is_program and (not other.auxiliary or self.shares_header(other))
        if other.is_program:
            # Library files carry a `main` for debugging too, so a common header still counts.
            return self.shares_header(other) or (beside and not file.is_program)
        return not other.auxiliary or closeness(file, other)[1] or self.shares_header(other)

    def shares_header(self, other: SourceFile) -> bool:
        return not self._includes.unit(self._file.path).isdisjoint(self._includes.unit(other.path))

    def shares_own_header(self, other: SourceFile) -> bool:
        """Whether this file includes the header that is named after the other."""
        return not self._includes.unit(self._file.path).isdisjoint(self._own_headers(other))

    def _own_headers(self, file: SourceFile) -> set[str]:
        return set(filter(self._includes.unit(file.path).__contains__, self._includes.namesakes(file.path)))


def _fitting(call: Reference, owner: Type, methods: Sequence[IndexedFunction]) -> list[IndexedFunction]:
    """Those that take this many arguments, given the defaults that the class declares."""
    count = call.arity or 0
    defaulted = {most for name, fewest, most in owner.record.methods if name == call.name and fewest <= count}
    return [c for c in methods if _takes(c, call.arity) or count <= c.definition.arity[1] in defaulted]


class Resolver:
    """The view from one file. A virtual call goes to the method of the object's declared type."""

    def __init__(self, index: Index, classes: Classes, file: SourceFile) -> None:
        self._index, self._classes, self._file = index, classes, file
        self._linkage = _Linkage(index, file)

    def resolve(self, call: Reference, scope: Scope, candidates: Sequence[IndexedFunction]) -> Resolution:
        """`scope` is the calling function's. `candidates` are all functions of that name."""
        if not self._is_cpp:
            # A member call in C goes through a pointer.
            return self._free(call, [c for c in candidates if not c.scope]) if call.receiver is None else _OUTSIDE
        if call.receiver is not None:
            return self._on_object(call, scope)
        classes, qualifier = self._classes, Spelling(parts_of(call.qualifier), scope, self._file)
        enclosing = (classes.around(scope[:depth], self._file) for depth in range(len(scope), 0, -1))
        constructed = classes.find(qualifier._replace(parts=(*qualifier.parts, call.name)))
        for types in [classes.find(qualifier)] if call.qualifier else enclosing:
            if constructed and types == constructed:
                break
            if found := self._method(call, types):
                return found
        if constructed:
            return self._constructor(call, constructed, scope)
        plain = [c for c in candidates if not classes.around(c.scope, c.file)]
        return self._namespaced(call, classes.without_aliases(qualifier).parts, scope, plain)

    @cached_property
    def _is_cpp(self) -> bool:
        """A `.h` file may show nothing of C++ but the headers that it includes."""
        return self._file.cpp or (self._file.header and self._index.sees_cpp(self._file.path))

    def _free(self, call: Reference, candidates: Sequence[IndexedFunction]) -> Resolution:
        linkage = self._linkage
        if near := linkage.in_unit(candidates):
            return _settle(_prefer(near, lambda c: _takes(c, call.arity)))
        is_standard = call.name in standard.FUNCTIONS and not any(c.scope for c in candidates)
        candidates = [c for c in candidates if not self._is_shadowed(call.name, c)]
        if not (linkable := linkage.linkable(candidates)):
            return _OUTSIDE if is_standard else _settle(linkage.around(candidates))
        if not (plausible := [c for c in linkable if linkage.belongs(c.file, is_standard)]):
            return Resolution(rivals=len(linkable))
        return _settle(linkage.nearest(_prefer(plausible, lambda c: _takes(c, call.arity))))

    def _is_shadowed(self, name: str, function: IndexedFunction) -> bool:
        """Whether the name is a macro here that has nothing to do with the function.

        If the function's own file sees that macro too, the two are alternatives, or the macro wraps the function.
        """
        homes = macro_homes(self._index, self._file, name)
        if not homes or not self._index.includes.unit(function.file.path).isdisjoint(homes):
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
        candidates = [c for c in candidates if _takes(c, call.arity) or (call.arity or 0) < c.definition.arity[0]]
        depths = {c: self._depth(scope, c.scope[: -len(written) or None]) for c in candidates}
        best = max(depths.values(), default=0)
        if best < 0 and not written:
            # Only the arguments' types could bring these into view.
            return Resolution(rivals=len(candidates))
        candidates = list(_prefer([c for c in candidates if depths[c] == best], lambda c: _takes(c, call.arity)))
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

    def _on_object(self, call: Reference, scope: Scope) -> Resolution:
        if call.qualifier:
            kind: Spelling | None = Spelling(parts_of(call.qualifier), scope, self._file)
        else:
            kind = self._type_of(call.receiver or "", scope)
        if kind is None:
            return self._by_name(call, trusted=True)
        types = self._types(kind)
        if found := self._method(call, types):
            return found
        parts = self._classes.without_aliases(kind).parts
        if len(parts) == 2 and parts[0] == "std" and "ptr" not in parts[1]:
            return _OUTSIDE
        # A class of the project may forward the call, as a smart pointer does; another library's class cannot.
        forwards = bool(types) or "iterator" in parts[-1].lower() or "ptr" in parts[-1].lower()
        owners = (owner for generation in self._classes.ancestry(types) for owner in generation)
        bases = (owner.spell(base) for owner in owners for base in owner.record.bases)
        return self._by_name(call, trusted=forwards and all(map(self._classes.find, bases)))

    def _constructor(self, call: Reference, types: Sequence[Type], scope: Scope) -> Resolution:
        found = self._overload(call, types) or _OUTSIDE
        if call.arity == 1 and found.functions and scope[-1:] == (call.name,):
            # Within the class this is mostly `T(*this)`, and the compiler may have written that constructor.
            return Resolution(rivals=len(found.functions))
        return found

    def _method(self, call: Reference, types: Sequence[Type]) -> Resolution | None:
        """None if neither the classes nor their bases have the name. A class hides the same name in its bases."""
        return next(filter(None, (self._overload(call, owners) for owners in self._classes.ancestry(types))), None)

    def _overload(self, call: Reference, owners: Sequence[Type]) -> Resolution | None:
        methods = self._classes.methods(call.name)
        if not any(owner in methods or any(m[0] == call.name for m in owner.record.methods) for owner in owners):
            return None
        if fitting := self._all_fitting(call, owners):
            return _settle(self._linkage.nearest(fitting))
        if any(call.name == owner.scope[-1] for owner in owners):
            # The compiler writes this constructor.
            return _OUTSIDE
        # A pure virtual method: any override may run.
        return Resolution(
            rivals=sum(self._linkage.may_use(c.file) for c in self._index.functions(call.name) if c.scope)
        )

    def _all_fitting(self, call: Reference, owners: Sequence[Type]) -> list[IndexedFunction]:
        methods = self._classes.methods(call.name)
        return list(dict.fromkeys(c for owner in owners for c in _fitting(call, owner, methods.get(owner, ()))))

    def _by_name(self, call: Reference, trusted: bool) -> Resolution:
        """The object's class is unknown, but the classes in view may have just one such method between them."""
        methods, unit = self._classes.methods(call.name), self._index.includes.unit(self._file.path)
        fitting = self._all_fitting(call, [owner for owner in methods if owner.file.path in unit])
        if len(fitting) == 1 and trusted and call.name not in standard.METHODS:
            pure = any(owner not in methods for owner in self._declarers.get(call.name, ()))
            if not pure:
                return Resolution(tuple(fitting))
        return Resolution(rivals=len(fitting))

    @cached_property
    def _declarers(self) -> dict[str, list[Type]]:
        """The classes in view that declare each method."""
        found: dict[str, list[Type]] = {}
        for path in self._index.includes.unit(self._file.path):
            file = self._index.files[path]
            for record in file.summary.classes:
                owner = Type(file, record)
                for method in record.methods:
                    found.setdefault(method[0], []).append(owner)
        return found

    def _type_of(self, receiver: str, scope: Scope) -> Spelling | None:
        """The declared type of `this`, of `=T` or of `.field`, any of which may go on with `.field`."""
        first, *fields = receiver.split(".")
        kind: Spelling | None = None
        if first.startswith("="):
            kind = Spelling(parts_of(first[1:]), scope, self._file)
        elif receiver:
            kind = Spelling(scope, scope[:-1], self._file)
        for name in fields:
            kind = kind and self._classes.field(self._types(kind), name)
        return kind if kind and kind.parts else None

    def _types(self, kind: Spelling) -> list[Type]:
        # A field's class may be only declared in its own header, and defined in view of the caller.
        types = self._classes.find(kind) or self._classes.find(kind._replace(file=self._file))
        if not types and len(kind.parts) > 1 and kind.parts[-1].lower().endswith(("ptr", "pointer")):
            # By a common habit, `Image::UniquePtr` points to an Image.
            return self._classes.find(kind._replace(parts=kind.parts[:-1]))
        return types
