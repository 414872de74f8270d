"""The type task: what a method's outcome says the type of vulnerability is."""

from collections.abc import Sequence
from dataclasses import replace

from vuleval.core.display import visible
from vuleval.core.errors import VulevalError
from vuleval.core.records import Failure, FailureKind, Outcome
from vuleval.core.type_table import NO_VULNERABILITY, type_table
from vuleval.store.tables import Row


def check_types(test: Sequence[Row], untyped: int) -> None:
    """With every vulnerable function left out, saying "safe" to all would score as perfect."""
    if untyped and not any(row["label"] for row in test):
        raise VulevalError(
            f"--task type needs types, and none of the test part's vulnerable functions ({untyped:,}) has a CWE that "
            "configs/types.toml knows. Use --task function."
        )


def with_type(outcome: Outcome, choices: Sequence[str]) -> Outcome:
    """The type that it names, or else that of its most severe finding among the choices. A failure stays one."""
    if isinstance(outcome, Failure):
        return outcome
    table, named = type_table(), outcome.predicted_type
    if named is None and outcome.findings:
        found: str | None = table.type_found(outcome.findings, choices) or NO_VULNERABILITY
    elif named is None:
        found = None if outcome.predicted else NO_VULNERABILITY
    elif named.lower() == NO_VULNERABILITY.lower():
        found = NO_VULNERABILITY
    else:
        found = next(iter(table.types_of([named])), None)
    if found is None:
        detail = f"{visible(named[:80])!r} is no known type" if named else "it says vulnerable, and names no type"
        return Failure(outcome.id, FailureKind.UNREADABLE, detail, outcome.reply)
    return replace(outcome, predicted=found != NO_VULNERABILITY, predicted_type=found)
