"""The parts of a test sample that are also scored alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from vuleval.store.tables import Row

_LENGTHS = ((1, 10), (11, 30), (31, 100), (101, 300))


def _length(lines: int) -> str:
    return next((f"{low}-{high}" for low, high in _LENGTHS if lines <= high), f"{_LENGTHS[-1][1] + 1}+")


def _groups_of(row: Row, cutoff: str | None) -> Iterator[str]:
    # A safe function has no CWE, whatever its fix is about, so these groups hold vulnerable functions only.
    yield from (f"cwe={name}" for name in (row["types"] or ["unknown"] if row["label"] else ()))
    if row["repo"]:
        yield f"project={row['repo']}"
    if row["view"]:
        yield f"view={row['view']}"
    yield f"lines={_length(row['line_count'])}"
    if row["sole_change"] is not None and (row["sole_change"] or not row["label"]):
        yield "labels=sole_change"
    if cutoff and row["date"]:
        yield f"cutoff={'before' if row['date'].date().isoformat() <= cutoff else 'after'}"


def groups_in(functions: Sequence[Row], cutoff: str | None) -> dict[str, list[int]]:
    """Each group's positions among the functions. `cutoff` is the last day that the method's model may have read."""
    groups = defaultdict(list)
    for position, row in enumerate(functions):
        for group in _groups_of(row, cutoff):
            groups[group].append(position)
    return dict(sorted(groups.items()))
