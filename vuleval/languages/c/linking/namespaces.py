"""The C++ functions and variables outside any class, as one file sees them."""

from collections.abc import Iterator, Sequence

from vuleval.languages.c.linking import standard
from vuleval.languages.c.linking.files import IndexedFunction, Scope, SourceFile, parts_of, same_scope
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.linkage import Linkage, Resolution
from vuleval.languages.c.linking.macros import macro_homes
from vuleval.languages.c.linking.members import Members, shape_of
from vuleval.languages.c.linking.overloads import Overload
from vuleval.languages.c.linking.types import UNKNOWN, Family, Place, Record, Type, matches, read_type
from vuleval.languages.c.paths import language_of
from vuleval.languages.c.summaries import Macro, Signature, signature_in

_MOST_MACROS = 4
_MOST_SPECIALS = 256


class Namespaces:
    def __init__(self, index: Index, members: Members, linkage: Linkage, file: SourceFile) -> None:
        self.members, self.linkage = members, linkage
        self._index, self._classes, self._file = index, members.classes, file
        self._unit = index.includes.unit(file.path)
        self._functions: dict[str, list[Overload]] = {}
        self._declarations: dict[str, list[tuple[SourceFile, Scope, str]]] = {}
        self._macros: dict[str, list[Macro]] = {}

    def _declared(self, name: str) -> list[tuple[SourceFile, Scope, str]]:
        """The variables and prototypes in view, each with its namespace, and its type or signature."""
        if name not in self._declarations:
            files = map(self._index.files.__getitem__, sorted(self._index.declaring_paths.among(name, self._unit)))
            self._declarations[name] = [(file, *each) for file in files for each in file.declarations[name]]
        return self._declarations[name]

    def _all_prototypes(self, name: str) -> list[Overload]:
        declared = [(signature_in(text), scope, file) for file, scope, text in self._declared(name) if "\t" in text]
        return [Overload(signature, self._classes.place(scope, file)) for signature, scope, file in declared]

    def _prototypes(self, name: str, function: Overload) -> list[Signature]:
        count, scope = len(function.signature.parameters), function.place.scope
        alike = [
            each
            for each in self._all_prototypes(name)
            if len(each.signature.parameters) == count and same_scope(each.place.scope, scope)
        ]
        same = [each.signature for each in alike if shape_of(each.signature) == shape_of(function.signature)]
        return same or [each.signature for each in alike if self.members.agree(each, function)]

    def _with_defaults(self, name: str, function: IndexedFunction) -> Overload:
        overload = self.members.defined(function)
        fewest = min((each.fewest for each in self._prototypes(name, overload)), default=None)
        if fewest is not None and fewest < overload.signature.fewest:
            return overload._replace(signature=overload.signature._replace(fewest=fewest))
        return overload

    def _reached(self, name: str, made: Sequence[IndexedFunction] = ()) -> list[Overload]:
        if name not in self._functions:
            plain = [each for each in self._index.functions(name) if not self._classes.around(each.scope, each.file)]
            found = self._functions[name] = [
                self._with_defaults(name, each) for each in self.linkage.within_reach(plain)
            ]
            if all(each.definition.signature for each in plain):
                # One that is only declared still gives a type, and still takes calls from the others.
                used = {signature for each in found for signature in self._prototypes(name, each)}
                bare = [
                    each for each in self._all_prototypes(name) if each.signature not in used and not each.is_special
                ]
                found += [each for each in bare if not self._classes.around(each.place.scope, each.place.file)]
        if made := [
            each for each in self.linkage.within_reach(made) if not self._classes.around(each.scope, each.file)
        ]:
            return [*(each for each in self._functions[name] if each.function), *map(self.members.defined, made)]
        return self._functions[name]

    def specials(self, general: Overload, name: str) -> list[Overload]:
        reached = self._reached(name) if general.generics else ()
        return [each for each in reached if each.is_special and same_scope(each.place.scope, general.place.scope)]

    def taking(self, name: str, count: int | None, overloads: Sequence[Overload]) -> list[Overload]:
        """A prototype in a header that is read as C is not kept, and may have defaults."""
        return [each for each in overloads if each.takes(count)] or [
            each for each in overloads if (count or 0) < each.signature.fewest and not self._prototypes(name, each)
        ]

    def crowd(self, name: str) -> int:
        """How many there are, if generated code has specialised a template too often to weigh each for every call."""
        reached = self._reached(name)
        return len(reached) if len(reached) > _MOST_SPECIALS and all(each.is_special for each in reached) else 0

    def has(self, name: str) -> bool:
        return bool(self._reached(name))

    def named(
        self,
        name: str,
        qualifier: str,
        usings: Sequence[Scope],
        place: Place,
        made: Sequence[IndexedFunction],
        caller: IndexedFunction | None,
    ) -> tuple[list[Overload], list[Overload]]:
        """Those that the name means by itself, and those that only the types of arguments could bring into view."""
        reached = self._reached(name, made)
        if not (reached := [each for each in reached if not each.is_special] or reached):
            return [], []
        if caller and reached[1:]:
            reached = [each for each in reached if not self._comes_after(name, each, caller)] or reached
        if qualifier == "::":
            return [each for each in reached if not self._classes.depth(place._replace(scope=()), each.place.scope)], []
        if qualifier:
            start = place._replace(scope=()) if qualifier.startswith("::") else place
            return self._qualified(name, read_type(qualifier).parts, reached, start), []
        depths = [(self._classes.depth(place, each.place.scope), each) for each in reached]
        for scope, target in self._usings(name):
            depth = self._classes.depth(place, scope)
            depths += [(depth, each) for each in self._qualified(name, target, reached, place)]
        best = max(0, *(depth for depth, _ in depths))
        variables = (scope for _, scope, text in self._declared(name) if scope and "\t" not in text)
        if place.scope and not usings and any(self._classes.depth(place, scope) > best for scope in variables):
            return [], []
        found = [each for depth, each in depths if depth == best]
        if usings:
            found = [each for used in usings for each in self._qualified(name, used[:-1], reached, place)]
        meant = dict.fromkeys(found)
        return list(meant), [each for each in reached if each not in meant and each.place.scope]

    def _comes_after(self, name: str, overload: Overload, caller: IndexedFunction) -> bool:
        """Whether it is first declared below the caller. A public one may be in a header that is read as C."""
        function = overload.function
        if (
            not function
            or function.file is not caller.file
            or function.file.header
            or language_of(caller.file.path) == "c"
        ):
            return False
        own = function.definition
        is_local = own.static or not function.file.summary.includes
        return is_local and own.start_byte > caller.definition.start_byte and not self._all_prototypes(name)

    def may_lose_to_library(self, name: str, best: Sequence[Overload], values: Sequence[Type], place: Place) -> bool:
        """Whether numbers need converting for these, and may not for a function of the library that is in view."""
        if len(best) != 1 or best[0].place.scope or any(it.family is not Family.NUMBER or it.pointers for it in values):
            return False
        if name not in standard.FUNCTIONS and not (
            name in standard.FOR_NUMBERS
            and (self._classes.depth(place, ("std",)) >= 0 or any(used == ("std",) for _, used in self._usings(name)))
        ):
            return False
        return matches(self.members.overloads.parameters(best[0]), values) is False

    def may_lose_to_base(self, name: str, overloads: Sequence[Overload], classes: Sequence[Type]) -> bool:
        """Whether a base from another library may have the name, and this file shows no sign of knowing these."""
        bases = (base for each in classes if overloads for _, base in self._classes.ancestry(each))
        if not any(base.family in (Family.FOREIGN, Family.LIBRARY) for base in bases) or self._known(name, overloads):
            return False
        # The prototypes of C are not kept, so any header in common may have them.
        return all(each.place.file.cpp or not self.linkage.shares_header(each.place.file) for each in overloads)

    def _usings(self, name: str) -> Iterator[tuple[Scope, Scope]]:
        """For each `using a::name` outside functions: where it stands, and `a`."""
        for path in sorted(self._index.class_paths.among(name, self._unit)):
            for new, old, _ in self._index.files[path].aliases.get(name, ()):
                if (target := read_type(old).parts)[-1:] == (name,):
                    yield parts_of(new)[:-1], target[:-1]

    def _qualified(self, name: str, written: Scope, reached: Sequence[Overload], place: Place) -> list[Overload]:
        written = self._classes.without_aliases(written, place)
        if not written:
            return [each for each in reached if not each.place.scope]
        # A namespace that a macro names is opened by a macro as well, and so is not in the function's name.
        is_macro = bool(macro_homes(self._index, self._file, written[-1]))
        found = [each for each in reached if is_macro or self.is_in(each, written)]
        if not found and written[0] != "std":
            targets = [target for scope, target in self._usings(name) if scope and same_scope(scope, written)]
            targets += [
                it for it, scope in self._classes.directives(self._file) if scope and same_scope(scope, written)
            ]
            found = [each for each in reached if any(same_scope(each.place.scope, target) for target in targets)]
        if not found and written[0] != "std" and len(written) == 1:
            # A C header may be included inside a namespace, which its functions then seem to be in.
            return [
                each for each in reached if not each.place.file.cpp and self.linkage.shares_own_header(each.place.file)
            ]
        depths = [self._classes.depth(place, each.place.scope[: -len(written)]) for each in found]
        return [each for each, depth in zip(found, depths, strict=True) if depth == max(depths)]

    @staticmethod
    def is_in(overload: Overload, namespace: Scope) -> bool:
        return bool(overload.place.scope and namespace) and same_scope(overload.place.scope, namespace)

    def homes_of(self, values: Sequence[Type]) -> set[Scope]:
        """The namespaces of the arguments' classes, of their bases and of their template arguments."""
        homes = set()
        for value in [*values, *(argument for each in values for argument in each.arguments)]:
            for _, record in self._classes.owners(value):
                scope = self._classes.place(record.scope, record.file).scope[:-1]
                while self._classes.around(scope, record.file):
                    scope = scope[:-1]
                homes.add(scope)
            if not value.records and "::" in value.name:
                homes.add(parts_of(value.name)[:-1])
        return homes

    def takes_own_type(self, overload: Overload) -> bool:
        parameters = self.members.overloads.parameters(overload)
        return any(self.is_in(overload, home) for home in self.homes_of(parameters)) or not all(
            each.is_known for each in parameters
        )

    def declared(self, name: str, overloads: list[Overload]) -> list[Overload]:
        """Without the overloads that this file shows no sign of knowing, if it knows any."""
        return overloads if len(overloads) < 2 else self._known(name, overloads) or overloads

    def _known(self, name: str, overloads: Sequence[Overload]) -> list[Overload]:
        return [
            each
            for each in overloads
            if each.place.file.path in self._unit
            or self._prototypes(name, each)
            or self.linkage.shares_own_header(each.place.file)
        ]

    def link(self, name: str, count: int | None, overloads: Sequence[Overload]) -> Resolution:
        """Those of one signature belong to several programs or `#if` branches. Others are rival overloads."""
        functions = [each.function for each in overloads if each.function]
        known = self._known(name, overloads) if functions and overloads[1:] else []
        exact = [each for each in known if not each.function or each.function.definition.signature]
        if any(each.is_special or shape_of(each.signature) != shape_of(exact[0].signature) for each in exact[1:]):
            return Resolution(rivals=len(overloads))
        return self.linkage.free(name, count, functions) if functions else Resolution()

    def variable(self, qualifier: Scope, name: str, place: Place) -> Type:
        written = self._classes.without_aliases(qualifier, place)
        ranked = [
            (
                self._classes.depth(place, scope[: -len(written) or None]),
                self._classes.type(text, self._classes.place(scope, file)),
            )
            for file, scope, text in self._declared(name)
            if "\t" not in text and same_scope(scope, written)
        ]
        return max(ranked, key=lambda pair: pair[0])[1].placed() if ranked else UNKNOWN

    def macros(self, name: str) -> list[Macro]:
        """Its first few definitions."""
        if name not in self._macros:
            homes = sorted(macro_homes(self._index, self._file, name)) if name.isidentifier() else []
            self._macros[name] = [it for home in homes for it in self._index.files[home].macros[name]][:_MOST_MACROS]
        return self._macros[name]

    def records_with(self, name: str) -> list[Record]:
        """The classes in view that have such a method."""
        paths = sorted(filter(self._unit.__contains__, self._index.class_paths.candidates(name)))
        declaring = [
            (self._classes.around(parts_of(each.name), file) or UNKNOWN).records
            for file in map(self._index.files.__getitem__, paths)
            for each in file.summary.classes
            if any(method[0] == name for method in each.methods)
        ]
        defining = [record for record in self._classes.methods(name) if record.file.path in self._unit]
        return list(dict.fromkeys([*defining, *(record for records in declaring for record in records)]))
