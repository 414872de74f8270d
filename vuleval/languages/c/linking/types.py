"""C++ types, as they are written and as what they mean."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import NamedTuple

from vuleval.languages.c.linking.files import Scope, SourceFile, parts_of
from vuleval.languages.c.summaries import Class, Signature, signature_in
from vuleval.languages.c.words import CLASS_KEYS, PLAIN_TYPES, SPECIFIERS

_PIECE = re.compile(r"[\w$]+|&&|\.\.\.|::|\S")
# As a template's argument, `Page(int)` or `Page[]` stands for the Page that it gives.
_RESULT = re.compile(r"(?!\s*(?:decltype|sizeof|_*typeof))[^()]*(?:\([^*][^()]*\)|\(\)|\[\])\s*")
_MOST_PARTS = 48
_IDLE = (SPECIFIERS | CLASS_KEYS | {"template", "::"}) - {"const"}


class Written(NamedTuple):
    """`parts` is empty unless the type is a name. The template arguments of each part stay text."""

    parts: Scope = ()
    arguments: tuple[tuple[str, ...], ...] = ()
    const: bool = False
    pointers: int = 0
    reference: str = ""


def _number(words: list[str]) -> str:
    size = [word for word in words if word not in ("signed", "unsigned", "int")] or ["int"]
    sign = ["unsigned"] if "unsigned" in words else ["signed"] if "signed" in words and size == ["char"] else []
    return " ".join(sign + size)


@lru_cache(maxsize=1 << 15)
def read_type(text: str) -> Written:
    parts: list[str] = []
    arguments: list[list[str]] = []
    const, pointers, reference, depth, start = False, 0, "", 0, 0
    for found in _PIECE.finditer(text):
        piece = found[0]
        if depth:
            depth += (piece in "<(") - (piece in ">)")
            if not depth or (depth == 1 and piece == ","):
                arguments[-1].append(text[start : found.start()])
                start = found.end()
        elif piece == "<" and parts:
            depth, start = 1, found.end()
        elif piece == "const":
            const = const or not pointers
        elif piece == "*":
            pointers += 1
        elif piece in ("&", "&&"):
            reference = piece
        elif piece in _IDLE or piece == "...":
            continue
        elif piece.isidentifier() or piece[0] == "$" or piece.isdigit():
            parts.append(piece)
            arguments.append([])
        elif piece in "([" and _RESULT.fullmatch(text):
            break
        else:
            return Written()
    if parts and PLAIN_TYPES.issuperset(parts):
        return Written((_number(parts),), ((),), const, pointers, reference)
    return Written(tuple(parts), tuple(map(tuple, arguments)), const, pointers, reference)


@dataclass(eq=False)
class Record:
    """A class or an enum of the project."""

    file: SourceFile
    declared: Class

    @cached_property
    def scope(self) -> Scope:
        return parts_of(self.declared.name)

    @cached_property
    def fields(self) -> dict[str, str]:
        return dict(self.declared.fields)

    @cached_property
    def methods(self) -> dict[str, list[Signature]]:
        found: dict[str, list[Signature]] = {}
        for name, text in dict.fromkeys(self.declared.methods):
            found.setdefault(name, []).append(signature_in(text))
        return found


class Family(Enum):
    UNKNOWN = auto()
    # A template parameter that nothing has bound.
    GENERIC = auto()
    NUMBER = auto()
    ENUM = auto()
    CLASS = auto()
    # Of the standard library.
    LIBRARY = auto()
    # A name that the project does not define, which may be a number's as well as a class's.
    FOREIGN = auto()
    # Only values have these: `nullptr` or `NULL`, a lambda, and a list in braces.
    NULL = auto()
    LAMBDA = auto()
    LIST = auto()


class Type(NamedTuple):
    family: Family = Family.UNKNOWN
    name: str = ""
    arguments: tuple["Type", ...] = ()
    pointers: int = 0
    # Of what the pointers lead to, if there are any.
    const: bool = False
    # A value has `&` if it has a place of its own, and `0` if it is that literal. `const&` is to a pointer.
    reference: str = ""
    # Several, where `#if` branches or specialisations each define the class.
    records: tuple[Record, ...] = ()
    # What the template parameters of the class, and of those around it, stand for.
    bindings: "Bindings" = ()

    @property
    def is_known(self) -> bool:
        return self.family not in (Family.UNKNOWN, Family.GENERIC)

    def argument(self, at: int) -> "Type":
        return self.arguments[at] if at < len(self.arguments) else UNKNOWN

    def placed(self, const: bool = False) -> "Type":
        """As a variable, or as a part of an object that may be `const`."""
        return self._replace(reference="&", const=self.const or (const and not self.pointers))

    def copied(self) -> "Type":
        return self._replace(reference="", const=self.const and self.pointers > 0)

    def pointer(self) -> "Type":
        return self._replace(pointers=self.pointers + 1, reference="")

    def is_same(self, other: "Type") -> bool:
        """Whether both name one type, as far as is known, whatever pointers lead to it."""
        if self.name != other.name:
            is_foreign = Family.FOREIGN in (self.family, other.family)
            return is_foreign and self.name.rpartition("::")[2] == other.name.rpartition("::")[2]
        return not self.arguments or matches(self.arguments, other.arguments) is not False


Bindings = tuple[tuple[str, Type], ...]
UNKNOWN, GENERIC = Type(), Type(Family.GENERIC)
# The name of what a parameter pack stands for. Its `arguments` are the types in it.
PACK = "..."


def matches(ones: Sequence[Type], others: Sequence[Type]) -> bool | None:
    """Whether they are the same types, pair by pair. None if some are not known."""
    pairs = list(zip(ones, others, strict=False))
    known = [(a, b) for a, b in pairs if a.is_known and b.is_known]
    if not all(a.pointers == b.pointers and a.is_same(b) for a, b in known):
        return False
    return len(known) == len(pairs) or None


def deduced(parameter: str, value: Type, generics: Sequence[str]) -> Iterator[tuple[str, Type]]:
    """What the template parameters in the text stand for, if it takes this value."""
    written = read_type(parameter)
    if len(written.parts) == 1 and written.parts[0] in generics and value.pointers >= written.pointers:
        pointers = value.pointers - written.pointers
        const = value.const and bool(value.pointers or written.reference) and not (written.const and not pointers)
        # `T &&` hands a variable on as a variable.
        forwards = written.reference == "&&" and value.reference == "&" and not written.pointers
        yield written.parts[0], value._replace(pointers=pointers, const=const, reference="&" * forwards)
    elif written.parts and value.name.rpartition("::")[2] == written.parts[-1]:
        for text, argument in zip(written.arguments[-1], value.arguments, strict=False):
            is_bare = text.strip() in generics
            yield from [(text.strip(), argument)] if is_bare else deduced(text, argument, generics)


def is_small(kind: Type) -> bool:
    """A type that holds itself, as a base that is given its derived class does, can double with each instance."""
    parts = [kind]
    for each in parts:
        parts += [*each.arguments, *(given for _, given in each.bindings)]
        if len(parts) > _MOST_PARTS:
            return False
    return True


def generic(name: str) -> Type:
    """A parameter of the template that a place is in. Without a name, it is one that a call may deduce."""
    return Type(Family.GENERIC, name)


def number(name: str) -> Type:
    return Type(Family.NUMBER, name)


class Place(NamedTuple):
    """Where a name is written."""

    scope: Scope
    file: SourceFile
    bindings: Bindings = ()
    # Namespaces that a `using namespace` in the function has opened.
    opened: tuple[Scope, ...] = ()

    def bound(self, bindings: Bindings) -> "Place":
        return self._replace(bindings=tuple(dict(self.bindings + bindings).items())) if bindings else self
