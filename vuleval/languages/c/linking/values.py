"""Works out the type of a C++ expression, as far as the project's declarations tell it."""

import re
from collections.abc import Sequence
from typing import Protocol

from vuleval.languages.c.linking import library
from vuleval.languages.c.linking.expressions import (
    PRECEDENCE,
    Atoms,
    atoms_of,
    is_cast,
    is_name,
    listed,
    weakest_operator,
)
from vuleval.languages.c.linking.library import BOOL, CHAR, INT, SIZE
from vuleval.languages.c.linking.types import UNKNOWN, Family, Type, number, read_type
from vuleval.languages.c.summaries import Macro

_DEEPEST = 48
_LONGEST_EXPANSION = 2000
_LONGEST_LIST = 32
_NULL, _LAMBDA, _LIST = Type(Family.NULL), Type(Family.LAMBDA), Type(Family.LIST)
_CONSTANTS = {"true": BOOL, "false": BOOL, "nullptr": _NULL, "NULL": _NULL._replace(name="NULL"), "__LINE__": INT}
_CONSTANTS |= dict.fromkeys(("__FILE__", "__func__", "__FUNCTION__"), CHAR.placed(True).pointer())
_CASTS = ("static_cast", "dynamic_cast", "const_cast", "reinterpret_cast")
_OWN_CAST = re.compile(r"[\w:]*cast(?:_or_null)?<([^,]*)>")
_TESTS = ("||", "&&", "or", "and", "==", "!=", "<", ">", "<=", ">=")
_BY_SIZE = ("int", "unsigned int", "long", "unsigned long", "long long", "unsigned long long", "float", "double")
_INTEGER = re.compile(r"(0x[\da-f]+|0b[01]+|\d+)([ul]*)")


class Names(Protocol):
    """What the names mean where the expression stands."""

    def type(self, text: str) -> Type: ...
    def variable(self, name: str) -> Type: ...
    def field(self, owner: Type, name: str) -> Type: ...
    def macros(self, name: str) -> list[Macro]: ...
    def result(self, owner: Type | None, name: str, arguments: Sequence[Atoms]) -> Type: ...


def _literal(text: str) -> Type:
    if text[-1] in "\"'":
        letter = {"L": number("wchar_t"), "u": number("char16_t"), "U": number("char32_t")}.get(text[0], CHAR)
        is_several = len(text) > 3 and text[0] == "'" and "\\" not in text
        return letter.placed(True).pointer() if text[-1] == '"' else INT if is_several else letter
    if not (found := _INTEGER.fullmatch(text := text.lower().replace("'", "")[:40])):
        name = "double" if text[-1].isdigit() else {".": "double", "f": "float", "l": "long double"}.get(text[-1])
        return number(name) if name and "_" not in text else UNKNOWN
    digits, suffix = found.groups()
    digits = f"0o{digits}" if re.fullmatch("0[0-7]+", digits) else digits
    value = int(digits) if digits.isdigit() else int(digits, 0)
    at = max(2 * min(suffix.count("l"), 2), 2 * (value >= 2 ** (32 if "u" in suffix or not digits.isdigit() else 31)))
    unsigned = "u" in suffix or value >= 2**63 or (not at and value >= 2**31)
    return number(_BY_SIZE[at + unsigned])._replace(reference="" if value else "0")


def _promoted(kind: Type) -> Type:
    if kind.pointers or kind.family not in (Family.NUMBER, Family.ENUM):
        return UNKNOWN
    return INT if kind.family is Family.ENUM or kind.name in library.SMALL_NUMBERS else kind.copied()


def _common(one: Type, other: Type) -> Type:
    """A number whose size is not known has no name."""
    one, other = _promoted(one), _promoted(other)
    if one.name in _BY_SIZE and other.name in _BY_SIZE:
        return max(one, other, key=lambda kind: _BY_SIZE.index(kind.name))
    return one if one == other else number("")


def replacement(macro: Macro, arguments: Sequence[Atoms]) -> str:
    """Empty if it is long, or pastes or quotes."""
    given = dict(zip(macro.parameters or (), map(" ".join, arguments), strict=False))
    text = " ".join(given.get(token, '""' if token[-1] == '"' else token) for token in macro.body)
    return text.replace("> >", ">>") if len(text) < _LONGEST_EXPANSION and "#" not in text else ""


class Values:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._known: dict[Atoms, Type] = {(): UNKNOWN}
        self._depth = 0

    def of(self, atoms: Atoms) -> Type:
        if atoms not in self._known:
            if self._depth > _DEEPEST:
                return UNKNOWN
            # A macro may name itself.
            self._known[atoms] = UNKNOWN
            self._depth += 1
            at = weakest_operator(atoms) if len(atoms) > 2 else None
            self._known[atoms] = (
                self._prefixed(atoms) if at is None else self._binary(atoms[:at], atoms[at], atoms[at + 1 :])
            )
            self._depth -= 1
        return self._known[atoms]

    def object(self, atoms: Atoms) -> Type:
        """Whose member follows the atoms, which end in `.` or `->`."""
        kind = self.of(atoms[:-1])
        for _ in range(3 * (atoms[-1:] == ("->",))):
            if kind.pointers or not kind.is_known:
                break
            # A class that shows no such operator mostly points to its first template argument.
            held = self._names.result(kind, "operator->", ())
            if not held.is_known and kind.arguments[1:] and any("operator->" in each.methods for each in kind.records):
                return UNKNOWN
            kind = held if held.is_known else kind.argument(0).pointer() if kind.arguments else kind.pointer()
        return kind._replace(pointers=0, reference="&" if kind.pointers else kind.reference)

    def _binary(self, left: Atoms, operator: str, right: Atoms) -> Type:
        if operator in _TESTS:
            own = self.of(left) if PRECEDENCE[operator] >= PRECEDENCE["=="] else UNKNOWN
            found = (
                self._names.result(own, f"operator{operator}", (right,)) if own.records and not own.pointers else own
            )
            return found if found is not own and found.family is Family.CLASS else BOOL
        if operator == "?":
            return self._either(right)
        if operator == ",":
            return self.of(right)
        one = self.of(left)
        if PRECEDENCE[operator] == PRECEDENCE["="]:
            return one
        other = self.of(right)
        if one.family in (Family.CLASS, Family.LIBRARY) and not one.pointers:
            return self._operated(left, operator, right)
        if other.family in (Family.CLASS, Family.LIBRARY) and not other.pointers:
            return other.copied() if operator == "+" else UNKNOWN
        if one.pointers or other.pointers:
            return (
                number("long")
                if one.pointers and other.pointers
                else (one if one.pointers else other)._replace(reference="")
            )
        if not _promoted(one).is_known or (operator in "+-" and not other.is_known):
            # Only a sum may be a pointer.
            return number("") if operator not in ("+", "-", "<<", ">>") and _promoted(other).is_known else UNKNOWN
        if (
            one.family is other.family is Family.ENUM
            and (own := self._names.result(None, f"operator{operator}", (left, right))).is_known
        ):
            return own
        return _promoted(one) if operator in ("<<", ">>") else _common(one, other)

    def _operated(self, left: Atoms, operator: str, right: Atoms) -> Type:
        one, other = self.of(left), self.of(right)
        if operator == "-" and one.name == other.name == "iterator":
            return number("long")
        if (found := self._names.result(one, f"operator{operator}", (right,))).is_known:
            return found
        if one.records and (found := self._names.result(None, f"operator{operator}", (left, right))).is_known:
            return found
        # By custom, an operator outside the class gives that class.
        return one if operator in ("<<", ">>") else one.copied() if operator in "+|" else UNKNOWN

    def _either(self, atoms: Atoms) -> Type:
        depth = 0
        for at, atom in enumerate(atoms):
            if (depth := depth + (atom == "?") - (atom == ":")) < 0:
                one, other = self.of(atoms[:at]), self.of(atoms[at + 1 :])
                if one.is_same(other) and one.pointers == other.pointers:
                    return one._replace(
                        const=one.const or other.const, reference="&" * (one.reference == other.reference == "&")
                    )
                if _promoted(one).is_known and _promoted(other).is_known:
                    return _common(one, other)
                lesser = (Family.NULL, Family.NUMBER)
                return other if one.family in lesser and other.is_known else one if other.family in lesser else UNKNOWN
        return UNKNOWN

    def _prefixed(self, atoms: Atoms) -> Type:
        first, rest = atoms[0], atoms[1:]
        if first in ("!", "not"):
            return BOOL
        if first in ("sizeof", "alignof"):
            return SIZE
        if first in ("-", "+", "~"):
            return _promoted(self.of(rest))
        if first in ("++", "--"):
            return self.of(rest)
        if first == "&":
            return kind.pointer() if (kind := self.of(rest)).is_known else UNKNOWN
        if first == "*":
            return self._element(self.of(rest), "operator*", ())
        if first == "new":
            return self._names.type(" ".join(atom for atom in rest if is_name(atom))).pointer()
        if first[0] == "[":
            return _LAMBDA if atoms[-1][0] == "{" else UNKNOWN
        if is_cast(atoms, 0):
            return self._names.type(first[1:-1])
        return self._postfixed(atoms) if rest else self._single(first)

    def _element(self, kind: Type, operator: str, arguments: Sequence[Atoms]) -> Type:
        if kind.pointers:
            return kind._replace(pointers=kind.pointers - 1, reference="&")
        found = self._names.result(kind, operator, arguments)
        return (
            found
            if found.is_known or kind.family is not Family.FOREIGN or not kind.arguments
            else kind.arguments[-1].placed()
        )

    def _single(self, atom: str) -> Type:
        if atom[0] == "`":
            return self._names.type(atom[1:-1]).placed()
        if atom[0] in "({":
            return (
                self.of(atoms_of(atom[1:-1]))
                if atom[0] == "("
                else _LIST._replace(arguments=tuple(map(self.of, listed(atom)[:_LONGEST_LIST])))
            )
        if not is_name(atom):
            return _literal(atom) if atom[-1] in "\"'" or atom.lstrip(".")[:1].isdigit() else UNKNOWN
        if atom in _CONSTANTS:
            return _CONSTANTS[atom]
        macros = [macro for macro in self._names.macros(atom) if macro.parameters is None]
        return self._expanded(macros, ()) if macros else self._names.variable(atom)

    def _expanded(self, macros: Sequence[Macro], arguments: Sequence[Atoms]) -> Type:
        """Each `#if` branch may give another type."""
        found = [self.of(atoms_of(replacement(macro, arguments))) for macro in macros]
        first, *others = [each for each in found if each.is_known] or [UNKNOWN]
        if all(first.is_same(each) and first.pointers == each.pointers for each in others):
            return first
        return number("") if all(_promoted(each).is_known for each in (first, *others)) else UNKNOWN

    def _postfixed(self, atoms: Atoms) -> Type:
        before, last = atoms[:-1], atoms[-1]
        if last in ("++", "--"):
            return self.of(before)
        if last[0] == "[":
            return self._element(self.of(before), "operator[]", listed(last))
        if before[-1] in (".", "->"):
            return self._names.field(self.object(before), last)
        if before[-1][-1] == '"' and last in ("s", "sv"):
            return library.STRING._replace(name="string" if last == "s" else "string_view")
        if before[-1][-1] == '"' and last[0] == "_" and last[1:2].islower():
            return self._names.result(None, f'operator""{last}', (before, ("1ul",)))
        if last[0] not in "({":
            # Strings in a row, with macros among them.
            return next((_literal(atom) for atom in atoms if atom[-1] == '"'), UNKNOWN)
        name, arguments = before[-1], listed(last)
        if name[0] == "@":
            return self._deduced(name[1:], self.of(atoms_of(last[1:-1])))
        if not is_name(name):
            return self._names.result(self.of(before), "operator()", arguments)
        if len(before) > 1:
            return (
                self._names.result(self.object(before[:-1]), name, arguments) if before[-2] in (".", "->") else UNKNOWN
            )
        if name.startswith(_CASTS):
            return (
                self._names.type("".join(read_type(name).arguments[-1:][0][:1])) if read_type(name).parts else UNKNOWN
            )
        if macros := [macro for macro in self._names.macros(name) if macro.parameters is not None]:
            return self._expanded(macros, arguments)
        found = self._names.result(None, name, arguments)
        if not found.is_known and len(arguments) == 1 and (cast := _OWN_CAST.fullmatch(name)):
            # By custom, `dyn_cast<Leaf>(node)` leads to a Leaf.
            kind = self._names.type(cast[1])
            if kind.records and not kind.pointers:
                return kind._replace(pointers=1, const=kind.const or self.of(arguments[0]).const, reference="")
            return kind
        return found

    def _deduced(self, how: str, kind: Type) -> Type:
        """The type of a variable that is declared `auto`."""
        if how == "each":
            if kind.pointers:
                return self._element(kind, "", ())
            return self._element(self._names.result(kind, "begin", ()), "operator*", ())
        if how == "pointee":
            return kind._replace(const=True, reference="&")
        return (kind.copied() if how == "copy" else kind).placed(how == "const")
