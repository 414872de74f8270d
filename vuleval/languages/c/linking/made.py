"""The names that macros give to a file's functions. They take long to expand, and so outlast a snapshot."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from vuleval.languages.c.linking.concordance import Concordance
from vuleval.languages.c.linking.includes import Includes
from vuleval.languages.c.linking.survey import Kind


@dataclass
class Made:
    """Of one file, as far as they have been worked out."""

    # How many files had changed, and how many times a unit, when this was last known to hold.
    changes: tuple[int, int]
    # The names of the functions that are defined as `PREFIX(name)`, each with its position.
    aliases: list[tuple[str, int]] | None = None
    # By position, those of the functions that one use of a macro writes whole.
    written: dict[int, list[str]] = field(default_factory=dict)
    # The macros that all this rests on, and the files that may define them.
    macros: set[str] = field(default_factory=set)
    homes: set[str] = field(default_factory=set)
    # Of those, the ones that the file saw, each with whether it included that one itself.
    seen: dict[str, bool] = field(default_factory=dict)


class MadeNames:
    def __init__(self, concordance: Concordance, includes: Includes) -> None:
        self._concordance, self._includes = concordance, includes
        self._known: dict[str, Made] = {}
        self._changes = 0
        self._changed_at: dict[str, int] = {}

    def note_change(self, path: str) -> None:
        self._changes = self._changed_at[path] = self._changes + 1
        self._known.pop(path, None)

    def __getitem__(self, path: str) -> Made:
        """It is empty again once the file, or a file with one of its macros, has changed."""
        now, made = (self._changes, self._includes.changes), self._known.get(path)
        if not made or (made.changes != now and not self._holds(path, made)):
            made = self._known[path] = Made(now)
        made.changes = now
        return made

    def _holds(self, path: str, made: Made) -> bool:
        if any(self._changed_at[home] > made.changes[0] for home in made.seen):
            return False
        is_rearranged = made.homes and made.changes[1] != self._includes.changes
        return not is_rearranged or self._seen(path, made.homes) == made.seen

    def _seen(self, path: str, homes: Iterable[str]) -> dict[str, bool]:
        unit = self._includes.unit(path)
        return {home: home in unit for home in filter(self._includes.surroundings(path).__contains__, homes)}

    def rests_on(self, path: str, macros: Iterable[str]) -> None:
        made = self[path]
        fresh = set(macros) - made.macros
        made.macros |= fresh
        if homes := {home for name in fresh for home in self._concordance.paths(Kind.MACRO, name)} - made.homes:
            made.homes |= homes
            made.seen |= self._seen(path, homes)
