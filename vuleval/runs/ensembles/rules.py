"""How the members' answers become one. Under both rules, a function fails where a failed member could have decided.

A vote's score is the share of alarms, in which a failure counts half. A stack is a logistic regression with balanced
classes, fitted to the validation functions that every member judged. Of a member whose threshold was chosen on that
part it reads only the score, as those verdicts look better there than they are. A network that chose its best epoch
there is still trusted a little too much.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from vuleval.core.records import Failure, FailureKind, Outcome, Verdict
from vuleval.metrics.stacking import Said, Stack
from vuleval.tasks.detection.rows import Answers, Unit

# Each member's answers, by the name of its run.
Ballots = Mapping[str, Answers]


def shared_units(ballots: Ballots) -> list[Unit]:
    """A fixed or perturbed version counts if every member judged it."""
    first, *others = ballots.values()
    return [unit for unit in first if all(unit in other for other in others)]


def _outcome(ballots: Ballots, unit: Unit, alarm: bool | None, score: float) -> Outcome:
    own = {name: answers[unit] for name, answers in ballots.items()}
    failed = {name: each.kind for name, each in own.items() if isinstance(each, Failure)}
    if alarm is None or len(failed) == len(own):
        detail = ", ".join(f"{name} ({kind})" for name, kind in failed.items()) or "a member's score"
        kind = min(failed.values(), key=lambda kind: kind.transient, default=FailureKind.MISSING)
        return Failure(unit.function_id, kind, f"undecided without {detail}")
    return Verdict(unit.function_id, alarm, score, any(isinstance(it, Verdict) and it.truncated for it in own.values()))


def vote(ballots: Ballots, needed: int) -> dict[Unit, Outcome]:
    """The score is the share of alarms, in which a failure counts half."""
    found = {}
    for unit in shared_units(ballots):
        verdicts = [each.predicted for answers in ballots.values() if isinstance(each := answers[unit], Verdict)]
        alarms, failed = sum(verdicts), len(ballots) - len(verdicts)
        alarm = None if alarms < needed <= alarms + failed else alarms >= needed
        found[unit] = _outcome(ballots, unit, alarm, (alarms + failed / 2) / len(ballots))
    return found


def said(ballots: Ballots, units: Sequence[Unit]) -> list[Said]:
    def column(answers: Answers, field: str) -> np.ndarray:
        return np.array([getattr(answers[unit], field, None) for unit in units], dtype=float)

    return [Said(column(answers, "predicted"), column(answers, "score")) for answers in ballots.values()]


def stacked(stack: Stack, threshold: float, ballots: Ballots) -> dict[Unit, Outcome]:
    units = shared_units(ballots)
    rows = zip(units, *(scores.tolist() for scores in stack.scores(said(ballots, units))), strict=True)
    return {
        unit: _outcome(ballots, unit, None if low < threshold <= high else score >= threshold, score)
        for unit, low, score, high in rows
    }
