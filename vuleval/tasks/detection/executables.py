"""Gives samples their compiled programs, for methods whose card asks."""

from collections.abc import Mapping
from dataclasses import replace

from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.records import Executable, Sample
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import read_rows
from vuleval.tasks.base.inputs import Selection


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
