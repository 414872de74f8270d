"""How well a C++ value fits a parameter."""

from functools import lru_cache

from vuleval.languages.c.linking import library
from vuleval.languages.c.linking.classes import Classes
from vuleval.languages.c.linking.types import GENERIC, Family, Place, Type
from vuleval.languages.c.summaries import Signature, inherits_constructors

# The best and the worst that a conversion may be. They differ where a type is not known.
Rank = tuple[int, int]
BOUND, EXACT, _QUALIFIED, _PROMOTED, _CONVERTED, _TO_VOID, _TO_BOOL = 0, 1, 2, 3, 4, 80, 81
_BY_USER, ELLIPSIS, NEVER = 90, 92, 99
_ANY, NONE, _MAYBE_BY_USER = (BOUND, NEVER), (NEVER, NEVER), (_BY_USER, NEVER)
_REMEMBERED = 1 << 15
_KNOWN_NUMBERS = frozenset(library.NUMBERS.values())


def just(rank: int) -> Rank:
    return rank, rank


def _by_user(rank: int) -> int:
    return _BY_USER + (rank > _QUALIFIED) if rank < NEVER else NEVER


class Conversions:
    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self.rank = lru_cache(_REMEMBERED)(self._rank)

    def _type(self, text: str, signature: Signature, place: Place) -> Type:
        return self._classes.type(text, place.bound(tuple([(name, GENERIC) for name in signature.generics])))

    def _rank(self, value: Type, parameter: Type, by_user: bool = True) -> Rank:
        if parameter.family is Family.GENERIC and parameter.name:
            # A template is not written for a parameter that is one of the other overloads' types.
            is_same = (value.family, value.name, value.pointers) == (Family.GENERIC, parameter.name, parameter.pointers)
            return self._same(value, parameter) if is_same else (_CONVERTED, NEVER) if value.is_known else _ANY
        if parameter.family is Family.GENERIC:
            if value.family is Family.LIST or (
                value.is_known and value.family is not Family.FOREIGN and value.pointers < parameter.pointers
            ):
                return NONE
            if parameter.pointers > value.pointers:
                return _ANY
            if parameter.pointers:
                return just(_QUALIFIED if parameter.const > value.const else EXACT)
            return just(BOUND if parameter.reference and not parameter.const and not value.const else EXACT)
        if not (value.is_known and parameter.is_known):
            return _ANY
        if (
            parameter.reference == "&"
            and not parameter.const
            and not parameter.pointers
            and (value.reference != "&" or value.const)
        ):
            return NONE
        if parameter.reference == "&" and parameter.pointers and value.pointers:
            is_other = Family.FOREIGN not in (value.family, parameter.family) and value.records != parameter.records
            if value.reference != "&" or value.const != parameter.const or is_other:
                return NONE
        if value.pointers == parameter.pointers and value.name and value.is_same(parameter):
            return self._same(value, parameter)
        if value.family is Family.LIST:
            return self._from_list(value, parameter)
        if (value.family is Family.FOREIGN and not value.pointers) or (
            parameter.family is Family.FOREIGN and not parameter.pointers
        ):
            # It may be a number or a pointer under another name.
            is_class = any(
                each.family in (Family.CLASS, Family.LIBRARY) and not each.pointers for each in (value, parameter)
            )
            return (_CONVERTED if is_class else BOUND if parameter.reference and not parameter.const else EXACT), NEVER
        rank = self._standard(value, parameter)
        if parameter.reference == "&" and not parameter.const and not parameter.pointers:
            # What is made by a conversion cannot be changed.
            return rank if value.family in (Family.CLASS, Family.LIBRARY) or rank[0] < rank[1] else NONE
        if parameter.reference == "&&" and value.reference == "&" and parameter.records and rank[1] < NEVER:
            # A variable is not moved from as its base either.
            return rank if value.pointers else NONE
        return self._by_user(value, parameter) if rank == NONE and by_user else rank

    def _from_list(self, value: Type, parameter: Type) -> Rank:
        if parameter.name == "initializer_list":
            return just(EXACT)
        if parameter.pointers or parameter.family in (Family.NUMBER, Family.ENUM):
            return NONE if value.arguments[1:] else self.rank(value.argument(0), parameter)
        if any(each.family is Family.GENERIC and not each.name for each in parameter.arguments):
            return NONE
        return (_PROMOTED, NEVER) if self._may_build(parameter, value.arguments) else NONE

    def _may_build(self, kind: Type, values: tuple[Type, ...]) -> bool:
        """Whether a constructor may take the values in a list. A class that declares none takes them as its fields."""
        if len(kind.records) != 1 or len(values) < 2:
            return True
        record = kind.records[0]
        signatures, place = record.methods.get(record.scope[-1], ()), self._classes.inside(kind, record)
        if not signatures or any("using" in each.flags for listed in record.methods.values() for each in listed):
            return True
        for each in signatures:
            if any("initializer_list" in text or text.endswith("...") for text in each.parameters):
                return True
            if each.fewest <= len(values) <= len(each.parameters):
                pairs = zip(values, each.parameters, strict=False)
                if all(self.rank(value, self._type(text, each, place))[0] < NEVER for value, text in pairs):
                    return True
        return False

    def _same(self, value: Type, parameter: Type) -> Rank:
        if value.pointers and value.const != parameter.const:
            # `char **` becomes `const char *const *`, and never `const char **`.
            return NONE if value.const else (_QUALIFIED, NEVER if value.pointers > 1 else _QUALIFIED)
        if value.pointers and parameter.reference != "&&":
            return just(EXACT)
        if value.name in library.POINTERS and value.argument(0).const != parameter.argument(0).const:
            return (
                NONE
                if value.argument(0).const and parameter.argument(0).is_known
                else just(_BY_USER if parameter.argument(0).const else BOUND)
            )
        if parameter.reference == "&&":
            return NONE if value.reference == "&" or value.const > parameter.const else just(BOUND)
        return just(BOUND if parameter.reference and not parameter.const else EXACT)

    def _standard(self, value: Type, parameter: Type) -> Rank:
        """Between types that differ."""
        if parameter.pointers and (value.family is Family.NULL or value.reference == "0"):
            return just(_CONVERTED)
        if parameter.name == "void" and value.pointers:
            return NONE if value.const > parameter.const and value.pointers == 1 else just(_TO_VOID)
        if value.pointers != parameter.pointers:
            return just(_TO_BOOL) if parameter.name == "bool" and not parameter.pointers else NONE
        if value.pointers and value.const > parameter.const:
            return NONE
        if value.family is Family.CLASS:
            ancestry = self._classes.ancestry(value)
            for distance, base in ancestry:
                if base.is_known and base.is_same(parameter):
                    # A nearer base is better, and then the one that adds no `const`.
                    return just(min(_CONVERTED + 2 * distance + parameter.const, _TO_VOID))
            if not all(base.records for _, base in ancestry) and parameter.family is not Family.NUMBER:
                return _CONVERTED, NEVER
        if Family.FOREIGN in (value.family, parameter.family) or (
            value.name.endswith("stream") and parameter.name.endswith("stream")
        ):
            return _CONVERTED, NEVER
        return self._numeric(value, parameter) if parameter.family is Family.NUMBER else NONE

    def _numeric(self, value: Type, parameter: Type) -> Rank:
        if value.family is Family.NUMBER and not {value.name, parameter.name} <= _KNOWN_NUMBERS:
            return EXACT, NEVER if value.pointers else _CONVERTED
        if value.pointers:
            return NONE
        if value.family is Family.ENUM and value.records[0].declared.kind == "enum":
            for _, base in self._classes.ancestry(value)[1:2]:
                if base.family is not Family.NUMBER:
                    return _QUALIFIED, _CONVERTED
                return just(_QUALIFIED) if base.is_same(parameter) else self._numeric(base, parameter)
            return just(_PROMOTED if parameter.name in ("int", "unsigned int") else _CONVERTED)
        if value.family is Family.NUMBER:
            wider = "int" if value.name in library.SMALL_NUMBERS else "double" if value.name == "float" else ""
            return just(_PROMOTED if parameter.name == wider else _CONVERTED)
        return just(_CONVERTED) if value.name == "NULL" else NONE

    def _by_user(self, value: Type, parameter: Type) -> Rank:
        """Through a constructor of the parameter's class, or an operator of the value's."""
        ranks, converted = [NONE], []
        if parameter.family is Family.LIBRARY and not parameter.pointers:
            ranks.append(self._into_library(value, parameter))
        elif value.family is Family.LAMBDA and parameter.pointers:
            ranks.append(_MAYBE_BY_USER)
        for record in parameter.records if not parameter.pointers else ():
            for signature in record.methods.get(record.scope[-1], ()):
                if signature.parameters and signature.fewest < 2 and "explicit" not in signature.flags:
                    taken = self._type(signature.parameters[0], signature, self._classes.inside(parameter, record))
                    ranks.append(self.rank(value, taken, by_user=False))
            if any(
                inherits_constructors(each.returns)
                for listed in record.methods.values()
                for each in listed
                if "using" in each.flags
            ):
                ranks.append(_MAYBE_BY_USER)
        for owner, record in self._classes.owners(value) if not value.pointers else ():
            for signature in [
                each for name in record.methods if name.startswith("operator ") for each in record.methods[name]
            ]:
                if "explicit" not in signature.flags:
                    given = self._type(signature.returns, signature, self._classes.inside(owner, record))
                    converted.append(self.rank(given, parameter, by_user=False))
        # An operator's result that needs no further conversion is better than one that does.
        ranks = [(EXACT if best < NEVER else NEVER, EXACT if worst < NEVER else NEVER) for best, worst in ranks]
        best, worst = (min(ends) for ends in zip(*ranks, *converted, strict=True))
        return _by_user(best), _by_user(worst)

    def _into_library(self, value: Type, parameter: Type) -> Rank:
        if parameter.name in library.STRINGS:
            letter = library.element_of(parameter).name
            fits = value.name == letter if value.pointers else f"{value.name}_view" == parameter.name
            return just(_BY_USER) if fits else NONE
        if parameter.name in library.POINTERS:
            if value.name in library.POINTERS and not value.pointers:
                return self.rank(value.argument(0).pointer(), parameter.argument(0).pointer(), by_user=False)
            return just(_BY_USER) if value.family is Family.NULL else NONE
        if parameter.name == "optional" and value.name != "optional":
            return self.rank(value, parameter.argument(0), by_user=False)
        if parameter.name == "span" and (value.pointers or value.family in (Family.NUMBER, Family.ENUM)):
            return _MAYBE_BY_USER if value.pointers and value.reference else NONE
        if parameter.name == "function":
            return (
                just(_BY_USER)
                if value.family is Family.LAMBDA
                else _MAYBE_BY_USER
                if value.family is Family.CLASS
                else NONE
            )
        is_closed = parameter.name in library.CONTAINERS - {"span"} or parameter.name.endswith(("stream", "iterator"))
        return NONE if is_closed else _MAYBE_BY_USER
