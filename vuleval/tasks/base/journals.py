"""Saves a run's outcomes as they arrive, so that a run that was killed or spread over a cluster can go on."""

import math
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.interfaces import Detector
from vuleval.core.progress import Progress
from vuleval.core.records import Failure, FailureKind, Outcome, Sample, Verdict
from vuleval.store.journal import journal_writer, read_journal


def _checked(outcome: Outcome) -> Outcome:
    if isinstance(outcome, Verdict) and outcome.score is not None and not math.isfinite(outcome.score):
        return Failure(outcome.id, FailureKind.UNREADABLE, f"the score is {outcome.score}", outcome.reply)
    return outcome


def _may_pass(outcome: Outcome) -> bool:
    return isinstance(outcome, Failure) and outcome.kind.transient


@dataclass(frozen=True)
class SampleShard:
    """One of `count` parts of a run's samples, which another process judges."""

    index: int
    count: int

    def of(self, rows: Sequence[Mapping[str, Any]]) -> set[str]:
        """Its functions. Those of one fix stay together where they can, as they share files."""
        ordered = sorted(rows, key=lambda row: (row["fix_id"] or "", row["function_id"]))
        start, end = (len(rows) * at // self.count for at in (self.index, self.index + 1))
        return {row["function_id"] for row in ordered[start:end]}


@dataclass(frozen=True)
class Journals:
    """A run's outcomes so far. Each shard has a file of its own, and reads the others' too."""

    folder: Path
    name: str
    shard: SampleShard | None = None
    # Whether failures that may pass are tried again. They are not if shards have just done so.
    retry: bool = True

    @property
    def own(self) -> Path:
        part = f".{self.shard.index + 1}-of-{self.shard.count}" if self.shard else ""
        return self.folder / f"{self.name}{part}.jsonl"

    def _files(self) -> list[Path]:
        return sorted(self.folder.glob(f"{self.name}.*jsonl"))

    def _read(self) -> dict[str, Outcome]:
        found = [outcome for path in self._files() for outcome in read_journal(path).values()]
        passing = {} if self.retry else {outcome.id: outcome for outcome in found if _may_pass(outcome)}
        return passing | {outcome.id: outcome for outcome in found if not _may_pass(outcome)}

    def remove(self) -> None:
        for path in self._files():
            path.unlink(missing_ok=True)

    def resume(self, method: str, samples: Sequence[Sample], progress: Progress) -> dict[str, Outcome]:
        """The samples' outcomes that need no second try."""
        wanted = {sample.id for sample in samples}
        outcomes = {key: outcome for key, outcome in self._read().items() if key in wanted}
        if outcomes and self.retry:
            progress.note(f"{method}: resuming, {len(outcomes):,} of {len(samples):,} samples are done")
        return outcomes


def predict_all(
    name: str, detector: Detector, samples: Sequence[Sample], journals: Journals, progress: Progress
) -> dict[str, Outcome]:
    """Exactly one outcome for every sample, each saved as it arrives."""
    waiting, outcomes = {sample.id for sample in samples}, {}
    stream = detector.predict(samples)
    try:
        with journal_writer(journals.own) as save, progress.task(name, len(samples)) as advance:
            for outcome in map(_checked, stream):
                if outcome.id not in waiting:
                    raise VulevalError(f"{name} answered for '{outcome.id}' twice or unasked. Mend its predict().")
                waiting.remove(outcome.id)
                outcomes[outcome.id] = outcome
                save(outcome)
                advance(1)
    finally:
        # After Ctrl-C the detector must end its threads and programs now, not when it is collected.
        if isinstance(stream, Generator):
            stream.close()
    return outcomes | {key: Failure(key, FailureKind.CRASH, "the method gave no answer") for key in waiting}
