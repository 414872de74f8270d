"""The methods that a name may mean in a C++ class, and the definition that belongs to each declaration."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from vuleval.languages.c.linking.classes import Classes
from vuleval.languages.c.linking.files import IndexedFunction
from vuleval.languages.c.linking.overloads import Overload, Overloads
from vuleval.languages.c.linking.types import UNKNOWN, Family, Record, Type, matches, read_type
from vuleval.languages.c.summaries import Signature, signature_in

VIRTUAL = frozenset(("virtual", "override", "final"))
_MOST_USINGS = 4
_REMEMBERED = 1 << 14


def shape_of(signature: Signature) -> list[tuple[object, ...]]:
    """What a declaration and its definition spell alike, unless one of them uses an alias."""
    return [
        (each.parts[-1:], each.pointers, each.reference, each.const and bool(each.pointers or each.reference),
         [read_type(text).parts[-1:] for listed in each.arguments[-1:] for text in listed])
        for each in map(read_type, signature.parameters)
    ]  # fmt: skip


def _outline(signature: Signature) -> tuple[int, bool, bool]:
    return len(signature.parameters), "const" in signature.flags, "&&" in signature.flags


class Members:
    def __init__(self, classes: Classes) -> None:
        self.classes, self.overloads = classes, Overloads(classes)
        self.defined = lru_cache(_REMEMBERED)(self._defined)
        self._overriders: dict[tuple[tuple[Record, ...], Signature, str], list[IndexedFunction]] = {}
        self._named: dict[tuple[Type, str], list[Overload]] = {}
        self._definitions: dict[tuple[Record | None, Signature, str], list[IndexedFunction]] = {}

    def named(self, kind: Type, name: str, usings: int = _MOST_USINGS) -> list[Overload]:
        """A class hides the same name in its bases, unless it names them with `using`."""
        kind = kind._replace(pointers=0, const=False, reference="")
        if (key := (kind, name)) not in self._named:
            found: list[Overload] = []
            nearest = None
            for distance, owner in self.classes.ancestry(kind):
                if found and distance != nearest:
                    break
                nearest = distance
                for record in owner.records:
                    found += self.own(owner, record, name, usings)
            self._named[key] = self._dominant(kind, name, found, usings)
        return self._named[key]

    def _dominant(self, kind: Type, name: str, found: list[Overload], usings: int) -> list[Overload]:
        """A nearer base loses to a farther one that derives from it."""
        if found and found[0].record not in kind.records:
            for owner, record in self.classes.owners(kind):
                if name in record.methods and all(each.record is not record for each in found):
                    bases = [each for _, each in self.classes.owners(owner)]
                    if all(each.record in bases for each in found):
                        return self.own(owner, record, name, usings)
        return found

    def hides(self, kind: Type, name: str, has_rival: Callable[[], bool]) -> bool:
        """Whether the bare name means a method. In a base that depends on a template's parameter, only MSVC looks."""
        if not (named := self.named(kind, name)) or any(name in record.methods for record in kind.records):
            return bool(named)
        inherited = (each for each in named if each.record not in kind.records)
        depends = any(given.family is Family.GENERIC for each in inherited for _, given in each.place.bindings)
        return not (depends and any(record.declared.generics for record in kind.records) and has_rival())

    def own(self, owner: Type, record: Record, name: str, usings: int = 0) -> list[Overload]:
        declared = record.methods.get(name, [])
        # A macro may have declared them.
        defined = [] if declared else self.classes.methods(name).get(record, [])
        if not declared and not defined:
            return []
        place = self.classes.inside(owner, record)
        found = [
            Overload(each, place, record)
            for each in declared
            if "using" not in each.flags and "special" not in each.flags
        ]
        found += [
            Overload(signature_in(each.definition.signature), place, record)
            for each in defined
            if each.definition.signature
        ]
        hidden = [(shape_of(each.signature), _outline(each.signature)) for each in found]
        for base in [each.returns.rpartition("::")[0] for each in declared if "using" in each.flags and usings]:
            inherited = self.named(self.classes.type(base, place), name, usings - 1)
            found += [each for each in inherited if (shape_of(each.signature), _outline(each.signature)) not in hidden]
        return found

    def definitions(self, overload: Overload, name: str) -> list[IndexedFunction]:
        """Several if `#if` branches or programs each have one, or if nothing tells them apart."""
        if overload.record is None:
            return [overload.function] if overload.function else []
        if (key := (overload.record, overload.signature, name)) not in self._definitions:
            self._definitions[key] = self._defining(overload, overload.record, name)
        return self._definitions[key]

    def _defining(self, overload: Overload, record: Record, name: str) -> list[IndexedFunction]:
        signature, outline = overload.signature, _outline(overload.signature)
        written = {
            each: signature_in(each.definition.signature)
            for each in self.classes.methods(name).get(record, ())
            if each.definition.signature
        }
        if same := [each for each, its in written.items() if its == signature]:
            return same
        siblings = [each for each in record.methods.get(name, ()) if each != signature]
        fitting = [each for each, its in written.items() if _outline(its) == outline and its not in siblings]
        fitting = [
            each
            for each in fitting
            if "special" not in written[each].flags or not (record.declared.generics or signature.generics)
        ]
        if record.declared.arguments and record.declared.generics:
            fitting = [each for each in fitting if written[each].generics]
        if alike := [each for each in fitting if shape_of(written[each]) == shape_of(signature)]:
            return [each for each in alike if "special" not in written[each].flags] or alike
        shapes = [shape_of(each) for each in siblings if _outline(each) == outline]
        fitting = [each for each in fitting if shape_of(written[each]) not in shapes]
        return [each for each in fitting if not shapes or self.agree(overload, self.defined(each))]

    def _defined(self, function: IndexedFunction) -> Overload:
        """A function that is read as C has parameters of no known type."""
        fewest, most = function.definition.arity
        unknown = Signature("?", ("?",) * max(fewest, most) + ("?...",) * (most < 0), fewest)
        signature = signature_in(text) if (text := function.definition.signature) else unknown
        return Overload(signature, self.classes.place(function.scope, function.file), None, function)

    def agree(self, one: Overload, other: Overload) -> bool:
        return matches(self.overloads.parameters(one), self.overloads.parameters(other)) is not False

    def specials(self, general: Overload, name: str) -> list[Overload]:
        """The specialisations of a method."""
        if not general.record or not (general.generics or general.record.declared.generics):
            return []
        defined = map(self.defined, self.classes.methods(name).get(general.record, ()))
        return [each for each in defined if each.is_special and _outline(each.signature) == _outline(general.signature)]

    def overriders(self, kind: Type, overload: Overload, name: str) -> Sequence[IndexedFunction]:
        """The methods that may run in place of a virtual one, for an object that is declared to be of this class."""
        if (key := (kind.records, overload.signature, name)) in self._overriders:
            return self._overriders[key]
        found = self._overriders[key] = []
        for record, functions in self.classes.methods(name).items():
            own = self.classes.around(record.scope, record.file) or UNKNOWN
            # A template's parameter may be any base.
            bases = [base for _, base in self.classes.ancestry(own)[1:]] if own.records != kind.records else []
            if any(base.records == kind.records or base.family is Family.GENERIC for base in bases):
                defined = map(self.defined, functions)
                found += [each.function for each in defined if each.function and self._matches(overload, each)]
        return found

    def _matches(self, one: Overload, other: Overload) -> bool:
        return _outline(one.signature) == _outline(other.signature) and self.agree(one, other)

    def is_virtual(self, kind: Type, overload: Overload, name: str) -> bool:
        if "final" in overload.signature.flags or any(each.declared.kind == "final" for each in kind.records):
            return False
        return any(
            not VIRTUAL.isdisjoint(each.flags)
            and self._matches(overload, Overload(each, self.classes.inside(owner, record)))
            for owner, record in self.classes.owners(kind)
            for each in record.methods.get(name, ())
        )
