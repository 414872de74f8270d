"""Tables of the dependency task."""

from collections.abc import Sequence
from dataclasses import replace

from vuleval.core.progress import counted
from vuleval.documents.document import Table
from vuleval.metrics.names import FEW_POSITIVES, RETRIEVAL_CUTS
from vuleval.tasks.tables.scored import UNITS, ScoredRun, coverage_warnings, few_warning, overall, run_table

_RETRIEVAL = [f"{name}@{k}" for name in ("pre", "pre_capped", "rec") for k in RETRIEVAL_CUTS]


def retrieval_tables(runs: Sequence[ScoredRun], title: str) -> list[Table]:
    facts = runs[0].facts
    related = counted(facts["positives"], "related dependency", "related dependencies")
    caption = f"{counted(facts['n'], 'query', 'queries')}, {related}. {UNITS}"
    columns = overall({metric: metric for metric in _RETRIEVAL} | {"Coverage": "coverage"})
    hard = {metric: (f"candidates>{metric.partition('@')[2]}", metric) for metric in _RETRIEVAL}
    sizes = {k: runs[0].cells[hard[f"pre@{k}"]]["n"] for k in RETRIEVAL_CUTS}
    listed = ", ".join(f"{size:,} at K={k}" for k, size in sizes.items())
    few = ", ".join(f"K={k}" for k, size in sizes.items() if size < FEW_POSITIVES)
    noisy = [f"Under {FEW_POSITIVES} queries at {few}: those scores and intervals are mostly noise."] * bool(few)
    note = "pre@K is hits over K; pre_capped@K is hits over min(K, related), as VulEval's tables compute it."
    warnings = few_warning(facts["n"], "query", "queries") + coverage_warnings(runs, "a ranking for")
    harder = run_table(runs, f"{title}: queries with more than K candidates", f"Queries: {listed}.", hard, [])
    return [
        replace(run_table(runs, title, caption, columns, [note]), warnings=warnings),
        replace(harder, warnings=noisy),
    ]
