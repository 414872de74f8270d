"""Finds a C function that a macro writes in another file, such as the `get_size` of `GETTER(size)`.

Nothing but an expansion tells such a name. So it is sought only if no file spells out its definition, only where the
macro is given a part of it between underscores, and only in the caller's unit, its folder and its headers' sources.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import combinations

from vuleval.languages.c.linking import standard
from vuleval.languages.c.linking.files import IndexedFunction, SourceFile
from vuleval.languages.c.linking.generated import Generated
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.macros import macro_homes
from vuleval.languages.c.linking.survey import Kind
from vuleval.languages.c.paths import is_header
from vuleval.languages.c.words import C_KEYWORDS

_MOST_PIECES = 10
# So many declarations that look like uses have these that no name is worth the search.
_NO_PARTS = C_KEYWORDS | {""}


@lru_cache(maxsize=1 << 14)
def _parts(name: str) -> frozenset[str]:
    pieces = name.split("_")
    if len(pieces) > _MOST_PIECES or name in standard.FUNCTIONS or name in C_KEYWORDS or not name.isidentifier():
        return frozenset()
    return frozenset("_".join(pieces[start:end]) for start, end in combinations(range(len(pieces) + 1), 2)) - _NO_PARTS


class Neighbours:
    """Good until the index changes. `generated` gives what macros write in a file."""

    def __init__(self, index: Index, generated: Callable[[SourceFile], Generated]) -> None:
        self._index, self._generated = index, generated
        self.functions = lru_cache(1 << 12)(self._find_functions)
        self._near = lru_cache(8)(self._find_near)
        self._written = lru_cache(1 << 14)(self._find_written)

    def _find_functions(self, file: SourceFile, name: str) -> list[IndexedFunction]:
        index, known = self._index, self._index.concordance
        parts = [] if file.cpp else list(filter(known.may_be(Kind.ARGUMENT), _parts(name)))
        if not parts or macro_homes(index, file, name) or self._is_spelled_out(file, name):
            return []
        paths = self._near(file).intersection(path for part in parts for path in known.paths(Kind.ARGUMENT, part))
        return [each for path in sorted(paths) for each in self._written(path, name)]

    def _is_spelled_out(self, file: SourceFile, name: str) -> bool:
        """A test's stand-in does not count, or the links would depend on whether tests are read."""
        places = self._index.includes.places
        return any(file.auxiliary or not places[path].auxiliary for path in self._index.function_paths[name])

    def _find_near(self, file: SourceFile) -> set[str]:
        includes = self._index.includes
        unit = set(includes.unit(file.path))
        others = includes.in_folder(file.folders).union(*map(includes.namesakes, unit))
        return unit.union(path for path in others if not is_header(path)) - {file.path}

    def _find_written(self, path: str, name: str) -> list[IndexedFunction]:
        file = self._index.files[path]
        positions = [] if file.cpp else sorted({at for part in _parts(name) for at in file.uses_given.get(part, ())})
        known = self._index.made[path].written
        for at in positions:
            # Only an expansion puts the function itself into the file.
            if at not in known or (name in known[at] and at not in file.generated):
                known[at] = (generated := self._generated(file)).names_at(at)
                self._index.made.rests_on(path, generated.consulted_at(at))
        return [IndexedFunction(file, at) for at in positions if name in known[at]]
