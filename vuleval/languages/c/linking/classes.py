"""Looks up what the name of a C++ type means, and the members that a class has or inherits."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from vuleval.languages.c.linking import library
from vuleval.languages.c.linking.files import IndexedFunction, Scope, SourceFile, parts_of, same_scope, shared_depth
from vuleval.languages.c.linking.generated import made_fields
from vuleval.languages.c.linking.includes import closeness
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.specialisations import bindings_of, specialised
from vuleval.languages.c.linking.types import (
    GENERIC,
    UNKNOWN,
    Bindings,
    Family,
    Place,
    Record,
    Type,
    generic,
    number,
    read_type,
)

_LONGEST_ALIAS_CHAIN = 8
# Templates can name ever larger types.
_DEEPEST = 24
_MOST_ANCESTORS = 64

# What an alias stands for, and its template parameters.
_Alias = tuple[str, str]
Meaning = TypeVar("Meaning")
Declared = tuple[SourceFile, Scope, Meaning]


class Classes:
    def __init__(self, index: Index) -> None:
        self._index = index
        # How many look-ups of types, and of the classes around a scope, are under way.
        self._depth = self._unsettled = 0
        self._places: dict[tuple[Scope, SourceFile], Place] = {}
        self._types: dict[tuple[str, Place], Type] = {}
        self._declared: dict[str, list[Declared[Record | _Alias]]] = {}
        self._around: dict[tuple[Scope, SourceFile], Type | None] = {}
        self._ancestors: dict[Type, list[tuple[int, Type]]] = {}
        self._methods: dict[str, dict[Record, list[IndexedFunction]]] = {}
        self._made: dict[Record, dict[str, str]] = {}
        self._usings: dict[SourceFile, set[tuple[Scope, Scope]]] = {}
        self._opened: dict[tuple[SourceFile, Scope, tuple[Scope, ...]], set[Scope]] = {}

    def type(self, text: str, place: Place) -> Type:
        if (found := self._types.get(key := (text, place))) is not None:
            return found
        written = read_type(text)
        if not written.parts or self._depth > _DEEPEST:
            return UNKNOWN
        # A name that leads back to itself means nothing.
        self._types[key] = UNKNOWN
        self._depth += 1
        is_global = text.removeprefix("const ").lstrip().startswith("::")
        found = self._named(written.parts, written.arguments, place, place._replace(scope=()) if is_global else place)
        self._depth -= 1
        reference = "&" if found.reference == "&" and not written.pointers else written.reference or found.reference
        is_fixed = written.const and found.pointers and not written.pointers
        found = self._types[key] = found._replace(
            const=found.const or (written.const and not found.pointers),
            pointers=found.pointers + written.pointers,
            reference="const&" if is_fixed and reference == "&" else reference,
        )
        return found

    def _named(self, parts: Scope, texts: Sequence[Sequence[str]], place: Place, start: Place) -> Type:
        """The name is looked up from `start`, and its template arguments from `place`."""
        arguments = [tuple([self.type(text, place) for text in listed if text.strip()]) for listed in texts]
        found, used = self._first(parts, arguments, start)
        for name, given in zip(parts[used:], arguments[used:], strict=True):
            inner = self.member_type(found, name, given) if found.is_known else UNKNOWN
            if found.family is Family.ENUM:
                # A constant, as a template argument.
                inner = Type(Family.FOREIGN, name)
            if inner is None and name.lower().endswith(("ptr", "pointer")):
                # By a common habit, `Image::UniquePtr` points to an Image.
                inner = found.pointer()
            found = inner or UNKNOWN
        return found

    def _first(self, parts: Scope, arguments: Sequence[tuple[Type, ...]], place: Place) -> tuple[Type, int]:
        """The type that the first parts name, and how many they are."""
        if bound := dict(place.bindings).get(parts[0]):
            return bound, 1
        if parts[0] in library.NUMBERS and len(parts) == 1:
            return number(library.NUMBERS[parts[0]]), 1
        for used in range(1, len(parts) + 1) if parts[0] != "std" else ():
            written = self.without_aliases(parts[: used - 1], place) + parts[used - 1 : used]
            if (found := self._lookup(written, arguments[used - 1], place)) and (
                used == len(parts) or found.family is not Family.FOREIGN
            ):
                return found, used
        at = int(parts[0] in ("std", "boost") and len(parts) > 1)
        if parts[at] in library.NUMBERS:
            return number(library.NUMBERS[parts[at]]), at + 1
        if parts[0] == "std" or parts[at] in library.NAMES:
            return library.named(parts[at], arguments[at]), at + 1
        return Type(Family.FOREIGN, "::".join(parts), arguments[-1]), len(parts)

    def _lookup(self, parts: Scope, arguments: tuple[Type, ...], place: Place) -> Type | None:
        if not self._named_so(parts[-1]):
            return None
        depth, nearest = self._nearest(parts, place)
        for end in range(len(place.scope), max(depth, 0), -1) if len(parts) == 1 else ():
            owner = self.around(place.scope[:end], place.file)
            if (
                owner
                and parts[0] != place.scope[end - 1]
                and (found := self.member_type(owner._replace(bindings=place.bindings), parts[0], arguments))
            ):
                return found
        # A macro may have opened the namespace of what seems to clash with the library's.
        is_common = len(parts) == 1 and parts[0] in library.NAMES
        if not nearest or (is_common and (depth < 0 or depth == self.depth(place, ("std",)))):
            return None
        return self._meaning(nearest, arguments, place.bindings)

    def is_named(self, name: str) -> bool:
        return bool(self._named_so(name))

    def _named_so(self, name: str) -> list[Declared[Record | _Alias]]:
        if name not in self._declared:
            found = self._declared[name] = []
            # A class with no name is called `$field`, and the text has only the field's name.
            paths = self._index.class_paths.candidates(name[1:]) if name[:1] == "$" else self._index.class_paths[name]
            for file in map(self._index.files.__getitem__, sorted(set(paths))):
                found += [(file, parts_of(each.name), Record(file, each)) for each in file.classes.get(name, ())]
                found += [(file, parts_of(new), (old, generics)) for new, old, generics in file.aliases.get(name, ())]
        return self._declared[name]

    def _nearest(self, parts: Scope, place: Place) -> tuple[int, list[Declared[Record | _Alias]]]:
        """Those in the innermost scope that the name sees, with that scope's depth."""
        unit, ranked = self._index.includes.unit(place.file.path), []
        for declared in self._named_so(parts[-1]):
            file, name, meaning = declared
            # In `using tree::Node`, the right side does not mean the left.
            is_itself = isinstance(meaning, tuple) and file is place.file and read_type(meaning[0]).parts == parts
            if is_itself or not self._may_spell(parts, name) or (file.auxiliary and not place.file.auxiliary):
                continue
            home, seen = name[: -len(parts)], file.path in unit
            depth = self.depth(place, home)
            if depth < 0 and len(parts) == 1 and self.around(home, file):
                continue
            # A class may be only declared where it is named, and a header may lean on its includer.
            if seen or (depth >= 0 and (file.header or place.file.path in self._index.includes.unit(file.path))):
                rank = len(name) >= len(parts), depth >= 0, seen or place.file.header, depth, seen
                ranked.append(((*rank, () if seen else closeness(place.file, file)), declared))
        best = max((rank for rank, _ in ranked), default=None)
        return best[3] if best else -1, [declared for rank, declared in ranked if rank == best]

    def _may_spell(self, written: Scope, name: Scope) -> bool:
        """A namespace may be named by a macro."""
        pairs = zip(reversed(written), reversed(name), strict=False)
        return same_scope(written, name) or all(
            a == b or (b.isupper() and b in self._index.macro_paths) for a, b in pairs
        )

    def depth(self, place: Place, home: Scope) -> int:
        """How much of the place's scope a namespace covers: 0 if only `using` opens it, and -1 if it is not in view."""
        if (depth := shared_depth(place.scope, home)) >= 0:
            return depth
        if (key := (place.file, place.scope, place.opened)) not in self._opened:
            found, directives = list(place.opened), self.directives(place.file)
            found += [name for name, within in directives if shared_depth(place.scope, within) >= 0]
            for used in found:
                found += [it for it, within in directives if within and same_scope(within, used) and it not in found]
            self._opened[key] = set(found)
        return 0 if any(same_scope(used, home) for used in self._opened[key]) else -1

    def directives(self, file: SourceFile) -> set[tuple[Scope, Scope]]:
        """For each `using namespace` that the file sees: what it names, and where it stands."""
        if file not in self._usings:
            files = map(self._index.files.__getitem__, self._index.includes.unit(file.path))
            written = {text.partition(" ") for each in files for text in each.summary.usings}
            self._usings[file] = {(parts_of(name), parts_of(within)) for name, _, within in written}
        return self._usings[file]

    def _meaning(
        self, found: Sequence[Declared[Record | _Alias]], arguments: tuple[Type, ...], outer: Bindings
    ) -> Type:
        file, name, _ = found[0]
        if records := tuple([meaning for *_, meaning in found if isinstance(meaning, Record)]):
            records = specialised(records, arguments, self._written_in) if arguments and records[1:] else records
            declared = records[0].declared
            own = bindings_of(records[0], arguments)
            inherits = outer and (self.around(name[:-1], file) or (declared.generics and not arguments))
            bindings = tuple(dict(outer + own).items()) if inherits else own
            family = Family.ENUM if declared.kind.startswith("enum") else Family.CLASS
            return Type(family, declared.name, arguments, records=records, bindings=bindings)
        meant = []
        for file, name, (target, generics) in [each for each in found if isinstance(each[2], tuple)]:  # type: ignore[misc]
            place = self.place(name[:-1], file)
            own = tuple(zip(generics.split(), (*arguments, *[GENERIC] * len(generics)), strict=False))
            kind = self.type(target, place.bound((outer if place.bindings else ()) + own))
            meant.append(kind if generics or kind.arguments or not arguments else _given(kind, arguments))
        if all(each == meant[0] for each in meant):
            return meant[0]
        # Each `#if` branch has its own.
        return number(name[-1]) if all(each.family in (Family.NUMBER, Family.FOREIGN) for each in meant) else UNKNOWN

    def _written_in(self, record: Record, text: str, bindings: Bindings) -> Type:
        return self.type(text, self.place(record.scope[:-1], record.file).bound(bindings))

    def without_aliases(self, namespace: Scope, place: Place) -> Scope:
        for _ in range(_LONGEST_ALIAS_CHAIN):
            for length in range(len(namespace), 0, -1):
                targets = {meaning for *_, meaning in self._nearest(namespace[:length], place)[1]}
                if len(targets) == 1 and isinstance(target := targets.pop(), tuple):
                    namespace = read_type(target[0]).parts + namespace[length:]
                    break
            else:
                break
        return namespace

    def around(self, scope: Scope, file: SourceFile) -> Type | None:
        """The class whose methods have this scope."""
        if scope and (key := (scope, file)) not in self._around:
            self._around[key] = None
            self._unsettled += 1
            nearest = self._nearest(scope, Place(scope[:-1], file))[1]
            for at in range(1, len(scope)):
                if not nearest or len(nearest[0][1]) < len(scope):
                    # Within `a`, `a::b::C` is also `a::C` after `using namespace b`, and `a::a::C` means `a::C`.
                    depth, inner = self._nearest(scope[at:], Place(scope[:at], file))
                    nearest = [each for each in inner if depth >= 0 and each[1][:at] == scope[:at]] or nearest
            if nearest and (found := self._meaning(nearest, (), ())).family is Family.CLASS:
                self._around[key] = found
            self._unsettled -= 1
        return self._around[key] if scope else None

    def place(self, scope: Scope, file: SourceFile) -> Place:
        """Within a scope. A class in it may have a longer name than `using namespace` has left to be written."""
        if known := self._places.get((scope, file)):
            return known
        full: Scope = ()
        bindings: Bindings = ()
        for end in range(1, len(scope) + 1):
            full += scope[end - 1 : end]
            if owner := self.around(scope[:end], file):
                full = max(full, owner.records[0].scope, key=len)
                bindings += tuple(
                    [(name, generic(name)) for record in owner.records for name in record.declared.generics]
                )
        known = Place(full, file, bindings)
        if not self._unsettled:
            self._places[scope, file] = known
        return known

    def inside(self, owner: Type, record: Record) -> Place:
        place = self.place(record.scope, record.file)
        if record.declared.arguments and (whole := self.around(record.scope, record.file)):
            # The parameters of the template mean nothing in its specialisation.
            others = {name for each in whole.records for name in each.declared.generics} - {*record.declared.generics}
            place = place._replace(bindings=tuple([pair for pair in place.bindings if pair[0] not in others]))
        return place.bound(owner.bindings)

    def ancestry(self, kind: Type) -> list[tuple[int, Type]]:
        """The class itself and then its bases, each with its distance."""
        kind = kind._replace(pointers=0, const=False, reference="")
        if kind not in self._ancestors:
            found = self._ancestors[kind] = [(0, kind)]
            for distance, owner in found:
                for record in owner.records:
                    place = self.inside(owner, record)
                    for text in (
                        record.declared.bases[: _MOST_ANCESTORS - len(found)] if len(found) < _MOST_ANCESTORS else ()
                    ):
                        base = self.type(text, place._replace(scope=place.scope[:-1]))
                        if not base.records or all(base.records != other.records for _, other in found):
                            found.append((distance + 1, base))
        return self._ancestors[kind]

    def owners(self, kind: Type) -> Iterator[tuple[Type, Record]]:
        return ((owner, record) for _, owner in self.ancestry(kind) for record in owner.records)

    def member_type(self, kind: Type, name: str, arguments: tuple[Type, ...]) -> Type | None:
        for distance, owner in self.ancestry(kind):
            if owner.family is Family.LIBRARY and not distance:
                return library.member_type(owner, name)
            for record in owner.records:
                if distance and name == record.scope[-1]:
                    return owner
                scope = (*self.place(record.scope, record.file).scope, name)
                own = [each for each in self._named_so(name) if len(each[1]) > 1 and same_scope(each[1], scope)]
                if own := [each for each in own if each[0] is record.file] or own:
                    return self._meaning(own, arguments, owner.bindings)
        return None

    def field(self, kind: Type, name: str) -> Type | None:
        for _, owner in self.ancestry(kind):
            if (
                owner.family is Family.LIBRARY
                and (found := library.field(owner._replace(const=kind.const), name)).is_known
            ):
                return found
            for record in owner.records:
                if text := record.fields.get(name) or self._made_fields(record).get(name):
                    found = self.type(text, self.inside(owner, record))
                    return found.placed(kind.const and not found.reference and not text.startswith("mutable"))
        return None

    def _made_fields(self, record: Record) -> dict[str, str]:
        if record not in self._made:
            self._made[record] = made_fields(self._index, record.file, record.declared.name)
        return self._made[record]

    def methods(self, name: str) -> dict[Record, list[IndexedFunction]]:
        """The definitions of methods of this name, by class. They stand in it, or in a file that sees it."""
        if name not in self._methods:
            found = self._methods[name] = {}
            for function in self._index.functions(name):
                for record in (self.around(function.scope, function.file) or UNKNOWN).records:
                    if record.file.auxiliary or not function.file.auxiliary:
                        found.setdefault(record, []).append(function)
        return self._methods[name]


def _given(template: Type, arguments: tuple[Type, ...]) -> Type:
    """As `using std::vector` leaves the arguments to each use."""
    names = template.records[0].declared.generics if template.records else ()
    return template._replace(arguments=arguments, bindings=tuple(zip(names, arguments, strict=False)))
