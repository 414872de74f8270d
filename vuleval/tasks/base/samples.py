"""Builds what methods see. No column that comes from the fix is read here."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import groupby

from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.records import Candidate, Executable, Origin, Sample, SourceTree
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import read_batches, read_rows
from vuleval.tasks.base.inputs import Selection

_CANDIDATE_COLUMNS = ["function_id", "dependency_id", "kind", "path", "name", "start_line", "code", "call_lines"]


def read_samples(
    functions: Artifact, ids: Collection[str], origin: bool = False, trees: Mapping[str, SourceTree] | None = None
) -> dict[str, Sample]:
    """By id, in the order of the ids' spelling. `trees` has the pre-fix tree of each function that should get one."""
    columns = ["function_id", "code", "language", "path", "name", "start_line", "end_line"]
    columns += ["start_byte"] if trees else []
    samples = {}
    for row in read_rows(functions.path("functions"), columns, ("function_id", ids)):
        key, place = row["function_id"], None
        if origin or trees:
            first = row["start_line"] or 1
            last = row["end_line"] or first + row["code"].count("\n")
            tree = trees[key] if trees else None
            place = Origin(row["path"] or "", row["name"] or "", first, last, tree, row.get("start_byte"))
        samples[key] = Sample(key, row["code"], row["language"] or "c", origin=place)
    return dict(sorted(samples.items()))


def read_candidates(
    dependencies: Artifact, column: str, values: Collection[object]
) -> Iterator[tuple[str, list[Candidate]]]:
    """Each function's dependencies whose `column` has one of the values. A function's rows stand together."""
    batches = read_batches(dependencies.path("dependencies"), _CANDIDATE_COLUMNS, (column, values))
    rows = (row for batch in batches for row in batch.to_pylist())
    for function_id, own in groupby(rows, lambda row: row["function_id"]):
        candidates = [
            Candidate(
                row["dependency_id"],
                row["kind"],
                row["path"] or "",
                row["name"] or "",
                row["start_line"] or 1,
                row["code"],
                tuple(row["call_lines"] or ()),
            )
            for row in own
        ]
        yield function_id, sorted(candidates, key=lambda candidate: candidate.id)


def executable_tables(name: str, functions: Artifact, selection: Selection) -> tuple[str, ...]:
    """Refuses a view without any programs, as it would only add failures."""
    if not (functions.has("addresses") and functions.rows("addresses")):
        raise VulevalError(
            f"{name} reads executables, and this dataset has none. Import a VulBench that has data/ctf-raw-binary."
        )
    having = {row["function_id"] for row in read_rows(functions.path("addresses"), ["function_id"])}
    rows = read_rows(functions.path("functions"), ["function_id", "view", "scope"])
    views = {row["view"] for row in rows if row["function_id"] in having}
    if any(row["view"] not in views for row in rows if selection.holds(row)):
        raise UsageError(f"{name} reads executables, which not every view has. Pass --view {','.join(sorted(views))}.")
    return "addresses", "executables"


def with_executables(functions: Artifact, samples: Mapping[str, Sample]) -> dict[str, Sample]:
    places = read_rows(functions.path("addresses"), where=("function_id", list(samples)))
    programs = read_rows(functions.path("executables"), where=("sha256", {row["sha256"] for row in places}))
    contents = {row["sha256"]: row["content"] for row in programs}
    found = {
        row["function_id"]: Executable(contents[row["sha256"]], row["first_address"], row["last_address"])
        for row in places
    }
    return {key: replace(sample, executable=found.get(key)) for key, sample in samples.items()}
