"""Turns a run's outcomes into the rows and totals that it stores."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from vuleval.core.records import Failure, Outcome, Verdict
from vuleval.store.tables import Row
from vuleval.tasks.detection.units import Unit

Judged = Sequence[tuple[Unit, Outcome]]


def _prediction(outcome: Outcome, start_line: int, threshold: float | None) -> Row:
    if isinstance(outcome, Failure):
        return {"status": str(outcome.kind), "detail": outcome.detail, "lines": [], "truncated": False}
    alarm = outcome.predicted if threshold is None or outcome.score is None else outcome.score >= threshold
    return {
        "status": "ok",
        "predicted": int(alarm),
        "score": outcome.score,
        "predicted_type": outcome.predicted_type,
        "lines": [start_line + line - 1 for line in outcome.lines],
        "truncated": outcome.truncated,
    }


def prediction_rows(judged: Judged, start_lines: Mapping[str, int], threshold: float | None) -> list[Row]:
    """A row is `unstable` if the trials of its function and variant gave both verdicts."""
    rows = [unit._asdict() | _prediction(outcome, start_lines[unit.function_id], threshold) for unit, outcome in judged]
    verdicts = defaultdict(set)
    for row in rows:
        verdicts[row["function_id"], row["variant"]].add(row.get("predicted"))
    return [row | {"unstable": verdicts[row["function_id"], row["variant"]] >= {0, 1}} for row in rows]


def finding_rows(judged: Judged, start_lines: Mapping[str, int]) -> Iterator[Row]:
    """Of the first plain trial only, as their lines count in the real file."""
    for unit, outcome in judged:
        for finding in outcome.findings if isinstance(outcome, Verdict) and unit == Unit(unit.function_id) else ():
            line = finding.line and start_lines[unit.function_id] + finding.line - 1
            yield asdict(finding) | {"function_id": unit.function_id, "line": line}


def reply_rows(judged: Judged) -> list[Row]:
    return [unit._asdict() | asdict(outcome.reply) for unit, outcome in judged if outcome.reply]


def _total(values: Iterable[float | None]) -> float | None:
    listed = list(values)
    return None if None in listed else sum(filter(None, listed))


def usage_of(replies: Sequence[Row]) -> dict[str, Any]:
    """What the run stands on, stored replies included. A total is None if any reply lacks its part."""
    return {
        "replies": len(replies),
        **{name: _total(row[name] for row in replies) for name in ("prompt_tokens", "output_tokens", "cost")},
        "other_models": sorted({row["other_model"] for row in replies} - {""}),
        "ignored": dict(sorted(Counter(option for row in replies for option in row["ignored"]).items())),
    }
