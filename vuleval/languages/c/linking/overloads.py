"""Chooses among C++ functions of one name by the types of the arguments. In doubt it keeps them all."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vuleval.languages.c.linking.classes import Classes
from vuleval.languages.c.linking.conversions import BOUND, ELLIPSIS, EXACT, NEVER, NONE, Conversions, Rank, just
from vuleval.languages.c.linking.files import IndexedFunction
from vuleval.languages.c.linking.types import (
    GENERIC,
    UNKNOWN,
    Bindings,
    Place,
    Record,
    Type,
    matches,
    read_type,
)
from vuleval.languages.c.summaries import Signature


class Overload(NamedTuple):
    signature: Signature
    # Where its types are written.
    place: Place
    # Its class, unless it is a free function.
    record: Record | None = None
    # A method has none here: it is known by its declaration.
    function: IndexedFunction | None = None

    @property
    def is_special(self) -> bool:
        return "special" in self.signature.flags

    @property
    def generics(self) -> tuple[str, ...]:
        return () if self.is_special else self.signature.generics

    def takes(self, count: int | None) -> bool:
        parameters = self.signature.parameters
        is_open = len(parameters) > 0 and parameters[-1].endswith("...")
        return count is None or (self.signature.fewest <= count and (is_open or count <= len(parameters)))


def _deduced(parameter: str, value: Type, generics: Sequence[str]) -> Iterator[tuple[str, Type]]:
    written = read_type(parameter)
    if len(written.parts) == 1 and written.parts[0] in generics and value.pointers >= written.pointers:
        keeps_const = (value.pointers or written.reference) and not (
            written.const and value.pointers == written.pointers
        )
        yield (
            written.parts[0],
            value._replace(
                pointers=value.pointers - written.pointers, const=bool(keeps_const) and value.const, reference=""
            ),
        )
    elif written.parts and value.name.rpartition("::")[2] == written.parts[-1]:
        for text, argument in zip(written.arguments[-1], value.arguments, strict=False):
            yield from _deduced(text, argument, generics)


class Overloads:
    def __init__(self, classes: Classes) -> None:
        self._classes, self._conversions = classes, Conversions(classes)
        self._parameters: dict[tuple[object, ...], list[Type]] = {}

    def _place(self, overload: Overload, explicit: Sequence[Type], deduced: Bindings = ()) -> Place:
        names = overload.generics
        return overload.place.bound(
            (*[(name, GENERIC) for name in names], *deduced, *zip(names, explicit, strict=False))
        )

    def parameters(self, overload: Overload, explicit: Sequence[Type] = ()) -> list[Type]:
        if (found := self._parameters.get(key := (*overload[:2], *explicit))) is None:
            place = self._place(overload, explicit)
            found = self._parameters[key] = [self._classes.type(text, place) for text in overload.signature.parameters]
        return found

    def _instance(self, overload: Overload, explicit: Sequence[Type], values: Sequence[Type]) -> Place:
        pairs = zip(overload.signature.parameters, values, strict=False)
        deduced = tuple([pair for text, value in pairs for pair in _deduced(text, value, overload.generics)][::-1])
        return self._place(overload, explicit, tuple([pair for pair in deduced if pair[1].is_known]))

    def result(self, overload: Overload, explicit: Sequence[Type], values: Sequence[Type]) -> Type:
        found = self._classes.type(overload.signature.returns, self._instance(overload, explicit, values))
        return UNKNOWN if found.name == "auto" else found._replace(reference=found.reference.replace("&&", ""))

    def best(
        self, overloads: Sequence[Overload], explicit: Sequence[Type], values: Sequence[Type], owner: Type | None
    ) -> list[Overload]:
        """Those that may take the values, less any that another is sure to beat. `owner` is the object."""
        if explicit:
            overloads = [each for each in overloads if each.generics]
        rows = [(each, self._ranks(each, explicit, values, owner)) for each in overloads]
        rows = [(each, ranks) for each, ranks in rows if all(rank[0] < NEVER for _, rank in ranks)]
        return [
            each
            for each, ranks in rows
            if not any(_beats(*other, each, ranks) for other in rows if other[0] is not each)
        ]

    def specialised(
        self, general: Overload, specials: Sequence[Overload], explicit: Sequence[Type], values: Sequence[Type]
    ) -> list[Overload]:
        """The one that is written for just these types, or else the template with any that still could be."""
        place = self._instance(general, explicit, values)
        wanted = [
            self._classes.type(text, place) for text in (general.signature.returns, *general.signature.parameters)
        ]
        found = [general]
        for each in specials:
            own = each.signature
            names = general.record.declared.generics if general.record and "of_class" in own.flags else general.generics
            if len(own.parameters) == len(general.signature.parameters) and names:
                given = [self._classes.type(name, place) for name in names[: len(own.generics)]]
                written = [
                    self._classes.type(text, each.place) for text in (own.returns, *own.parameters, *own.generics)
                ]
                if verdict := matches(written, wanted + given):
                    return [each]
                found += [each] * (verdict is None)
        return found

    def _ranks(
        self, overload: Overload, explicit: Sequence[Type], values: Sequence[Type], owner: Type | None
    ) -> list[tuple[object, Rank]]:
        """For each argument and then the object: what takes it, and how well."""
        texts, flags = overload.signature.parameters, overload.signature.flags
        parameters = self.parameters(overload, explicit)
        ranks: list[tuple[object, Rank]] = []
        for at, value in enumerate(values if texts else ()):
            at = min(at, len(texts) - 1)
            rank = just(ELLIPSIS) if texts[at] == "..." else self._conversions.rank(value, parameters[at])
            ranks.append((parameters[at] if parameters[at].is_known else texts[at], rank))
        rank = just(EXACT)
        if owner and overload.record and "static" not in flags:
            refuses = (owner.const and "const" not in flags) or ("&&" in flags and owner.reference == "&")
            rank = NONE if refuses else just(EXACT if "const" in flags else BOUND)
        return [*ranks, ("static" in flags or "const" in flags, rank)]


def _beats(
    one: Overload, ranks: Sequence[tuple[object, Rank]], other: Overload, others: Sequence[tuple[object, Rank]]
) -> bool:
    if "constrained" in one.signature.flags:
        return False
    differing = [
        (mine, theirs) for (a, mine), (b, theirs) in zip(ranks, others, strict=False) if a != b or mine != theirs
    ]
    if any(mine[1] > theirs[0] for mine, theirs in differing):
        return False
    if any(mine[1] < theirs[0] for mine, theirs in differing) or _generality(one) < _generality(other):
        return True
    # At best the other ties, and then the call would not compile.
    return _generality(one) == _generality(other) and any(theirs[0] < theirs[1] for _, theirs in differing)


def _generality(overload: Overload) -> tuple[bool, bool, int, int]:
    """Of two that fit equally well, a plain function wins, and then the template that is more particular."""
    parameters, generics = overload.signature.parameters, overload.generics
    bare = sum(
        len(each.parts) == 1 and each.parts[0] in generics and not each.pointers for each in map(read_type, parameters)
    )
    return (
        bool(generics),
        any(text.endswith("...") for text in parameters),
        bare,
        -sum(text.startswith("const") for text in parameters if generics),
    )
