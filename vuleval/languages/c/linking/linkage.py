"""Chooses among functions of one name by the files that they stand in, as the compiler and the linker would."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from vuleval.languages.c.linking.files import IndexedFunction, SourceFile
from vuleval.languages.c.linking.index import Index, closeness
from vuleval.languages.c.linking.macros import is_static


class Resolution(NamedTuple):
    """Nothing in either field means that the call leaves the project."""

    # One function; or its variants, where a C file defines it in several `#if` branches.
    functions: tuple[IndexedFunction, ...] = ()
    # If the call is unresolved, how many definitions it could mean.
    rivals: int = 0


OUTSIDE = Resolution()


def prefer(
    candidates: Sequence[IndexedFunction], wanted: Callable[[IndexedFunction], object]
) -> Sequence[IndexedFunction]:
    return candidates if len(candidates) < 2 else list(filter(wanted, candidates)) or candidates


def takes(function: IndexedFunction, count: int | None) -> bool:
    fewest, most = function.definition.arity
    return count is None or (fewest <= count and (most < 0 or count <= most))


def settle(candidates: Sequence[IndexedFunction]) -> Resolution:
    if len(candidates) < 2:
        return Resolution(tuple(candidates))
    first = candidates[0]
    # C has no overloads, so these can only be alternatives of one function.
    if not first.file.cpp and all(other.file is first.file for other in candidates):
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
        candidates = prefer(candidates, lambda c: not (c.file.is_program and self._file.is_program))
        candidates = prefer(candidates, lambda c: self.shares_header(c.file))
        if all(self._own_headers(c.file) for c in candidates):
            candidates = prefer(candidates, lambda c: self.shares_own_header(c.file))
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
        return not self._own_headers(other).isdisjoint(self._includes.unit(self._file.path))

    def _own_headers(self, file: SourceFile) -> set[str]:
        stem = _stem(file.path)
        return {path for path in self._includes.unit(file.path) if path != file.path and _stem(path) == stem}


def _stem(path: str) -> str:
    return path.rpartition("/")[2].rpartition(".")[0]
