"""Resolves calls to C++ methods and constructors."""

from collections.abc import Sequence
from functools import cached_property

from vuleval.languages.c.linking import standard
from vuleval.languages.c.linking.classes import Classes, Spelling, Type
from vuleval.languages.c.linking.files import IndexedFunction, SourceFile
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.linkage import OUTSIDE, Linkage, Resolution, settle, takes
from vuleval.languages.c.linking.macros import Reference
from vuleval.languages.c.linking.names import Scope, parts_of


def _fitting(call: Reference, owner: Type, methods: Sequence[IndexedFunction]) -> list[IndexedFunction]:
    """Those that take this many arguments, given the defaults that the class declares."""
    count = call.arity or 0
    defaulted = {most for name, fewest, most in owner.record.methods if name == call.name and fewest <= count}
    return [c for c in methods if takes(c, call.arity) or count <= c.definition.arity[1] in defaulted]


class MemberResolver:
    """The view from one file. A virtual call goes to the method of the object's declared type."""

    def __init__(self, index: Index, classes: Classes, linkage: Linkage, file: SourceFile) -> None:
        self._index, self._classes, self._linkage, self._file = index, classes, linkage, file

    def on_object(self, call: Reference, scope: Scope) -> Resolution:
        if call.qualifier:
            kind: Spelling | None = Spelling(parts_of(call.qualifier), scope, self._file)
        else:
            kind = self._type_of(call.receiver or "", scope)
        if kind is None:
            return self._by_name(call, trusted=True)
        types = self._types(kind)
        if found := self.method(call, types):
            return found
        parts = self._classes.without_aliases(kind).parts
        if len(parts) == 2 and parts[0] == "std" and "ptr" not in parts[1]:
            return OUTSIDE
        # A class of the project may forward the call, as a smart pointer does; another library's class cannot.
        forwards = bool(types) or "iterator" in parts[-1].lower() or "ptr" in parts[-1].lower()
        return self._by_name(call, trusted=forwards and not self._has_foreign_base(types))

    def constructor(self, call: Reference, types: Sequence[Type], scope: Scope) -> Resolution:
        found = self._overload(call, types) or OUTSIDE
        if call.arity == 1 and found.functions and scope[-1:] == (call.name,):
            # Within the class this is mostly `T(*this)`, and the compiler may have written that constructor.
            return Resolution(rivals=len(found.functions))
        return found

    def method(self, call: Reference, types: Sequence[Type]) -> Resolution | None:
        """None if neither the classes nor their bases have the name. A class hides the same name in its bases."""
        return next(filter(None, (self._overload(call, owners) for owners in self._classes.ancestry(types))), None)

    def _overload(self, call: Reference, owners: Sequence[Type]) -> Resolution | None:
        methods = self._classes.methods(call.name)
        if not any(owner in methods or any(m[0] == call.name for m in owner.record.methods) for owner in owners):
            return None
        if fitting := self._all_fitting(call, owners):
            return settle(self._linkage.nearest(fitting))
        if any(call.name == owner.scope[-1] for owner in owners):
            # The compiler writes this constructor.
            return OUTSIDE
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

    def _has_foreign_base(self, types: Sequence[Type]) -> bool:
        owners = [owner for generation in self._classes.ancestry(types) for owner in generation]
        return any(not self._classes.find(owner.spell(base)) for owner in owners for base in owner.record.bases)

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
