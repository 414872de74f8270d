"""Which files a file sees, worked out without the build's include path.

A unit is a number with one bit for each file, made from those of its headers, so that all files share that work.
"""

import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress, takewhile
from operator import eq
from typing import Any, NamedTuple, Protocol

from vuleval.languages.c.linking.standard import HEADERS
from vuleval.languages.c.paths import is_auxiliary

_MOST_BITS = 8 * 200 * 2**20


class InFolders(Protocol):
    @property
    def folders(self) -> tuple[str, ...]: ...


class Place(NamedTuple):
    folders: tuple[str, ...]
    auxiliary: bool
    # As written.
    includes: tuple[str, ...]


def closeness(file: InFolders, other: InFolders) -> tuple[int, bool]:
    """Greater for a nearer file: the folders in common, then whether `other` lies in the last of them."""
    common = sum(takewhile(bool, map(eq, file.folders, other.folders)))
    return common, common == len(other.folders)


def stem_of(path: str) -> str:
    return path.rpartition("/")[2].rpartition(".")[0]


@lru_cache(maxsize=1 << 16)
def _base_name(path: str) -> str:
    """In lower case, as code from Windows and macOS spells includes either way."""
    return path.replace("\\", "/").rpartition("/")[2].lower()


class _Paths(Set[str]):
    """To ask for a path is quick, and to list them is not: write `paths.isdisjoint(few)`, and not the reverse."""

    @classmethod
    def _from_iterable(cls, paths: Iterable[Any]) -> set[Any]:
        return set(paths)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class _Unit(_Paths):
    def __init__(self, bits: int, numbers: dict[str, int]) -> None:
        self._bits, self._numbers = bits, numbers

    def __contains__(self, path: Any) -> bool:
        number = self._numbers.get(path)
        return number is not None and self._bits >> number & 1 == 1

    def __iter__(self) -> Iterator[str]:
        return iter(list(compress(self._numbers, map("1".__eq__, reversed(f"{self._bits:b}")))))

    def isdisjoint(self, other: Iterable[Any]) -> bool:
        return not self._bits & other._bits if isinstance(other, _Unit) else super().isdisjoint(other)


class _Chosen(_Paths):
    def __init__(self, paths: Collection[str], is_chosen: Callable[[str], bool]) -> None:
        self._paths, self._is_chosen = paths, is_chosen

    def __contains__(self, path: Any) -> bool:
        return path in self._paths and self._is_chosen(path)

    def __iter__(self) -> Iterator[str]:
        return filter(self._is_chosen, self._paths)


@dataclass(slots=True)
class _Visit:
    path: str
    left: Iterator[str]
    # The earliest visit that is still open and that this one leads back to.
    earliest: int
    bits: int


class _Reach:
    """All that each file leads to. Files that include each other are found as by Tarjan, and share one answer."""

    def __init__(self, step: Callable[[str], Collection[str]], numbers: dict[str, int]) -> None:
        self._step, self._numbers = step, numbers
        self.known: dict[str, int] = {}

    def _bit(self, path: str) -> int:
        return 1 << self._numbers.setdefault(path, len(self._numbers))

    def of(self, start: str) -> int:
        known = self.known
        if start in known:
            return known[start]
        if not self._step(start):
            return self._bit(start)
        if len(known) * len(self._numbers) > _MOST_BITS:
            known.clear()
        order, waiting, visits = {start: 0}, [start], [_Visit(start, iter(self._step(start)), 0, self._bit(start))]
        while visits:
            visit = visits[-1]
            for path in visit.left:
                if path in known:
                    visit.bits |= known[path]
                elif path in order:
                    visit.earliest = min(visit.earliest, order[path])
                elif following := self._step(path):
                    order[path] = len(order)
                    waiting.append(path)
                    visits.append(_Visit(path, iter(following), order[path], self._bit(path)))
                    break
                else:
                    visit.bits |= self._bit(path)
            else:
                visits.pop()
                while visit.earliest == order[visit.path] and visit.path not in known:
                    known[waiting.pop()] = visit.bits
                if visits:
                    visits[-1].bits |= visit.bits
                    visits[-1].earliest = min(visits[-1].earliest, visit.earliest)
        return known[start]


class Includes:
    def __init__(self) -> None:
        self.places: dict[str, Place] = {}
        # How many times a unit may have changed.
        self.changes = 0
        self._by_base_name: dict[str, set[str]] = {}
        self._by_stem: dict[str, set[str]] = {}
        self._by_folder: dict[str, set[str]] = {}
        self._writers: dict[str, set[str]] = {}
        self._direct: dict[str, tuple[str, ...]] = {}
        # By base name: the files that include each file of that name, and what an include means in each folder.
        self._includers: dict[str, dict[str, list[str]]] = {}
        self._meanings: dict[str, dict[tuple[tuple[str, ...], bool, str], list[str]]] = {}
        self._numbers: dict[str, int] = {}
        self._down, self._up = _Reach(self._included, self._numbers), _Reach(self._included_by, self._numbers)

    def replace(self, path: str, includes: tuple[str, ...] | None) -> None:
        """None removes the file."""
        old = self.places.get(path)
        if (old and old.includes) == includes:
            return
        for name in map(_base_name, old.includes if old else ()):
            self._writers[name].discard(path)
            self._includers.pop(name, None)
        for name in map(_base_name, includes or ()):
            self._writers.setdefault(name, set()).add(path)
            self._includers.pop(name, None)
        if includes is None:
            del self.places[path]
        else:
            self.places[path] = Place(
                tuple(path.split("/")[:-1]), old.auxiliary if old else is_auxiliary(path), includes
            )
        self._direct.pop(path, None)
        if not old or includes is None:
            name = _base_name(path)
            self._by_base_name.setdefault(name, set()).symmetric_difference_update([path])
            self._by_stem.setdefault(stem_of(path), set()).symmetric_difference_update([path])
            self._by_folder.setdefault(path.rpartition("/")[0], set()).symmetric_difference_update([path])
            self._includers.pop(name, None)
            self._meanings.pop(name, None)
            for writer in self._writers.get(name, ()) if self._direct else ():
                self._direct.pop(writer, None)
        self.changes += 1
        self._down.known.clear()
        self._up.known.clear()

    def unit(self, path: str) -> Set[str]:
        """The file and all that it includes, in any `#if` branch."""
        return _Unit(self._down.of(path), self._numbers)

    def surroundings(self, path: str) -> Set[str]:
        """The units that the file is part of. An included file may lean on what they define."""
        unit, up = self.unit(path), self._up.of
        if not self._included_by(path):
            return unit
        if self.places[path].auxiliary:
            bits = 0
            for includer in _Unit(up(path), self._numbers):
                bits |= self._down.of(includer)
            return _Unit(bits, self._numbers)
        return _Chosen(self.places, lambda other: other in unit or bool(up(path) & up(other)))

    def may_be_included(self, path: str) -> bool:
        return bool(self._writers.get(_base_name(path)))

    def namesakes(self, path: str) -> set[str]:
        """The other files whose names differ from this one's in the suffix at most."""
        return self._by_stem[stem_of(path)] - {path}

    def in_folder(self, folders: tuple[str, ...]) -> set[str]:
        return self._by_folder["/".join(folders)]

    def _included(self, path: str) -> tuple[str, ...]:
        if path not in self._direct:
            place = self.places[path]
            self._direct[path] = tuple({found for name in place.includes for found in self._meaning(path, place, name)})
        return self._direct[path]

    def _included_by(self, path: str) -> Collection[str]:
        if (name := _base_name(path)) not in self._includers:
            includers = self._includers[name] = {}
            for writer in self._writers.get(name, ()):
                for found in self._by_base_name[name].intersection(self._included(writer)):
                    # A test that includes a source file must not change what that file calls.
                    if self.places[found].auxiliary or not self.places[writer].auxiliary:
                        includers.setdefault(found, []).append(writer)
        return self._includers[name].get(path, ())

    def _meaning(self, path: str, place: Place, written: str) -> list[str]:
        if (name := _base_name(written)) == _base_name(path):
            return self._find(place, written, self._by_base_name[name] - {path})
        known = self._meanings.setdefault(name, {})
        if (key := (place.folders, place.auxiliary, written)) not in known:
            known[key] = self._find(place, written, self._by_base_name.get(name, ()))
        return known[key]

    def _find(self, place: Place, written: str, named: Iterable[str]) -> list[str]:
        """The file beside the includer, or else the nearest ones whose path ends as written."""
        paths = [path for path in named if place.auxiliary or not self.places[path].auxiliary]
        if not paths:
            return []
        written = posixpath.normpath(written.replace("\\", "/"))
        beside = posixpath.normpath("/".join((*place.folders, written)))
        if beside in paths:
            return [beside]
        if written in HEADERS:
            return []
        ending = "/" + written.rpartition("../")[2]
        # Builds copy headers to where `<project/name.h>` finds them, so a lone file of that name will do.
        copied = paths if len(paths) == 1 and _base_name(written) not in HEADERS else []
        ranks = {path: closeness(place, self.places[path]) for path in paths if f"/{path}".endswith(ending)}
        best = max(ranks.values(), default=None)
        return [path for path, rank in ranks.items() if rank == best] or copied
