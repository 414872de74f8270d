"""Chooses among functions of one name by the files that they stand in, as the compiler and the linker would."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from vuleval.languages.c.linking import standard
from vuleval.languages.c.linking.files import IndexedFunction, SourceFile
from vuleval.languages.c.linking.includes import closeness
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.macros import is_static, macro_homes
from vuleval.languages.c.linking.ports import ports_for
from vuleval.languages.c.summaries import signature_in


class Resolution(NamedTuple):
    """Nothing in either field means that the call leaves the project."""

    # One function; or its variants, in several `#if` branches or in the files for several systems.
    functions: tuple[IndexedFunction, ...] = ()
    # If the call is unresolved, how many definitions it could mean.
    rivals: int = 0
    # The call goes through a table, to a method that nothing in the project overrides.
    is_virtual: bool = False


OUTSIDE = Resolution()


def _prefer(
    candidates: Sequence[IndexedFunction], wanted: Callable[[IndexedFunction], object]
) -> Sequence[IndexedFunction]:
    return candidates if len(candidates) < 2 else list(filter(wanted, candidates)) or candidates


def _takes(function: IndexedFunction, count: int | None) -> bool:
    fewest, most = function.definition.arity
    return count is None or (fewest <= count and (most < 0 or count <= most))


def _is_variant(one: IndexedFunction, other: IndexedFunction) -> bool:
    text = one.definition.signature
    if not text or (one.definition.name, text) != (other.definition.name, other.definition.signature):
        return False
    # Templates may differ in their constraints alone.
    return not signature_in(text).generics and "?" not in text


def settled(candidates: Sequence[IndexedFunction]) -> Resolution:
    if len(candidates) < 2:
        return Resolution(tuple(candidates))
    first = candidates[0]
    # C has no overloads, and C++ none of one signature, so these can only be alternatives of one function.
    if all(other.file is first.file and (not first.file.cpp or _is_variant(first, other)) for other in candidates):
        return Resolution(tuple(candidates))
    return Resolution(rivals=len(candidates))


class Linkage:
    """The view from one file."""

    def __init__(self, index: Index, file: SourceFile) -> None:
        self._index = index
        self._includes = index.includes
        self._file = file

    def in_unit(self, candidates: Sequence[IndexedFunction]) -> list[IndexedFunction]:
        """Those that the compiler reads along with this file, static or not. Its own come before included ones."""
        file = self._file
        if found := [c for c in candidates if c.file is file]:
            return found
        unit = self._includes.unit(file.path)
        if (found := [c for c in candidates if c.file.path in unit]) or file.header:
            return found
        return self.around(candidates)

    def around(self, candidates: Sequence[IndexedFunction]) -> list[IndexedFunction]:
        """Those in the units that include this file."""
        surroundings = self._includes.surroundings(self._file.path)
        return [c for c in candidates if c.file.path in surroundings]

    def linkable(self, candidates: Sequence[IndexedFunction]) -> list[IndexedFunction]:
        """Those that another unit may supply."""
        return [c for c in candidates if self.may_use(c.file) and not is_static(self._index, c)]

    def within_reach(self, candidates: Sequence[IndexedFunction]) -> list[IndexedFunction]:
        """Those that this file could call at all."""
        usable = [c for c in candidates if self.may_use(c.file)]
        return [c for c in usable if not is_static(self._index, c) or self.around([c])]

    def may_use(self, other: SourceFile) -> bool:
        return self._file.auxiliary or not other.auxiliary

    def nearest(self, candidates: Sequence[IndexedFunction]) -> Sequence[IndexedFunction]:
        """Several programs in one tree may each define a name. Keeps those that belong with this file."""
        if all(c.file is candidates[0].file for c in candidates):
            return candidates
        candidates = _prefer(candidates, lambda c: not (c.file.is_program and self._file.is_program))
        candidates = _prefer(candidates, lambda c: self.shares_header(c.file))
        if all(self._own_headers(c.file) for c in candidates):
            candidates = _prefer(candidates, lambda c: self.shares_own_header(c.file))
        best = max(closeness(self._file, c.file) for c in candidates)
        return [c for c in candidates if closeness(self._file, c.file) == best]

    def belongs(self, other: SourceFile, is_standard: bool) -> bool:
        """Whether the file can be in this one's program. A name of the C library needs more evidence."""
        file = self._file
        beside = other.folders == file.folders
        if is_standard:
            return beside and not other.is_program and (not other.auxiliary or self.shares_header(other))
        if other.is_program:
            # Library files carry a `main` for debugging too, so a common header still counts.
            return self.shares_header(other) or (beside and not file.is_program)
        return not other.auxiliary or closeness(file, other)[1] or self.shares_header(other)

    def shares_header(self, other: SourceFile) -> bool:
        return not self._includes.unit(self._file.path).isdisjoint(self._includes.unit(other.path))

    def shares_own_header(self, other: SourceFile) -> bool:
        """Whether this file includes the header that is named after the other."""
        return not self._includes.unit(self._file.path).isdisjoint(self._own_headers(other))

    def _own_headers(self, file: SourceFile) -> set[str]:
        return set(filter(self._includes.unit(file.path).__contains__, self._includes.namesakes(file.path)))

    def free(self, name: str, count: int | None, candidates: Sequence[IndexedFunction]) -> Resolution:
        """A function outside any class, called with so many arguments."""
        if near := self.in_unit(candidates):
            fitting = _prefer(near, lambda c: _takes(c, count))
            found = Resolution(tuple(fitting)) if self._are_included_in_turn(fitting) else settled(fitting)
            return Resolution(found.functions + self._in_full(near[0], candidates)) if found.functions else found
        is_standard = name in standard.FUNCTIONS and not any(c.scope for c in candidates)
        candidates = [c for c in candidates if not self._is_shadowed(name, c)]
        if not (linkable := self.linkable(candidates)):
            return OUTSIDE if is_standard else settled(self.around(candidates))
        if not (plausible := [c for c in linkable if self.belongs(c.file, is_standard) or self._reports(name, c)]):
            return Resolution(rivals=len(linkable))
        nearest = self.nearest(_prefer(plausible, lambda c: _takes(c, count)))
        found = settled(nearest)
        return (self._ports(nearest) or found) if found.rivals and _takes(nearest[0], count) else found

    def _reports(self, name: str, function: IndexedFunction) -> bool:
        """Whether it is the project's own `error` or the like, which few who define one take from the library."""
        file = function.file
        return name in standard.REPORTING and not (file.is_program or file.auxiliary) and self.shares_header(file)

    def _are_included_in_turn(self, functions: Sequence[IndexedFunction]) -> bool:
        """A C unit can have but one of them, so `#if` chooses among the sources that it includes."""
        files = {each.file for each in functions}
        is_c = not any(file.cpp for file in (self._file, *files))
        return is_c and not any(file.header for file in files) and len({file.folders for file in files}) == 1

    def _ports(self, functions: Sequence[IndexedFunction]) -> Resolution | None:
        """The same function for several operating systems counts as if `#if` chose among them."""
        by_path: dict[str, list[IndexedFunction]] = {}
        for function in functions:
            by_path.setdefault(function.file.path, []).append(function)
        if len(by_path) < 2 or any(own[0].file.is_program or settled(own).rivals for own in by_path.values()):
            return None
        # In C++, other parameters make it an overload.
        texts = filter(None, (each.definition.signature for each in functions))
        if len({signature_in(text).parameters for text in texts}) > 1:
            return None
        found = tuple([each for path in ports_for(self._file.path, list(by_path)) for each in by_path[path]])
        return Resolution(found) if found else None

    def _in_full(self, stub: IndexedFunction, candidates: Sequence[IndexedFunction]) -> tuple[IndexedFunction, ...]:
        """A header's static function and a public one whose file includes that header are each for other builds."""
        if not stub.file.header or not stub.definition.static or stub.file.cpp:
            return ()
        others = [c for c in candidates if not c.file.header and c.file is not self._file]
        others = [c for c in self.linkable(others) if stub.file.path in self._includes.unit(c.file.path)]
        return tuple(others) if all(c.file is others[0].file for c in others) else ()

    def _is_shadowed(self, name: str, function: IndexedFunction) -> bool:
        """Whether the name is a macro here that has nothing to do with the function.

        If the function's own file sees that macro too, the two are alternatives, or the macro wraps the function.
        """
        homes = macro_homes(self._index, self._file, name)
        if not homes or not self._index.includes.unit(function.file.path).isdisjoint(homes):
            return False
        bodies = [macro.body for home in homes for macro in self._index.files[home].macros[name]]
        if any(name in body for body in bodies):
            return False
        # A stub that does nothing stands in for a function that some builds lack.
        is_stub = all(set(body) <= {"(", ")", "void", "0", "do", "{", "}", "while"} for body in bodies)
        return not (is_stub and self.shares_header(function.file))
