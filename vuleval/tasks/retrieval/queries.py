"""Retrieval queries: the vulnerable functions that have a related dependency."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from vuleval.core.records import LabelledQuery
from vuleval.datasets.splits.sampling import limited
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_rows
from vuleval.tasks.base.samples import read_candidates, read_samples


def queries_among(functions: Iterable[Row], dependencies: Artifact, limit: int | None = None) -> list[Row]:
    """Rows of a run's `queries` table, by id. `functions` have `function_id`, `fix_id` and `label`."""
    vulnerable = {row["function_id"]: row["fix_id"] for row in functions if row["label"]}
    owned = defaultdict(list)
    columns = ["function_id", "dependency_id", "related"]
    for row in read_rows(dependencies.path("dependencies"), columns, ("function_id", vulnerable)):
        owned[row["function_id"]].append(row)
    related = {key: sorted(row["dependency_id"] for row in rows if row["related"]) for key, rows in owned.items()}
    return [
        {"function_id": key, "fix_id": vulnerable[key], "candidates": len(owned[key]), "related": related[key]}
        for key in limited({key: 1 for key, found in related.items() if found}, limit)
    ]


def labelled(
    queries: Collection[Row], functions: Artifact, dependencies: Artifact, origin: bool
) -> list[LabelledQuery]:
    """The queries with their code and their answers, by id. Only training queries may reach a retriever so."""
    related = {query["function_id"]: frozenset(query["related"]) for query in queries}
    fixes = {query["function_id"]: query["fix_id"] or "" for query in queries}
    candidates = dict(read_candidates(dependencies, "function_id", related))
    rows = read_rows(
        functions.path("functions"), ["function_id", "start_line", "changed_lines"], ("function_id", related)
    )
    changed = {
        row["function_id"]: tuple(line - (row["start_line"] or 1) + 1 for line in row["changed_lines"] or ())
        for row in rows
    }
    return [
        LabelledQuery(target, tuple(candidates[key]), related[key], changed[key], fixes[key])
        for key, target in read_samples(functions, related, origin).items()
    ]
