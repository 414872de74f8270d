"""Chooses among C++ functions of one name by the types of the arguments. In doubt it keeps them all."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from vuleval.languages.c.linking.classes import Classes
from vuleval.languages.c.linking.conversions import BOUND, ELLIPSIS, EXACT, NEVER, Conversions, Rank, just
from vuleval.languages.c.linking.files import IndexedFunction
from vuleval.languages.c.linking.traits import holds
from vuleval.languages.c.linking.types import (
    GENERIC,
    PACK,
    UNKNOWN,
    Bindings,
    Place,
    Record,
    Type,
    deduced,
    matches,
    read_type,
)
from vuleval.languages.c.summaries import Signature

# Each is compared with every other.
_MOST_COMPARED = 64
_PLACED = ("&", "const&")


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


class Overloads:
    def __init__(self, classes: Classes) -> None:
        self._classes, self._conversions = classes, Conversions(classes)
        self._parameters: dict[tuple[object, ...], list[Type]] = {}

    def _place(self, overload: Overload, explicit: Sequence[Type], given: Bindings = ()) -> Place:
        names = overload.generics
        return overload.place.bound((*[(name, GENERIC) for name in names], *given, *zip(names, explicit, strict=False)))

    def parameters(self, overload: Overload, explicit: Sequence[Type] = ()) -> list[Type]:
        if (found := self._parameters.get(key := (*overload[:2], *explicit))) is None:
            place = self._place(overload, explicit)
            found = self._parameters[key] = [self._classes.type(text, place) for text in overload.signature.parameters]
        return found

    def instance(self, overload: Overload, explicit: Sequence[Type], values: Sequence[Type]) -> Place:
        """Where its template parameters stand for what this call gives them."""
        texts, names = overload.signature.parameters, overload.generics
        pairs = [pair for text, value in zip(texts, values, strict=False) for pair in deduced(text, value, names)]
        pairs = [pair for pair in reversed(pairs) if pair[1].is_known]
        for name in read_type(texts[-1]).parts if texts and texts[-1].endswith("...") else ():
            held = [dict(deduced(texts[-1], each, names)).get(name, UNKNOWN) for each in values[len(texts) - 1 :]]
            pairs += [(name, Type(name=PACK, arguments=tuple(held)))] * (name in names)
        return self._place(overload, explicit, tuple(pairs))

    def result(self, overload: Overload, explicit: Sequence[Type], values: Sequence[Type]) -> Type:
        found = self._classes.type(overload.signature.returns, self.instance(overload, explicit, values))
        return UNKNOWN if found.name == "auto" else found._replace(reference="&" * (found.reference in _PLACED))

    def best(
        self, overloads: Sequence[Overload], explicit: Sequence[Type], values: Sequence[Type], owner: Type | None
    ) -> list[Overload]:
        """Those that may take the values, less any that another is sure to beat. `owner` is the object."""
        if explicit:
            overloads = [each for each in overloads if each.generics]
        rows = [(each, ranks) for each in overloads if (ranks := self._ranks(each, explicit, values, owner))]
        if len(rows) > _MOST_COMPARED:
            return [each for each, _ in rows]
        verdicts = [self._accepts(each, explicit, values) for each, _ in rows]
        sure = [row for row, verdict in zip(rows, verdicts, strict=True) if verdict]
        return [
            each
            for (each, ranks), verdict in zip(rows, verdicts, strict=True)
            if verdict is not False and not any(_beats(*other, each, ranks) for other in sure if other[0] is not each)
        ]

    def _accepts(self, overload: Overload, explicit: Sequence[Type], values: Sequence[Type]) -> bool | None:
        """By its constraint."""
        if not overload.signature.generics or not (condition := overload.signature.constraint):
            return True
        place = self.instance(overload, explicit, values)
        return holds(condition, lambda text: self._classes.type(text, place))

    def specialised(
        self, general: Overload, specials: Sequence[Overload], explicit: Sequence[Type], values: Sequence[Type]
    ) -> list[Overload]:
        """The one that is written for just these types, or else the template with any that still could be."""
        place = self.instance(general, explicit, values)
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
        """For each argument and then the object: what takes it, and how well. Empty if one cannot be taken."""
        texts, flags = overload.signature.parameters, overload.signature.flags
        parameters = self.parameters(overload, explicit)
        ranks: list[tuple[object, Rank]] = []
        for at, value in enumerate(values if texts else ()):
            at = min(at, len(texts) - 1)
            rank = just(ELLIPSIS) if texts[at] == "..." else self._conversions.rank(value, parameters[at])
            if rank[0] == NEVER:
                return []
            kind = parameters[at]
            ranks.append((kind if kind.is_known else Type(name=texts[at], reference=kind.reference), rank))
        rank = just(EXACT)
        if owner and overload.record and "static" not in flags:
            refuses = (owner.const and "const" not in flags) or ("&&" in flags and owner.reference == "&")
            if refuses:
                return []
            rank = just(EXACT if "const" in flags else BOUND)
        return [*ranks, ("static" in flags or "const" in flags, rank)]


def _compared(one: object, mine: Rank, other: object, theirs: Rank) -> tuple[Rank, Rank]:
    """How a reference binds counts only against another reference, and then even after a conversion."""
    if not isinstance(one, Type) or not isinstance(other, Type):
        return mine, theirs
    if not one.reference or not other.reference:
        return (max(mine[0], EXACT), max(mine[1], EXACT)), (max(theirs[0], EXACT), max(theirs[1], EXACT))
    if mine == theirs and mine[0] > EXACT and one.is_known and one.is_same(other):
        return just(one.reference != "&&"), just(other.reference != "&&")
    return mine, theirs


def _beats(
    one: Overload, ranks: Sequence[tuple[object, Rank]], other: Overload, others: Sequence[tuple[object, Rank]]
) -> bool:
    pairs = zip(ranks, others, strict=False)
    differing = [_compared(a, mine, b, theirs) for (a, mine), (b, theirs) in pairs if a != b or mine != theirs]
    if any(mine[1] > theirs[0] for mine, theirs in differing):
        return False
    if any(mine[1] < theirs[0] for mine, theirs in differing):
        return True
    own, its = _generality(one.signature), _generality(other.signature)
    # At best the other ties, and then the call would not compile.
    return own < its or (own == its and any(theirs[0] < theirs[1] for _, theirs in differing))


@lru_cache(maxsize=1 << 12)
def _generality(signature: Signature) -> tuple[bool, bool, int, int, int]:
    """Of two that fit equally well, a plain function wins, and then the template that is more particular."""
    parameters, generics = signature.parameters, () if "special" in signature.flags else signature.generics
    bare = sum(
        len(each.parts) == 1 and each.parts[0] in generics and not each.pointers for each in map(read_type, parameters)
    )
    return (
        bool(generics),
        any(text.endswith("...") for text in parameters),
        bare - len(parameters) if generics else 0,
        bare,
        -sum(text.startswith("const") for text in parameters if generics),
    )
