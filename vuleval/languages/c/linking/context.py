"""What the names of types and variables mean in one C++ function."""

import re
from collections.abc import Sequence
from functools import cached_property

from vuleval.languages.c.linking.expressions import Atoms, listed
from vuleval.languages.c.linking.files import IndexedFunction, Scope, parts_of
from vuleval.languages.c.linking.namespaces import Namespaces
from vuleval.languages.c.linking.overloads import Overload
from vuleval.languages.c.linking.types import PACK, UNKNOWN, Bindings, Family, Place, Type, generic, read_type
from vuleval.languages.c.linking.values import replacement
from vuleval.languages.c.summaries import INCLUDED, Macro

_DEEPEST_LIST, _LONGEST_LIST = 3, 8
# A parameter that is a pack, as `syntax/locals.py` writes it.
_PACK = re.compile(r"`(?:const )?([\w$]*)[^`]*\.\.\.`")


class Context:
    """`opened` are the namespaces that its block has opened, and `given` what its template parameters stand for."""

    def __init__(
        self, namespaces: Namespaces, function: IndexedFunction, opened: tuple[Scope, ...] = (), given: Bindings = ()
    ) -> None:
        self._namespaces, self._members, self._linkage = namespaces, namespaces.members, namespaces.linkage
        self._classes = namespaces.members.classes
        self._function, self._opened, self._given = function, opened, given

    @cached_property
    def _own(self) -> Overload:
        return self._members.defined(self._function)

    @cached_property
    def _place(self) -> Place:
        place, own = self._own.place._replace(opened=self._opened), self._own.signature
        bindings = [(name, generic(name)) for name in self._own.generics]
        if "of_class" in own.flags and (owner := self._classes.around(place.scope, place.file)):
            arguments = [self._classes.type(text, place) for text in own.generics]
            bindings += zip(owner.records[0].declared.generics, arguments, strict=False)
        for name, kind in self._given:
            bindings += [(f"{name}_{at}_", each) for at, each in enumerate(kind.arguments) if kind.name == PACK]
        return place.bound((*bindings, *self._given))

    @property
    def is_generic(self) -> bool:
        """Whether some template parameter is left open."""
        return any(kind.family is Family.GENERIC for _, kind in self._place.bindings)

    @cached_property
    def _enclosing(self) -> list[Type]:
        """The classes around the function, from the innermost."""
        scope, file, bindings = self._place[:3]
        found = list(filter(None, [self._classes.around(scope[:end], file) for end in range(len(scope), 0, -1)]))
        if found and found[0].records[1:]:
            # Of a template and its specialisations, one has the function's own text.
            name, own = self._function.definition.name.rpartition("::")[2], self._own.signature
            records = [it for it in found[0].records if it.file is file and own in it.methods.get(name, ())]
            found[0] = found[0]._replace(records=tuple(records) or found[0].records)
        const = "const" in self._own.signature.flags
        return [each._replace(bindings=bindings).placed(const) for each in found]

    def _unpacked(self, arguments: Sequence[Atoms] | None) -> Sequence[Atoms] | None:
        """With one argument for each value in a pack or a macro's list. None if a pack's length is not known."""
        arguments = arguments and [each for atoms in arguments for each in self._spread(atoms)]
        if not arguments or not self._place.bindings:
            return arguments
        found: list[Atoms] = []
        for atoms in arguments:
            if atoms[:1] == ("sizeof",) or not (pack := _PACK.search("".join(atoms))):
                found.append(atoms)
            elif (held := dict(self._given).get(pack[1], UNKNOWN)).name == PACK:
                word = re.compile(rf"(?<![\w$]){re.escape(pack[1])}\b")
                for at in range(len(held.arguments)):
                    found.append(tuple([word.sub(f"{pack[1]}_{at}_", atom).replace("...`", "`") for atom in atoms]))
            elif atoms[0].endswith("...`") or "forward" in atoms[0]:
                return None
            else:
                found.append(atoms)
        return found

    def _spread(self, atoms: Atoms, depth: int = _DEEPEST_LIST) -> list[Atoms]:
        macros = self.macros(atoms[0]) if depth and len(atoms) in (1, 2) and atoms[0].isupper() else []
        if len(macros) != 1 or (macros[0].parameters is None) != (len(atoms) == 1):
            return [atoms]
        text = replacement(macros[0], listed(atoms[-1]) if atoms[1:] else ())
        found = [each for part in listed(f"({text})") for each in self._spread(part, depth - 1)]
        return found if 1 < len(found) <= _LONGEST_LIST else [atoms]

    def _explicit(self, name: str) -> list[Type]:
        return [self.type(text) for listed in read_type(name).arguments[-1:] for text in listed] if "<" in name else []

    def _derives(self, kind: Type, base: Type) -> bool:
        return any(each.records == base.records for _, each in self._classes.ancestry(kind))

    def type(self, text: str) -> Type:
        return self._classes.type(text, self._place)

    def macros(self, name: str) -> list[Macro]:
        return self._namespaces.macros(name)

    def field(self, owner: Type, name: str) -> Type:
        return self._classes.field(owner, name) or UNKNOWN

    def variable(self, name: str) -> Type:
        if name == "this":
            return self._enclosing[0].pointer() if self._enclosing else UNKNOWN
        qualifier, _, own = name.replace(" ", "").rpartition("::")
        if qualifier and (named := self.type(qualifier)).family is not Family.FOREIGN:
            if named.family is Family.ENUM:
                return named.copied()
            return self._classes.field(named, own) or self.field(named, INCLUDED)
        for each in () if qualifier else self._enclosing:
            if found := self._classes.field(each, own):
                return found
        return self._namespaces.variable(parts_of(qualifier), own, self._place)
