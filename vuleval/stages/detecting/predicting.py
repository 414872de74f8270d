"""Gets exactly one outcome for every sample out of a detector."""

import math
from collections.abc import Callable, Generator, Sequence
from pathlib import Path

from vuleval.core.errors import VulevalError
from vuleval.core.interfaces import Detector
from vuleval.core.progress import Progress
from vuleval.core.records import Failure, FailureKind, Outcome, Sample, Verdict
from vuleval.store.journal import journal_writer, read_journal


def _checked(outcome: Outcome) -> Outcome:
    if isinstance(outcome, Verdict) and outcome.score is not None and not math.isfinite(outcome.score):
        return Failure(outcome.id, FailureKind.UNREADABLE, f"the score is {outcome.score}", outcome.reply)
    return outcome


def predict_all(
    name: str, ready: Callable[[], Detector], samples: Sequence[Sample], journal: Path, progress: Progress
) -> dict[str, Outcome]:
    """Asks only about samples that the journal has no lasting outcome for. `ready` gives the trained detector."""
    wanted = {sample.id for sample in samples}
    outcomes = {
        key: outcome
        for key, outcome in read_journal(journal).items()
        if key in wanted and not (isinstance(outcome, Failure) and outcome.kind.transient)
    }
    pending = [sample for sample in samples if sample.id not in outcomes]
    if outcomes:
        progress.note(f"{name}: resuming, {len(outcomes):,} of {len(samples):,} samples are done")
    if not pending:
        return outcomes
    stream = ready().predict(pending)
    try:
        with journal_writer(journal) as save, progress.task(name, len(pending)) as advance:
            for outcome in map(_checked, stream):
                if outcome.id not in wanted or outcome.id in outcomes:
                    raise VulevalError(f"{name} answered for '{outcome.id}' twice or unasked. Mend its predict().")
                outcomes[outcome.id] = outcome
                save(outcome)
                advance(1)
    finally:
        # After Ctrl-C the detector must end its threads and programs now, not when it is collected.
        if isinstance(stream, Generator):
            stream.close()
    for key in wanted - outcomes.keys():
        outcomes[key] = Failure(key, FailureKind.CRASH, "the method gave no answer")
    return outcomes
