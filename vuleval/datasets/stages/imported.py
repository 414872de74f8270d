"""An imported dataset, as the stages see it: one artifact in place of `collect`, `slice` and `deps`."""

from collections.abc import Mapping
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.datasets.study import Study
from vuleval.store.artifacts import Artifact, open_artifact
from vuleval.store.publishing import publish, published_artifact

# By how much the shares of vulnerable and of safe functions whose dependencies are known may differ.
_MOST_UNEVEN = 0.05


def imported(study: Study) -> Artifact | None:
    """None for a collected dataset."""
    dataset = study.dataset
    if not dataset.is_imported:
        return None
    with study.exclusively():
        if not (artifact := open_artifact(dataset.import_dir) or published_artifact(dataset, "import")):
            raise VulevalError(f"{dataset.import_dir} is damaged. Restore it, or import the data again.")
        tables = ["fixes", "functions", "origins", *["dependencies"] * bool(artifact.summary["dependencies"])]
        publish(dataset, "import", artifact, {table: f"{table}.parquet" for table in tables}, study.progress.warn)
    return artifact


def lacking(study: Study, what: str, remedy: str) -> VulevalError:
    return VulevalError(f"the dataset '{study.dataset.name}' was imported without {what}. {remedy}")


def uneven_dependencies(totals: Mapping[str, Any]) -> str | None:
    """Says so if merely having dependencies would tell a function's label."""
    sizes = totals["vulnerable"], totals["functions"] - totals["vulnerable"]
    if not all(sizes):
        return None
    vulnerable, safe = totals["linked_vulnerable"] / sizes[0], totals["linked_safe"] / sizes[1]
    if abs(vulnerable - safe) <= _MOST_UNEVEN:
        return None
    return f"dependencies are given for {vulnerable:.0%} of the vulnerable functions and {safe:.0%} of the safe ones"
