"""Runs macros backwards: what must a function write for it to end in a call to a given name?

The answer may hold too much, as it takes in every version of every macro. It only narrows the search for callers; the
linker decides.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, lru_cache, reduce
from operator import and_
from typing import NamedTuple

from cachetools import LRUCache

from vuleval.languages.c.linking.concordance import Concordance
from vuleval.languages.c.linking.pastes import ARGUMENT, Pastes, Shape
from vuleval.languages.c.linking.survey import Kind
from vuleval.languages.c.linking.templates import Use, uses_of
from vuleval.languages.c.summaries import Macro

Names = frozenset[str]
# A macro's name, and whether it may make its call with no arguments after it.
_Named = tuple[str, bool]

# The ways to cut a name grow as a power of the number of its pieces.
_MOST_PIECES = 4
# Where more macros than this rest on one that hands on a paster or a list, its name is a common word by chance.
_MOST_ABOVE = 200
_MOST_WRITERS = 500_000
_REMEMBERED = 1 << 15
_WRITTEN = (Kind.IN_BODY, Kind.OUTSIDE, Kind.IN_MACRO)


class Lead(NamedTuple):
    """A function has to write one of `names`, and one of each of the `arguments`."""

    names: Names
    arguments: tuple[Names, ...] = ()
    # The file with the macro that makes the call, which the function has to see.
    home: str | None = None


class Triggers:
    def __init__(self, concordance: Concordance) -> None:
        self._concordance = concordance
        self.leads = lru_cache(_REMEMBERED)(self._leads)
        self._users = lru_cache(_REMEMBERED)(self._find_users)
        self._pasted = lru_cache(_REMEMBERED)(self._find_pasted)
        self._spellings = lru_cache(_REMEMBERED)(self._find_spellings)
        self._is_written = lru_cache(4 * _REMEMBERED)(lambda word: any(concordance.has(it, word) for it in _WRITTEN))
        self._loose = lru_cache(_REMEMBERED)(self._find_loose)
        self._bits = lru_cache(4096)(concordance.writing)
        self._family = lru_cache(1024)(self._find_family)
        self._writers: LRUCache[Names, Mapping[str, list[str]]] = LRUCache(_MOST_WRITERS, lambda found: len(found) + 4)

    def _leads(self, name: str) -> list[Lead]:
        roots: dict[str | None, set[_Named]] = defaultdict(set)
        for path, macro in self._callers(name, False):
            roots[path].add((macro.name, macro.parameters is None))
        leads = [Lead(frozenset([name]))]
        for lead in self._pasted(name, True):
            if lead.arguments:
                leads.append(lead)
            else:
                roots[None].update((each, True) for each in lead.names)
        for home, macros in roots.items():
            leads += [Lead(lead.names, lead.arguments, home) for lead in self._family(frozenset(macros))]
        return leads

    def writers(self, lead: Lead) -> Mapping[str, list[str]]:
        """The files that may follow it, each with those of its names that it may write."""
        if not lead.arguments:
            return self._writing(lead.names)
        if not (bits := reduce(and_, map(self._bits, (lead.names, *lead.arguments)))):
            return {}
        named = self._writing(lead.names)
        return {path: named[path] for path in self._concordance.paths_in(bits)}

    def _writing(self, names: Names) -> Mapping[str, list[str]]:
        if (found := self._writers.get(names)) is None:
            found = {}
            for name in names:
                for path in self._concordance.writers(name):
                    found.setdefault(path, []).append(name)
            if len(found) < _MOST_WRITERS // 2:
                self._writers[names] = found
        return found

    def _find_users(self, name: str) -> list[tuple[str, Macro]]:
        """The other macros that use the name, with their files."""
        return [
            (path, macro)
            for path, macro in self._concordance.macros(Kind.IN_MACRO, name)
            if macro.name != name and any(use.word == (name,) for use in uses_of(macro.parameters, macro.body))
        ]

    def _callers(self, name: str, is_bare: bool) -> Iterator[tuple[str, Macro]]:
        """Its users, less those in which it can only be a variable."""
        for path, macro in self._users(name):
            if is_bare or any(self._may_call(use, name) for use in uses_of(macro.parameters, macro.body)):
                yield path, macro

    def _may_call(self, use: Use, name: str) -> bool:
        if use.word == (name,) and (use.lists or use.last):
            return True
        first, *others = use.word
        is_macro = bool(others) or isinstance(first, int) or self._concordance.may_be_macro(first)
        return any((name,) in words for words in use.lists) and is_macro

    def _above(self, names: Collection[str]) -> dict[str, list[Macro]]:
        """These names, and the macros that use them at any depth, each with the definitions that do."""
        found: dict[str, list[Macro]] = {name: [] for name in names}
        for name in (waiting := list(found)):
            if len(found) > len(names) + _MOST_ABOVE:
                return {name: [] for name in names}
            is_bare = not found[name] or any(macro.parameters is None for macro in found[name])
            for _, macro in self._callers(name, is_bare):
                waiting += [macro.name] * (macro.name not in found)
                found.setdefault(macro.name, []).append(macro)
        return found

    def _find_family(self, macros: frozenset[_Named]) -> list[Lead]:
        """What leads to any of these."""
        family, fresh, leads = set[_Named](), set(macros), set[Lead]()
        while fresh:
            family |= fresh
            pasted = {lead for name, _ in fresh for lead in self._pasted(name, False)}
            leads.update(lead for lead in pasted if lead.arguments)
            fresh = {(macro.name, macro.parameters is None) for each in fresh for _, macro in self._callers(*each)}
            fresh.update((name, True) for lead in pasted if not lead.arguments for name in lead.names)
            fresh -= family
        return [Lead(frozenset(name for name, _ in family)), *leads]

    @cached_property
    def _pastes(self) -> Pastes:
        return Pastes(self._concordance, self._users)

    def _fillings(self, shape: Shape, name: str) -> Iterator[tuple[Names, ...]]:
        found = shape.fillings(name, self._is_written) if shape.pieces.count(ARGUMENT) <= _MOST_PIECES else [()]
        return (tuple(map(self._spellings, arguments)) for arguments in found)

    def _find_pasted(self, name: str, is_function: bool) -> list[Lead]:
        """A macro's name has to get some of its letters from the macro that pastes it, or all would lead to all."""
        leads = []
        for shape in self._pastes.shapes(name):
            for arguments in self._fillings(shape, name) if is_function or shape.has_letters else ():
                leads.append(Lead(shape.macros, arguments))
                leads += [Lead(names, tuple(filter(own.isdisjoint, arguments))) for names, own in self._loose(shape)]
        return leads

    def _find_loose(self, shape: Shape) -> list[tuple[Names, Names]]:
        """Macros that reach the shape's without calling them by name, and the words that they may give as arguments."""
        seeds = {
            name: [macro for _, macro in self._concordance.macros(Kind.MACRO, name) if macro.name == name]
            for name in shape.handing_on.union(*map(self._choosing, shape.macros if ARGUMENT in shape.pieces else ()))
        }
        found = []
        for name, own in seeds.items():
            family = self._above([name])
            words = {word for macros in (own, *family.values()) for macro in macros for word in macro.body}
            found.append((frozenset(family), frozenset(words)))
        return found

    def _choosing(self, macro: str) -> Iterator[str]:
        """Those that pick it by a number, as `#define DO(n, x) DO_##n(x)` picks `DO_2`."""
        for shape in self._pastes.shapes(macro) if macro[-1].isdigit() else ():
            if shape.head.strip("_") and () in shape.fillings(macro, lambda _: False):
                yield from shape.macros

    def _find_spellings(self, argument: str) -> Names:
        """What a function may write to have it given to a macro: itself, a macro for it, or a list that has it."""
        concordance, names, lists = self._concordance, [argument], set()
        for name in names:
            for _, macro in concordance.macros(Kind.GIVEN, name):
                if macro.parameters is None and macro.body == (name,):
                    names += [macro.name] * (macro.name not in names)
                elif any(
                    isinstance(use.word[0], int) and any((name,) in words for words in use.lists)
                    for use in uses_of(macro.parameters, macro.body)
                ):
                    lists.add(macro.name)
        return frozenset([*names, *self._above(lists)])
