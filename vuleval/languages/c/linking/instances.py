"""Finds the arguments that a project gives to a C++ template, for those of its calls that depend on them.

They are read off the calls to it, and for a method that none calls, off the aliases and bases that name its class.
Tests do not count, and nor does a call that a macro hides.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from cachetools import LRUCache

from vuleval.languages.c.linking.calls import Caller
from vuleval.languages.c.linking.files import IndexedFunction, Scope, SourceFile, own_name, parts_of
from vuleval.languages.c.linking.includes import closeness
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.linkage import Linkage, Resolution
from vuleval.languages.c.linking.macros import Reference, reference_of
from vuleval.languages.c.linking.members import Members
from vuleval.languages.c.linking.namespaces import Namespaces
from vuleval.languages.c.linking.types import PACK, Bindings, is_small, read_type
from vuleval.languages.c.summaries import UnreadBody

# The nearest files and calls come first.
_MOST_FILES, _MOST_CALLS, _MOST_INSTANCES = 24, 400, 64
# Of templates that hand their parameters on.
_LONGEST_CHAIN = 4
_MOST_VIEWS, _MOST_CALLERS = 64, 2048
# After so many instances or calls that tell nothing, the others will not either.
_MOST_IN_VAIN, _MOST_CALLS_IN_VAIN = 6, 48
_MOST_HANDING, _MOST_HANDED = 16, 128


class _Site(NamedTuple):
    function: IndexedFunction
    call: Reference


def opened_at(call: Reference) -> tuple[Scope, ...]:
    return tuple([parts_of(each) for each in call.usings.split() if each.endswith("::")])


class Instances:
    def __init__(self, index: Index, members: Members) -> None:
        self._index, self.members = index, members
        self._views: LRUCache[SourceFile, Namespaces] = LRUCache(_MOST_VIEWS)
        self._generic = lru_cache(_MOST_CALLERS)(lambda it, opened: Caller(self.namespaces(it.file), it, opened))
        self._direct: dict[IndexedFunction, tuple[list[Bindings], list[_Site]]] = {}
        self._all: dict[tuple[IndexedFunction, int], list[Bindings]] = {}

    def namespaces(self, file: SourceFile) -> Namespaces:
        if file not in self._views:
            self._views[file] = Namespaces(self._index, self.members, Linkage(self._index, file), file)
        return self._views[file]

    def resolve(self, call: Reference, template: IndexedFunction, made: Sequence[IndexedFunction]) -> Resolution | None:
        """To all that the call means in any instance. None if it could be told in none."""
        found: list[Resolution] = []
        for given in self._of(template):
            found.append(self._caller(_Site(template, call), given).resolve(call, made))
            if len(found) == _MOST_IN_VAIN and not any(each.functions for each in found):
                break
        for is_virtual in (False, True):
            functions = {it: None for each in found if each.is_virtual == is_virtual for it in each.functions}
            if others := tuple([each for each in functions if each != template]):
                return Resolution(others, is_virtual=is_virtual)
        return None

    def _caller(self, site: _Site, given: Bindings = ()) -> Caller:
        return Caller(self.namespaces(site.function.file), site.function, opened_at(site.call), given)

    def _of(self, template: IndexedFunction, chain: int = _LONGEST_CHAIN) -> list[Bindings]:
        if (key := (template, chain)) not in self._all:
            found, open_sites = self._called(template)
            handed = (
                self._caller(site, given).instance(site.call, template)
                for site in (open_sites if chain > 1 and len(found) < _MOST_INSTANCES else ())
                for given in self._of(site.function, chain - 1)
            )
            self._all[key] = list(dict.fromkeys([*found, *filter(None, islice(handed, _MOST_HANDED))]))[
                :_MOST_INSTANCES
            ]
        return self._all[key]

    def _called(self, template: IndexedFunction) -> tuple[list[Bindings], list[_Site]]:
        """What its calls give it by themselves, and the calls that wait for an instance of their own function."""
        if template not in self._direct:
            found: dict[Bindings, None] = {}
            open_sites: list[_Site] = []
            in_vain = 0
            for site in islice(self._sites(template), _MOST_CALLS):
                caller = self._generic(site.function, opened_at(site.call))
                given = caller.instance(site.call, template)
                in_vain = 0 if given and given not in found else in_vain + 1
                found |= {given: None} if given else {}
                if given is not None and caller.is_generic and not (given and self._is_whole(template, site, given)):
                    open_sites.append(site)
                if len(found) == _MOST_INSTANCES or in_vain == _MOST_CALLS_IN_VAIN:
                    break
            named = () if found else islice(self._of_class(template), _MOST_INSTANCES)
            self._direct[template] = [*found, *named], open_sites[:_MOST_HANDING]
        return self._direct[template]

    def _is_whole(self, template: IndexedFunction, site: _Site, given: Bindings) -> bool:
        has_pack = any(kind.name == PACK and not all(it.is_known for it in kind.arguments) for _, kind in given)
        return not has_pack and not self._caller(_Site(template, site.call), given).is_generic

    def _of_class(self, method: IndexedFunction) -> Iterator[Bindings]:
        classes = self.members.classes
        owner = classes.around(method.scope, method.file)
        if not owner or not (names := owner.records[0].declared.generics):
            return
        name, left, own = method.scope[-1], _MOST_FILES, self.members.defined(method).signature
        # A definition outside the class gives the parameters names of its own.
        is_inside = own in owner.records[0].methods.get(own_name(method.definition.name), ())
        renamed = [] if is_inside or "special" in own.flags else list(zip(own.generics, names, strict=False))
        for file in self._includers(method.file, self._index.class_paths.candidates(name)):
            texts = [(new, old) for new, old, _ in file.summary.aliases]
            texts += [(each.name, base) for each in file.summary.classes for base in each.bases]
            texts = [(new, old) for new, old in texts if read_type(old).parts[-1:] == (name,)]
            for new, old in texts:
                kind = classes.type(old, classes.place(parts_of(new)[:-1], file))
                given = {key: it for key, it in kind.bindings if key in names and it.is_known and is_small(it)}
                if given and kind.records == owner.records:
                    yield (*given.items(), *[(it, given[key]) for it, key in renamed if key in given])
            if not (left := left - bool(texts)):
                return

    def _sites(self, template: IndexedFunction) -> Iterator[_Site]:
        name, left = own_name(template.definition.name), _MOST_FILES
        for file in self._includers(
            template.file, self._index.concordance.writers(name) if name.isidentifier() else ()
        ):
            sites = [
                _Site(user, reference_of(call))
                for user in file.functions()
                if not isinstance(body := user.definition.body, UnreadBody) or name in body.words
                for call in self._index.body(user).calls
                if call.name == name
            ]
            yield from dict.fromkeys(sites)
            if not (left := left - bool(sites)):
                return

    def _includers(self, home: SourceFile, paths: Iterable[str]) -> Iterator[SourceFile]:
        """The file itself, and then those of the paths that see it, from the nearest."""
        yield home
        includes, places = self._index.includes, self._index.includes.places
        others = {path for path in paths if path in places and places[path].auxiliary == home.auxiliary}
        others = others - {home.path} if home.header else set()
        for path in sorted(sorted(others), key=lambda path: closeness(home, places[path]), reverse=True):
            if home.path in includes.unit(path) and (file := self._index.files[path]).cpp:
                yield file
