"""Finds CVE and CWE ids in the columns of a user's table that no heading made us read."""

import re
from collections.abc import Iterable

_DASH = r"[-_ \u2010-\u2015]"
_IDS = {"CVE": re.compile(rf"(?i)CVE{_DASH}?\d{{4}}{_DASH}\d{{4}}"), "CWE": re.compile(rf"(?i)CWE{_DASH}?\d")}
_BARE = {"CVE": re.compile(r"\d{4}-\d{4,}"), "CWE": re.compile(r"\d{1,4}(?:\.0)?(?:[\s,;|]+\d{1,4})*")}
# A longer cell is prose or code, which only mentions an id.
_LONGEST_CELL = 200


def holds_ids(kind: str, heading: str, cells: Iterable[str]) -> bool:
    """Whether at least half of the cells with a digit have an id of the kind, which is CVE or CWE.

    A number without its prefix counts if the heading names the kind.
    """
    named = re.fullmatch(rf"(?i).*{kind}s?[\W_]*(?:ids?|no|nr|num|numbers?|codes?)?\W*", heading)
    filled = [cell.strip() for cell in cells if re.search(r"\d", cell)]
    short = (cell for cell in filled if len(cell) <= _LONGEST_CELL)
    found = sum(bool(_IDS[kind].search(cell) or (named and _BARE[kind].fullmatch(cell))) for cell in short)
    return 2 * found >= len(filled) > 0
