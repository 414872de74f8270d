"""Callers and callees in one snapshot. Both are read off the same resolution of each call."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property
from typing import NamedTuple

from vuleval.languages.c.linking.classes import Classes
from vuleval.languages.c.linking.clues import Clue, clues_to, is_private, seen_from, suspect_macros, suspects
from vuleval.languages.c.linking.files import IndexedFunction, SourceFile, made_by_macro, own_name
from vuleval.languages.c.linking.generated import ByName, Generated, merged
from vuleval.languages.c.linking.includes import closeness
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.instances import Instances
from vuleval.languages.c.linking.macros import Expander, Expansion, Reference, reference_of, with_arguments_of
from vuleval.languages.c.linking.members import Members
from vuleval.languages.c.linking.neighbours import Neighbours
from vuleval.languages.c.linking.reach import may_reach
from vuleval.languages.c.linking.resolver import Resolver
from vuleval.languages.c.linking.survey import word_of
from vuleval.languages.c.summaries import IMPLIED, Call, Mentions

# A function keeps this many callers, the nearest ones. Neither its label nor theirs has a say in that.
MOST_CALLERS = 1000
_MOST_VIEWS = 64
# With more to search, most may well mean a namesake, and it pays to ask that first.
_MANY_FILES = 300

# First and last line of a call expression, in the caller's file.
Span = tuple[int, int]


class Unresolved(NamedTuple):
    name: str
    # How many of the project's definitions it could mean; 0 for a macro that was too large to follow.
    definitions: int


class Links(NamedTuple):
    callees: dict[IndexedFunction, list[Span]]
    unresolved: dict[Unresolved, list[Span]]
    # The callees that some call reaches directly, and not as a virtual method.
    direct: set[IndexedFunction]


Callers = dict[IndexedFunction, list[Span]]


class _View:
    """What is remembered about one file while the snapshot stands."""

    def __init__(self, index: Index, file: SourceFile, instances: Instances) -> None:
        self._index, self._file = index, file
        self.resolver = Resolver(index, instances, file)
        # The macros that have rivals for their names, so that the place of a use matters.
        self._contested = file.redefined | set(filter(index.function_paths.__contains__, file.macros))
        self._redefinitions = sorted(macro.line for name in self._contested for macro in file.macros[name])
        self.expanders: dict[int, Expander] = {}
        self.generated = Generated(index, file, self.expander)
        self.written: ByName | None = None

    def expander(self, line: int) -> Expander:
        stretch = bisect_right(self._redefinitions, line)
        if stretch not in self.expanders:
            self.expanders[stretch] = Expander(self._index, self._file, line, self._contested)
        return self.expanders[stretch]


class Linker:
    """Good until the index changes."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._instances = Instances(index, Members(Classes(index)))
        self._in_headers: dict[str, ByName] = {}
        self._views: dict[SourceFile, _View] = {}
        self._nearby = Neighbours(index, lambda file: self._view(file).generated).functions

    def links(self, function: IndexedFunction) -> Links:
        """What a function calls."""
        return self._link(function, *self._index.uses(function, self._names_of_interest(function)))

    def functions(self, file: SourceFile) -> list[IndexedFunction]:
        """With those that macros write, in the order of the file."""
        generated = self._view(file).generated.functions() if file.summary.macro_uses else ()
        return sorted([*file.functions(), *generated], key=lambda function: function.definition.start_byte)

    def _names_of_interest(self, function: IndexedFunction) -> Iterator[str]:
        """Those in an unread body that could give it a link."""
        index, plain = self._index, self._index.plain(function)
        assert plain is not None
        known, generated = index.concordance, self._written(function.file)
        for name in plain.applied:
            is_known = known.may_be_macro(name) or known.may_be_function(name)
            if is_known or name in self._aliases or name in generated or self._nearby(function.file, name):
                yield name
        for name in set(filter(known.may_be_wordy, plain.words)) - plain.applied:
            found = self._view(function.file).expander(function.definition.end_line).expand(name, ())
            if found.references or found.cut_short:
                yield name

    def callers(
        self,
        targets: Collection[IndexedFunction],
        linked: Mapping[IndexedFunction, Links] | None = None,
        most: int | None = None,
    ) -> dict[IndexedFunction, Callers]:
        """For each target, the functions that call it, or the first `most` of them.

        Those in its own file come first, and then those in ever farther folders. Only calls that could reach a target
        are resolved. Functions that are `linked` already are not searched, which mostly spares the targets' own files.
        """
        found: dict[IndexedFunction, Callers] = {target: {} for target in targets}
        counts = Counter(function.file for function in linked or ())
        done = {file.path: file for file, count in counts.items() if count == len(file.summary.definitions)}
        for home in dict.fromkeys(target.file for target in targets):
            wanting = {target for target in targets if target.file is home}
            names = self._names_of(wanting)
            clues, places = clues_to(self._index, home, names, done.keys()), self._index.includes.places
            for path in sorted(
                sorted(clues.keys() | done.keys()),
                key=lambda path: (path == home.path, closeness(home, places[path])),
                reverse=True,
            ):
                if linked and path in done:
                    calling: Iterable[tuple[IndexedFunction, Links]] = (
                        (it, linked.get(it) or self.links(it)) for it in self.functions(done[path])
                    )
                else:
                    sought = wanting & {target for clue in clues[path] for target in clue.targets}
                    if len(clues) > _MANY_FILES:
                        sought = {target for target in sought if may_reach(self._index, path, target)}
                    useful = [clue for clue in clues[path] if not sought.isdisjoint(clue.targets)]
                    calling = self._search(path, useful, names.keys())
                for caller, links in calling:
                    for callee in wanting.intersection(links.callees):
                        found[callee][caller] = links.callees[callee]
                        if len(found[callee]) == most:
                            wanting.remove(callee)
        return found

    def is_private(self, function: IndexedFunction) -> bool:
        return is_private(self._index, function)

    def _names_of(self, targets: Set[IndexedFunction]) -> dict[str, list[IndexedFunction]]:
        """The words that a call to each may come to."""
        names = defaultdict(list)
        for target in targets:
            name = own_name(target.definition.name)
            made = made_by_macro(name)
            names[word_of(name)].append(target)
            names[IMPLIED] += [target] * (name in ("begin", "end") and bool(target.scope))
            for alias, position in self._made_in(target.file.path) if made else ():
                names[alias] += [target] * (position == target.position)
        return {name: own for name, own in names.items() if own}

    def _search(self, path: str, clues: Sequence[Clue], sought: Set[str]) -> Iterator[tuple[IndexedFunction, Links]]:
        """Possible callers, each with at least its links to the clues' targets, whose words are `sought`."""
        index = self._index
        if not (clues := seen_from(index, path, clues)):
            return
        file = index.files[path]
        for caller, uses in suspects(index, file, clues):
            yield caller, self._link(caller, *uses, sought)
        macros = suspect_macros(file, clues)
        for caller in self._view(file).generated.functions(macros) if macros else ():
            yield caller, self._link(caller, *index.body(caller), sought)

    def _link(
        self, caller: IndexedFunction, calls: Sequence[Call], mentions: Mentions, only: Set[str] | None = None
    ) -> Links:
        definition, known = caller.definition, self._index.concordance
        view = self._view(caller.file)
        expander = view.expander(definition.end_line)
        start, aliases, written = definition.start_line, self._aliases, self._written(caller.file)
        # A function mostly calls a few things many times, so each is resolved once for all its places.
        places: dict[Reference, list[Span]] = {}
        links = Links({}, {}, set())

        def is_defined(name: str) -> bool:
            if only is not None and word_of(name) not in only:
                return False
            if name in caller.file.positions or name in aliases or name in written:
                return True
            is_spelled = known.may_be_function(name) and name in self._index.function_paths
            return is_spelled or bool(self._nearby(caller.file, name))

        def add_expansion(name: str, expansion: Expansion, span: Span, call: Call | None = None) -> None:
            if expansion.cut_short:
                links.unresolved.setdefault(Unresolved(name, 0), []).append(span)
            for reference in expansion.references:
                if is_defined(reference.name):
                    if call is None:
                        places.setdefault(reference, []).append(span)
                    elif not _is_local(reference.name, call, self._index, caller):
                        places.setdefault(_as_written(reference, call), []).append(span)

        for call in calls:
            name, first, last, arguments = call[:4]
            span = start + first, start + last
            made = made_by_macro(name) if "(" in name else None
            if made or (name == word_of(name) and expander.visible(name)):
                lists = (made[1], arguments or ()) if made else (arguments or (),)
                add_expansion(name, expander.expand(made[0] if made else name, lists), span, call)
            elif is_defined(name):
                places.setdefault(reference_of(call), []).append(span)
        for name, offsets in mentions:
            if known.may_be_wordy(name) and (
                (expansion := expander.expand(name, ())).references or expansion.cut_short
            ):
                for offset in offsets:
                    add_expansion(name, expansion, (start + offset, start + offset))
        for reference, spans in places.items():
            named = [IndexedFunction(self._index.files[path], at) for path, at in aliases.get(reference.name, ())]
            named += written.get(reference.name, ())
            if not named and reference.name not in caller.file.positions:
                named = self._nearby(caller.file, reference.name)
            callees, rivals, is_virtual = view.resolver.resolve(reference, caller, named)
            if rivals:
                links.unresolved.setdefault(Unresolved(reference.name, rivals), []).extend(spans)
            # A function is not its own dependency, and neither are its variants.
            elif caller not in callees:
                links.direct.update(() if is_virtual else callees)
                for callee in callees:
                    links.callees.setdefault(callee, []).extend(spans)
        return links

    def _written(self, file: SourceFile) -> ByName:
        """The functions that macros write in the file, and in C++ also in its headers."""
        view = self._view(file)
        if view.written is None:
            paths = sorted(self._index.includes.unit(file.path) - {file.path}) if file.cpp else []
            for header in (self._index.files[path] for path in paths if path not in self._in_headers):
                self._in_headers[header.path] = (
                    self._view(header).generated.by_name if header.summary.macro_uses else {}
                )
            view.written = merged([view.generated.by_name, *map(self._in_headers.__getitem__, paths)])
        return view.written

    def _view(self, file: SourceFile) -> _View:
        if file not in self._views:
            if len(self._views) >= _MOST_VIEWS:
                del self._views[next(iter(self._views))]
            self._views[file] = _View(self._index, file, self._instances)
        return self._views[file]

    @cached_property
    def _aliases(self) -> dict[str, list[tuple[str, int]]]:
        """The names that the compiler gives to functions defined as `PREFIX(name)`, with their paths and positions."""
        aliases: dict[str, list[tuple[str, int]]] = {}
        for path in filter(self._index.includes.places.__contains__, self._index.making_names):
            for alias, position in self._made_in(path):
                aliases.setdefault(alias, []).append((path, position))
        return aliases

    def _made_in(self, path: str) -> list[tuple[str, int]]:
        index = self._index
        if (known := index.made[path]).aliases is None:
            file, aliases, view = index.files[path], [], None
            for name, positions in file.positions.items():
                for position in positions if (made := made_by_macro(name)) else ():
                    view = view or _View(index, file, self._instances)
                    expander = view.expander(file.summary.definitions[position].start_line)
                    if made and expander.visible(made[0]):
                        aliases += [(alias, position) for alias in expander.names_made(*made)]
            for expander in view.expanders.values() if view else ():
                index.made.rests_on(path, expander.consulted)
            known.aliases = aliases
        return known.aliases


def _as_written(reference: Reference, call: Call) -> Reference:
    """Restores what the expander is not told: the call's own qualifier and object, and a count that is unknown."""
    if call.arguments is None:
        reference = reference._replace(arity=None)
    if reference.written:
        reference = with_arguments_of(reference, call)
    if (call.qualifier or call.receiver is not None) and reference.receiver is None and not reference.qualifier:
        return reference._replace(qualifier=call.qualifier, receiver=call.receiver)
    return reference


def _is_local(name: str, call: Call, index: Index, caller: IndexedFunction) -> bool:
    """Whether a name that is handed to a macro is the caller's own variable, and so no function."""
    if name == call.name or name not in (call.arguments or ()):
        return False
    return all(name != used[0] for uses in index.body(caller) for used in uses)
