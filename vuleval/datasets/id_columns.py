"""Finds CVE and CWE ids in the columns of a user's table that no heading made us read."""

import re
from collections import Counter
from collections.abc import Mapping

_DASH = r"[-_ \u2010-\u2015]"
_IDS = {"CVE": re.compile(rf"(?i)CVE{_DASH}?\d{{4}}{_DASH}\d{{4}}"), "CWE": re.compile(rf"(?i)CWE{_DASH}?\d")}
_BARE = {"CVE": re.compile(r"\d{4}-\d{4,}"), "CWE": re.compile(r"\d{1,4}(?:\.0)?(?:[\s,;|]+\d{1,4})*")}
_DIGIT = re.compile(r"\d")
# A longer cell is prose or code, which only mentions an id.
_LONGEST_CELL = 200


def names_ids(kind: str, heading: str) -> bool:
    return bool(re.fullmatch(rf"(?i).*{kind}s?[\W_]*(?:ids?|no|nr|num|numbers?|codes?)?\W*", heading))


class IdColumns:
    """Counts the ids of one kind, CVE or CWE, row by row. A bare number counts if its heading names the kind."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._filled: Counter[str] = Counter()
        self._ids: Counter[str] = Counter()

    def add(self, unread: Mapping[str, object]) -> None:
        for heading, value in unread.items():
            if isinstance(value, dict) or not _DIGIT.search(cell := str(value).strip()):
                continue
            self._filled[heading] += 1
            if len(cell) <= _LONGEST_CELL and (
                _IDS[self._kind].search(cell) or (_BARE[self._kind].fullmatch(cell) and names_ids(self._kind, heading))
            ):
                self._ids[heading] += 1

    @property
    def found(self) -> dict[str, int]:
        """The number of cells with an id, for each column in which at least half of those with a digit have one."""
        return {heading: number for heading, number in self._ids.items() if 2 * number >= self._filled[heading]}
