"""Finds what a call means in one C++ function, by the scopes around it and the types of its object and arguments."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from vuleval.languages.c.linking import library, standard
from vuleval.languages.c.linking.context import Context
from vuleval.languages.c.linking.expressions import Atoms, atoms_of, called_with
from vuleval.languages.c.linking.files import IndexedFunction, Scope, parts_of
from vuleval.languages.c.linking.linkage import OUTSIDE, Resolution, settled
from vuleval.languages.c.linking.macros import Reference
from vuleval.languages.c.linking.members import VIRTUAL
from vuleval.languages.c.linking.overloads import Overload
from vuleval.languages.c.linking.types import PACK, UNKNOWN, Bindings, Family, Type, is_small, read_type
from vuleval.languages.c.linking.values import Values
from vuleval.languages.c.summaries import IMPLIED


class _Call(NamedTuple):
    name: str
    qualifier: str
    arity: int | None
    # Its template arguments, and its arguments if they could be told apart.
    explicit: Sequence[Type]
    arguments: Sequence[Atoms] | None
    # Names that `using` has brought into the block.
    usings: Sequence[Scope] = ()


class _Meaning(NamedTuple):
    overloads: Sequence[Overload] = ()
    # The class whose method or constructor it is.
    owner: Type | None = None
    is_constructor: bool = False
    # Functions that may be meant, although no rule says so.
    rivals: int = 0


class Caller(Context):
    @cached_property
    def _values(self) -> Values:
        return Values(self)

    def _read(self, reference: Reference) -> tuple[Type | None, _Call]:
        angles, written = called_with(reference.written)
        arguments, count = self._unpacked(written), reference.arity
        if written is not None and count is not None:
            count = None if arguments is None else len(arguments)
        usings = [parts_of(each) for each in reference.usings.split() if not each.endswith("::")]
        call = _Call(reference.name, reference.qualifier, count, self._explicit(f"f{angles}"), arguments, usings)
        return None if reference.receiver is None else self._values.object(atoms_of(reference.receiver)), call

    def has_open_owner(self, reference: Reference) -> bool:
        """Whether the class of the object or the qualifier is not known, or may be one of several specialisations."""
        if reference.receiver is None and not reference.qualifier.strip(":"):
            return False
        owner = self._read(reference)[0] or self.type(reference.qualifier)
        return not owner.is_known or bool(owner.records[1:] and not all(each.is_known for each in owner.arguments))

    def instance(self, reference: Reference, template: IndexedFunction) -> Bindings | None:
        """What the call makes of the template's parameters. Empty if it has rivals, and None if it is not meant."""
        home = self._classes.around(template.scope, template.file)
        if reference.receiver is not None and not home:
            return None
        owner, call = self._read(reference)
        owners = (pair[1] for each in ([owner] if owner else self._enclosing) for pair in self._classes.owners(each))
        if home and not call.qualifier and call.name != template.scope[-1] and set(home.records).isdisjoint(owners):
            return None
        meaning = self._meaning(owner, call)
        chosen = self._specialised(meaning, call)
        if not any(template in self._members.definitions(each, call.name) for each in chosen):
            return None
        if chosen[1:] or call.arity is None:
            return ()
        found = dict(self._members.overloads.instance(chosen[0], call.explicit, self._typed(call)).bindings)
        # A definition outside the class may give the parameters other names.
        names = (*(chosen[0].record.declared.generics if chosen[0].record else ()), *chosen[0].generics)
        own = self._members.defined(template)
        renamed = zip(own.generics[::-1], names[::-1], strict=False)
        found |= {new: found.get(name, UNKNOWN) for new, name in renamed}
        wanted = {*own.generics, *dict(own.place.bindings)}
        given = [(name, kind) for name, kind in found.items() if name in wanted and is_small(kind)]
        return tuple([(name, kind) for name, kind in given if kind.is_known or kind.name == PACK])

    def resolve(self, reference: Reference, made: Sequence[IndexedFunction]) -> Resolution:
        """`made` are the functions that a macro gives this name."""
        owner, call = self._read(reference)
        meaning = self._meaning(owner, call, made)
        if (
            not meaning.overloads
            and not meaning.rivals
            and (written := self._written_method(meaning.owner or owner, call, made))
        ):
            return settled(written)
        if owner and not meaning.overloads and not meaning.rivals:
            return OUTSIDE if reference.written == IMPLIED else self._by_name(owner, call)
        if meaning.rivals:
            return Resolution(rivals=meaning.rivals)
        chosen = self._specialised(meaning, call)
        if not meaning.owner:
            return self._namespaces.link(call.name, call.arity, chosen)
        functions = [function for each in chosen for function in self._members.definitions(each, call.name)]
        if not functions and len(self._members.named(meaning.owner, call.name)) == 1 and chosen:
            functions = [
                it
                for it in made
                if (kind := self._classes.around(it.scope, it.file)) and chosen[0].record in kind.records
            ]
        is_template = any(each.declared.arguments or each.declared.generics for each in meaning.owner.records)
        if any(each.signature != chosen[0].signature for each in chosen) or (is_template and len(set(functions)) > 1):
            return Resolution(rivals=max(len(chosen), len(functions)) if functions else 0)
        found = settled(self._linkage.nearest(list(dict.fromkeys(functions)))) if functions else OUTSIDE
        if (
            not chosen
            or call.qualifier
            or meaning.is_constructor
            or not self._members.is_virtual(meaning.owner, chosen[0], call.name)
            or not self._is_indirect(reference)
        ):
            return found
        others = [
            each
            for each in self._members.overriders(meaning.owner, chosen[0], call.name)
            if self._linkage.may_use(each.file)
        ]
        return Resolution(rivals=len(others) + len(functions)) if others else found._replace(is_virtual=True)

    def _written_method(
        self, owner: Type | None, call: _Call, made: Sequence[IndexedFunction]
    ) -> list[IndexedFunction]:
        """A macro that writes a method in a class leaves no declaration of it."""
        owners = [owner] if owner else [] if call.qualifier else self._enclosing
        classes = {each: self._classes.around(each.scope, each.file) for each in made}
        return [each for each, kind in classes.items() if kind and any(self._derives(own, kind) for own in owners)]

    def _specialised(self, meaning: _Meaning, call: _Call) -> Sequence[Overload]:
        if len(meaning.overloads) != 1:
            return meaning.overloads
        general = meaning.overloads[0]
        specials = (
            self._members.specials(general, call.name)
            if meaning.owner
            else self._namespaces.specials(general, call.name)
        )
        return (
            self._members.overloads.specialised(general, specials, call.explicit, self._typed(call))
            if specials
            else [general]
        )

    def _is_indirect(self, reference: Reference) -> bool:
        """Whether the object may be of a class that derives from its declared one."""
        receiver = reference.receiver
        if receiver is None or receiver == "this->":
            return self._function.definition.name.rpartition("::")[2].lstrip("~") not in self._place.scope[-1:]
        atoms = atoms_of(receiver)
        return atoms[-1:] != (".",) or not self._is_whole(atoms[:-1])

    def _is_whole(self, atoms: Atoms) -> bool:
        """A variable that is no reference."""
        if atoms[:1] == ("@copy",) or self._values.of(atoms).reference != "&":
            return len(atoms) == 2 or atoms[:1] != ("@copy",)
        if len(atoms) == 1 and atoms[0][0] == "`":
            return not self.type(atoms[0][1:-1]).reference
        owners = [self._values.object(atoms[:-1])] if atoms[-2:-1] in ((".",), ("->",)) else self._enclosing
        texts = (record.fields.get(atoms[-1]) for each in owners for _, record in self._classes.owners(each))
        return "&" not in next(filter(None, texts), "&" * (len(atoms) > 1))

    def _meaning(self, owner: Type | None, call: _Call, made: Sequence[IndexedFunction] = ()) -> _Meaning:
        named = self.type(call.qualifier) if call.qualifier not in ("", "::") else None
        if owner:
            return self._method(named._replace(const=owner.const) if named else owner, call)
        if not call.qualifier and call.name in self._own.generics:
            return _Meaning()
        if (
            self._classes.is_named(call.name)
            and (kind := self.type("::".join(call.usings[0] if call.usings else (call.qualifier, call.name)))).records
            and kind.records[0].scope[-1] == call.name
        ):
            hidden = not call.qualifier and any(
                self._members.named(each, call.name) and each.records != kind.records and not self._derives(each, kind)
                for each in self._enclosing
            )
            if not hidden and (
                self._classes.depth(self._place, kind.records[0].scope[:-1]) >= 0 or not self._namespaces.has(call.name)
            ):
                return self._constructor(kind, call)
        if named and (named.records or not named.is_known):
            const = any(each.const and self._derives(each, named) for each in self._enclosing[:1])
            return self._method(named.placed(const), call) if named.records else _Meaning(owner=named)
        for each in self._enclosing if not call.qualifier and not call.usings else ():
            if self._members.hides(each, call.name, lambda: self._namespaces.has(call.name)):
                return self._method(each, call)
            if self._classes.field(each, call.name):
                return _Meaning(owner=each)
        found = self._free(call, made)
        if not call.qualifier and self._namespaces.may_lose_to_base(call.name, found.overloads, self._enclosing):
            return _Meaning(rivals=len(found.overloads))
        return found

    def _typed(self, call: _Call) -> list[Type]:
        return [UNKNOWN] * (call.arity or 0) if call.arguments is None else list(map(self._values.of, call.arguments))

    def _best(self, overloads: Sequence[Overload], call: _Call, owner: Type | None = None) -> Sequence[Overload]:
        if call.arity is None:
            return overloads
        return self._members.overloads.best(overloads, call.explicit, self._typed(call), owner)

    def _method(self, owner: Type, call: _Call) -> _Meaning:
        named = self._members.named(owner, call.name)
        fitting = [each for each in named if each.takes(call.arity)]
        if not fitting:
            # The definition may add defaults.
            defined = [(each, it) for each in named for it in self._members.definitions(each, call.name)]
            fitting = [each for each, it in defined if self._members.defined(it).takes(call.arity)]
        best = self._best(fitting, call, owner) if fitting[1:] else fitting
        return _Meaning(best or fitting, owner, rivals=0 if fitting else len(named))

    def _constructor(self, kind: Type, call: _Call) -> _Meaning:
        named = [each for record in kind.records for each in self._members.own(kind, record, call.name)]
        fitting = [each for each in named if each.takes(call.arity)]
        if call.arity == 1 and fitting:
            copy = Overload(
                named[0].signature._replace(parameters=(f"const {call.name}&",), fewest=1, generics=()), named[0].place
            )
            # The compiler writes one that copies, unless the class has its own.
            value = self._typed(call)[0]
            if (
                self._derives(value, kind)
                and not value.pointers
                and not any(read_type(each.signature.parameters[0]).parts[-1:] == (call.name,) for each in fitting)
            ):
                fitting.append(copy)
        best = self._best(fitting, call._replace(explicit=())) if fitting[1:] else fitting
        return _Meaning(best or fitting, kind, is_constructor=True)

    def _free(self, call: _Call, made: Sequence[IndexedFunction]) -> _Meaning:
        if crowd := self._namespaces.crowd(call.name):
            return _Meaning(rivals=crowd)
        # A template sees what is declared where it is used.
        caller = None if self._place.bindings else self._function
        in_view, others = self._namespaces.named(call.name, call.qualifier, call.usings, self._place, made, caller)
        in_view, others = (
            self._namespaces.taking(call.name, call.arity, in_view),
            [each for each in others if each.takes(call.arity)],
        )
        is_common = call.name in standard.COMMON
        if not others and len(in_view) <= (not is_common):
            return _Meaning(in_view)
        values = self._typed(call)
        if others:
            homes = self._namespaces.homes_of(values)
            in_view += [each for each in others if any(self._namespaces.is_in(each, home) for home in homes)]
            if not all(value.is_known for value in values):
                # The arguments that are not known could bring those into view that take a type of their own namespace.
                hidden = [each for each in others if each not in in_view and self._namespaces.takes_own_type(each)]
                best = self._best([*in_view, *hidden], call) if hidden else ()
                if any(each in hidden for each in best):
                    return _Meaning(rivals=len(best))
        in_view = self._namespaces.declared(call.name, in_view)
        best = self._best(in_view, call)
        if not call.qualifier and self._namespaces.may_lose_to_library(call.name, best, values, self._place):
            return _Meaning(rivals=len(best))
        if best or is_common:
            return _Meaning(best)
        return _Meaning(in_view) if len(in_view) < 2 else _Meaning(rivals=len(in_view))

    def _by_name(self, owner: Type, call: _Call) -> Resolution:
        """The object's class is unknown, but the classes in view may have just one such method between them."""
        if owner.family is Family.LIBRARY:
            return OUTSIDE
        records = self._namespaces.records_with(call.name)
        named = [each for record in records for each in self._members.own(UNKNOWN, record, call.name)]
        fitting = [each for each in named if each.takes(call.arity)]
        # A class of the project may forward the call, as a smart pointer does; another library's class cannot.
        trusted = all(
            each.family is not Family.FOREIGN and each.family is not Family.LIBRARY
            for _, each in self._classes.ancestry(owner)
        )
        if len({each.record for each in fitting}) == 1 and trusted and call.name not in standard.METHODS:
            best = self._best(fitting, call) or fitting
            functions = self._members.definitions(best[0], call.name)
            is_virtual = not VIRTUAL.isdisjoint(best[0].signature.flags)
            if len(best) == len(functions) == 1:
                return Resolution(tuple(functions), is_virtual=is_virtual)
        return Resolution(rivals=len(fitting))

    def result(self, owner: Type | None, name: str, arguments: Sequence[Atoms]) -> Type:
        """Of a call, with `name` as it is written."""
        own, qualifier, explicit = name, "", self._explicit(name)
        if not name.startswith("operator"):
            if not (parts := read_type(name).parts):
                return UNKNOWN
            own, qualifier = (
                parts[-1],
                name[: name.rfind(f"{parts[-1]}<" if explicit else parts[-1])].strip().removesuffix("::"),
            )
        unpacked = self._unpacked(arguments) if own != "forward" else arguments
        call = _Call(own, qualifier, None if unpacked is None else len(unpacked), explicit, unpacked)
        if owner and not owner.is_known:
            return UNKNOWN
        meaning = self._meaning(owner, call)
        if meaning.overloads and not meaning.is_constructor:
            values = self._typed(call) if any(each.generics for each in meaning.overloads) else []
            first, *others = [self._members.overloads.result(each, explicit, values) for each in meaning.overloads]
            return first if all(first.is_same(each) and first.pointers == each.pointers for each in others) else UNKNOWN
        for _, base in self._classes.ancestry(owner) if owner else ():
            if owner and base.family is Family.LIBRARY:
                return library.result(base._replace(const=owner.const), own)
        if owner := owner or (meaning.owner if not qualifier and not meaning.is_constructor else None):
            return UNKNOWN if own == "operator()" else self._called_field(owner, own, arguments)
        if own == "shared_from_this" and self._enclosing:
            return library.function_result("make_shared", [self._enclosing[0]._replace(reference="")], ())
        if (
            qualifier in ("", "std", "::std", "std::ranges", "boost")
            and (found := library.function_result(own, explicit, self._typed(call))).is_known
        ):
            return found
        named = self.type(name)
        return (
            named.copied()
            if named.family in (Family.CLASS, Family.ENUM, Family.NUMBER) or named.name in library.NAMES
            else UNKNOWN
        )

    def _called_field(self, owner: Type, name: str, arguments: Sequence[Atoms]) -> Type:
        held = self._classes.field(owner, name)
        return self.result(held, "operator()", arguments) if held else UNKNOWN
