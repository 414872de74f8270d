"""Callers and callees in one snapshot. Both are read off the same resolution of each call."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from vuleval.languages.c.linking.classes import Classes
from vuleval.languages.c.linking.files import IndexedFunction, Scope, SourceFile, made_by_macro, own_name
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.macros import Expander, Expansion, Reference
from vuleval.languages.c.linking.resolver import Resolution, Resolver
from vuleval.languages.c.summaries import Call, Mentions

# First and last line of a call expression, in the caller's file.
Span = tuple[int, int]


class Unresolved(NamedTuple):
    name: str
    # How many of the project's definitions it could mean; 0 for a macro that was too large to follow.
    definitions: int


class Links(NamedTuple):
    callees: dict[IndexedFunction, list[Span]]
    unresolved: dict[Unresolved, list[Span]]


class _View:
    """What is remembered about one file while the snapshot stands."""

    def __init__(self, index: Index, file: SourceFile, classes: Classes) -> None:
        self._index, self._file = index, file
        self._resolver = Resolver(index, classes, file)
        # The macros that have rivals for their names, so that the place of a use matters.
        self._contested = file.redefined | (file.macros.keys() & index.function_paths.keys())
        self._redefinitions = sorted(macro.line for name in self._contested for macro in file.macros[name])
        self._expanders: dict[int, Expander] = {}
        self._resolutions: dict[tuple[Reference, Scope], Resolution] = {}

    def expander(self, line: int) -> Expander:
        stretch = bisect_right(self._redefinitions, line)
        if stretch not in self._expanders:
            self._expanders[stretch] = Expander(self._index, self._file, line, self._contested)
        return self._expanders[stretch]

    def resolve(self, reference: Reference, scope: Scope, aliases: list[IndexedFunction]) -> Resolution:
        if not (found := self._resolutions.get(key := (reference, scope))):
            candidates = self._index.functions(reference.name) + aliases
            found = self._resolutions[key] = self._resolver.resolve(reference, scope, candidates)
        return found


class Linker:
    """Good until the index changes."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._classes = Classes(index)
        self._views: dict[SourceFile, _View] = {}

    def links(self, function: IndexedFunction) -> Links:
        """What a function calls."""
        return self._link(function, *self._index.uses(function, self._names_of_interest(function)))

    def _names_of_interest(self, function: IndexedFunction) -> Iterator[str]:
        """Those in an unread body that could give it a link."""
        index, plain = self._index, self._index.plain(function)
        assert plain is not None
        for name in plain.applied:
            if name in index.macro_paths or name in index.function_paths or name in self._made_names:
                yield name
        for name in index.triggers.wordy(plain.words) - plain.applied:
            found = self._view(function.file).expander(function.definition.end_line).expand(name, ())
            if found.references or found.cut_short:
                yield name

    def callers(
        self, targets: Collection[IndexedFunction], linked: Mapping[IndexedFunction, Links] | None = None
    ) -> dict[IndexedFunction, dict[IndexedFunction, list[Span]]]:
        """For each target, the functions that call it. Only calls that could reach a target are resolved.

        Functions that are `linked` already are not searched, which mostly spares the targets' own files.
        """
        files, includes, linked = self._index.files, self._index.includes, linked or {}
        found: dict[IndexedFunction, dict[IndexedFunction, list[Span]]] = {target: {} for target in targets}
        for caller, links in linked.items():
            for callee in found.keys() & links.callees:
                found[callee][caller] = links.callees[callee]
        counts = Counter(function.file for function in linked)
        done = {file for file, count in counts.items() if count == len(file.summary.definitions)}
        # A static function of a file that nothing includes can be called only in that file's unit.
        groups: dict[str | None, set[IndexedFunction]] = {}
        for target in targets:
            private = target.definition.static and not includes.may_be_included(target.file.path)
            groups.setdefault(target.file.path if private else None, set()).add(target)
        for home, group in groups.items():
            near = map(files.__getitem__, includes.unit(home)) if home else files.values()
            left = [file for file in near if file.positions and file not in done]
            for caller, links in self._search(group, left) if left else ():
                for callee in group.intersection(links.callees):
                    found[callee][caller] = links.callees[callee]
        return found

    def _search(
        self, targets: set[IndexedFunction], files: Sequence[SourceFile]
    ) -> Iterator[tuple[IndexedFunction, Links]]:
        """Possible callers, each with at least its links to the targets."""
        names = {own_name(target.definition.name) for target in targets}
        names |= {alias for alias, functions in self._aliases.items() if not targets.isdisjoint(functions)}
        names |= {made[0] for name in names if (made := made_by_macro(name))}
        leads, macros = self._index.triggers.leads(names), self._index.macro_paths
        written = {name.lstrip("~") for name in leads.names} | leads.names | leads.pasters
        for caller, hits in [user for file in files for user in file.users(written)]:
            all_calls, all_mentions = self._index.uses(caller, hits)
            calls = [call for call in all_calls if leads.admit(call, call.name in macros)]
            mentions = tuple([mention for mention in all_mentions if mention[0] in leads.names])
            if calls or mentions:
                yield caller, self._link(caller, calls, mentions)

    def _link(self, caller: IndexedFunction, calls: Sequence[Call], mentions: Mentions) -> Links:
        definition, macros, functions = caller.definition, self._index.macro_paths, self._index.function_paths
        view = self._view(caller.file)
        expander = view.expander(definition.end_line)
        scope = caller.scope
        start, aliases = definition.start_line, self._aliases
        # A function mostly calls a few things many times, so each is resolved once for all its places.
        places: dict[Reference, list[Span]] = {}
        links = Links({}, {})

        def add_expansion(name: str, expansion: Expansion, span: Span, call: Call | None = None) -> None:
            if expansion.cut_short:
                links.unresolved.setdefault(Unresolved(name, 0), []).append(span)
            for reference in expansion.references:
                if reference.name in functions or reference.name in aliases:
                    if call is None:
                        places.setdefault(reference, []).append(span)
                    elif not _is_local(reference.name, call, self._index, caller):
                        places.setdefault(_as_written(reference, call), []).append(span)

        for call in calls:
            name, first, last, arguments, qualifier, receiver = call
            span = start + first, start + last
            if name in macros or "(" in name:
                made = made_by_macro(name) if "(" in name else None
                lists = (made[1], arguments or ()) if made else (arguments or (),)
                add_expansion(name, expander.expand(made[0] if made else name, lists), span, call)
            elif name in functions or name in aliases:
                reference = Reference(name, None if arguments is None else len(arguments), qualifier, receiver)
                places.setdefault(reference, []).append(span)
        for name, offsets in mentions:
            if name in macros and ((expansion := expander.expand(name, ())).references or expansion.cut_short):
                for offset in offsets:
                    add_expansion(name, expansion, (start + offset, start + offset))
        for reference, spans in places.items():
            callees, rivals = view.resolve(reference, scope, aliases.get(reference.name, []))
            if rivals:
                links.unresolved.setdefault(Unresolved(reference.name, rivals), []).extend(spans)
            # A function is not its own dependency, and neither are its variants.
            elif caller not in callees:
                for callee in callees:
                    links.callees.setdefault(callee, []).extend(spans)
        return links

    def _view(self, file: SourceFile) -> _View:
        if file not in self._views:
            self._views[file] = _View(self._index, file, self._classes)
        return self._views[file]

    @cached_property
    def _made_names(self) -> set[str]:
        """What a call to a function that is defined as `PREFIX(name)` may begin with."""
        return {*self._aliases, *(name.partition("(")[0] for name in self._index.made_name_paths)}

    @cached_property
    def _aliases(self) -> dict[str, list[IndexedFunction]]:
        """The names that the compiler gives to functions defined as `PREFIX(name)`."""
        aliases: dict[str, list[IndexedFunction]] = {}
        for name in sorted(self._index.made_name_paths):
            made = made_by_macro(name)
            if not made or made[0] not in self._index.macro_paths:
                continue
            for function in self._index.functions(name):
                expander = self._view(function.file).expander(function.definition.start_line)
                for alias in expander.names_made(*made):
                    aliases.setdefault(alias, []).append(function)
        return aliases


def _as_written(reference: Reference, call: Call) -> Reference:
    """Restores what the expander is not told: the call's own qualifier and object, and a count that is unknown."""
    if call.arguments is None:
        reference = reference._replace(arity=None)
    if (call.qualifier or call.receiver is not None) and reference.receiver is None and not reference.qualifier:
        return reference._replace(qualifier=call.qualifier, receiver=call.receiver)
    return reference


def _is_local(name: str, call: Call, index: Index, caller: IndexedFunction) -> bool:
    """Whether a name that is handed to a macro is the caller's own variable, and so no function."""
    if name == call.name or name not in (call.arguments or ()):
        return False
    return all(name != used[0] for uses in index.body(caller) for used in uses)
