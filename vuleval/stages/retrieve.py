"""The dependency task: rank the callers and callees of each vulnerable function."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import digest
from vuleval.core.records import Verdict
from vuleval.corpus.sampling import limited
from vuleval.stages.inputs import Inputs
from vuleval.stages.outcomes import Tally, warn_if_few
from vuleval.stages.plans import Plan
from vuleval.stages.ranking import failures_of, rankings_for
from vuleval.stages.runner import Study
from vuleval.store import schemas
from vuleval.store.artifacts import Artifact, Output
from vuleval.store.tables import Row, read_rows


def _queries(inputs: Inputs, dependencies: Artifact, limit: int | None) -> list[Row]:
    """The test part's vulnerable functions that have a related dependency."""
    vulnerable = {row["function_id"]: row["fix_id"] for row in inputs.part("test") if row["label"]}
    owned = defaultdict(list)
    columns = ["function_id", "dependency_id", "related"]
    for row in read_rows(dependencies.path("dependencies"), columns, ("function_id", vulnerable)):
        owned[row["function_id"]].append(row)
    related = {key: sorted(row["dependency_id"] for row in rows if row["related"]) for key, rows in owned.items()}
    return [
        {"function_id": key, "fix_id": vulnerable[key], "candidates": len(owned[key]), "related": related[key]}
        for key in limited({key: 1 for key, found in related.items() if found}, limit)
    ]


def retrieve(study: Study, plan: Plan, inputs: Inputs, output: Output) -> dict[str, Any]:
    assert inputs.dependencies is not None
    queries = _queries(inputs, inputs.dependencies, plan.limit)
    if not queries:
        raise VulevalError(
            "no vulnerable function in the test part has a related dependency, so there is nothing to retrieve. "
            "Collect more fixes, or test on everything with --split none."
        )
    warn_if_few(study, len(queries), "queries")
    ids = [query["function_id"] for query in queries]
    rankings = rankings_for(study, plan.method, inputs.functions, inputs.dependencies, ids)
    failures = failures_of(rankings)
    sample = digest([[query["function_id"], query["candidates"], query["related"]] for query in queries])[:12]
    for query in queries:
        failure = failures.get(query["function_id"])
        query |= {"status": str(failure.kind), "detail": failure.detail} if failure else {"status": "ok"}
    output.join("rankings", schemas.RANKINGS, [rankings])
    output.write("queries", schemas.QUERIES, queries)
    return asdict(Tally.of([failures.get(key) or Verdict(key, True) for key in ids])) | {"sample": sample}
