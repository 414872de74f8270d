"""Decides whether a run's outcomes are good enough to score."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from vuleval.core.records import Failure, Outcome
from vuleval.datasets.study import Study
from vuleval.metrics.names import FEW_POSITIVES
from vuleval.store.runs import FAILED, FINISHED, PROVISIONAL

# The share of samples whose failure may pass, beyond which a run has no scores.
ERROR_BUDGET = 0.1


@dataclass(frozen=True)
class Tally:
    state: str
    samples: int
    failures: dict[str, int]
    example_failure: str | None

    @classmethod
    def of(cls, tested: Sequence[Outcome], also: Sequence[Outcome] = ()) -> "Tally":
        """`also` is the validation part, whose failures move the threshold and so have a budget of their own."""
        state = FINISHED
        for part in filter(None, (tested, also)):
            failed = [outcome for outcome in part if isinstance(outcome, Failure)]
            passing = sum(failure.kind.transient for failure in failed)
            if len(failed) == len(part) or passing > ERROR_BUDGET * len(part):
                return cls._counted(FAILED, part)
            if passing:
                state = PROVISIONAL
        return cls._counted(state, tested)

    @classmethod
    def _counted(cls, state: str, part: Sequence[Outcome]) -> "Tally":
        failed = [outcome for outcome in part if isinstance(outcome, Failure)]
        kinds = dict(Counter(str(failure.kind) for failure in failed).most_common())
        example = next((failure.detail for failure in failed if failure.kind == next(iter(kinds))), None)
        return cls(state, len(part), kinds, example)


def warn_if_few(study: Study, number: int, what: str) -> None:
    text = f"the test sample has only {number} {what}; with under {FEW_POSITIVES}, scores are mostly noise."
    if number < FEW_POSITIVES and text not in study.announced:
        study.announced.add(text)
        study.progress.warn(text)
