"""Saves a run's outcomes as they arrive, so that a killed or sharded run can go on, and tallies them."""

import json
import math
import zlib
from collections import Counter
from collections.abc import Callable, Container, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.interfaces import Detector
from vuleval.core.progress import Progress
from vuleval.core.records import Failure, FailureKind, Finding, Outcome, Reply, Sample, Verdict
from vuleval.core.secrets import scrubbed
from vuleval.store.atomic import check_version, naming
from vuleval.store.runs import FAILED, FINISHED, PROVISIONAL
from vuleval.store.schemas import FORMAT_VERSION

_SEAL = ', "checksum": '

_to_json = json.JSONEncoder(default=lambda record: {at.name: getattr(record, at.name) for at in fields(record)}).encode
# The share of samples whose failure may pass, beyond which a run has no scores.
ERROR_BUDGET = 0.1


def _outcome(record: dict[str, Any]) -> Outcome:
    if reply := record.get("reply"):
        record["reply"] = Reply.from_json(reply)
    if "kind" in record:
        record["kind"] = FailureKind(record["kind"])
        return Failure(**record)
    findings = tuple(Finding(**found | {"cwes": tuple(found["cwes"])}) for found in record["findings"])
    record |= {"lines": tuple(record["lines"]), "findings": findings}
    return Verdict(**record)


def _sealed(outcome: Outcome) -> str:
    """The checksum is the last field, and covers the text before it."""
    text = _to_json(outcome)[:-1]
    return f"{text}{_SEAL}{zlib.crc32(text.encode())}}}\n"


def read_journal(path: Path) -> dict[str, Outcome]:
    """The last outcome of each sample. A torn or damaged line is passed over, and its sample is judged again."""
    outcomes = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            record = json.loads(line)
            if "format_version" in record:
                check_version(path, record["format_version"])
            elif record.pop("checksum") == zlib.crc32(line.rpartition(_SEAL.encode())[0]):
                outcomes[record["id"]] = _outcome(record)
        except (ValueError, TypeError, KeyError, AttributeError):
            continue
    return outcomes


@contextmanager
def journal_writer(path: Path) -> Iterator[Callable[[Outcome], object]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with naming(path), path.open("a", buffering=1, encoding="ascii") as file:
        # The leading line feed ends whatever a kill left unfinished.
        file.write("\n" + json.dumps({"format_version": FORMAT_VERSION}) + "\n")
        yield lambda outcome: file.write(_sealed(outcome))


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
    # The method's, which a failure's detail may echo.
    secrets: Sequence[str] = ()

    def storable(self, outcome: Outcome) -> Outcome:
        if isinstance(outcome, Failure):
            return replace(outcome, detail=scrubbed(outcome.detail, self.secrets))
        return outcome

    @property
    def own(self) -> Path:
        part = f".{self.shard.index + 1}-of-{self.shard.count}" if self.shard else ""
        return self.folder / f"{self.name}{part}.jsonl"

    def part(self, name: str) -> "Journals":
        """For some of the run's work, which is then read without the rest."""
        return replace(self, name=f"{self.name}.{name}")

    def remove(self) -> None:
        for path in self.folder.glob(f"{self.name}.*"):
            if path.suffix != ".lock":
                path.unlink(missing_ok=True)

    def outcomes(self, ids: Container[str]) -> dict[str, Outcome]:
        """Those that need no second try."""
        files = sorted(self.folder.glob(f"{self.name}.*jsonl"))
        found = [each for path in files for each in read_journal(path).values() if each.id in ids]
        found = [each for each in found if not (isinstance(each, Failure) and each.is_unproven)]
        outcomes = {} if self.retry else {outcome.id: outcome for outcome in found if _may_pass(outcome)}
        return outcomes | {outcome.id: outcome for outcome in found if not _may_pass(outcome)}

    def resume(self, method: str, samples: Sequence[Sample], progress: Progress) -> dict[str, Outcome]:
        outcomes = self.outcomes({sample.id for sample in samples})
        if outcomes and self.retry:
            progress.note(f"{method}: resuming, {len(outcomes):,} of {len(samples):,} samples are done")
        return outcomes


def predict_all(
    name: str, detector: Detector, samples: Sequence[Sample], journals: Journals, progress: Progress
) -> dict[str, Outcome]:
    return save_all(name, detector.predict(samples), [sample.id for sample in samples], journals, progress)


def save_all(
    name: str, stream: Iterator[Outcome], ids: Sequence[str], journals: Journals, progress: Progress
) -> dict[str, Outcome]:
    """Exactly one outcome for every id, each saved as it arrives."""
    waiting, outcomes = set(ids), {}
    try:
        with journal_writer(journals.own) as save, progress.task(name, len(ids)) as advance:
            for outcome in map(journals.storable, map(_checked, stream)):
                if outcome.id not in waiting:
                    raise VulevalError(f"{name} answered for '{outcome.id}' twice or unasked. Mend its predict().")
                waiting.remove(outcome.id)
                outcomes[outcome.id] = outcome
                save(outcome)
                advance(1)
    finally:
        # After Ctrl-C the method must end its threads and programs now, not when it is collected.
        if isinstance(stream, Generator):
            stream.close()
    return outcomes | {key: Failure(key, FailureKind.CRASH, "the method gave no answer") for key in waiting}


def tally(tested: Sequence[Outcome], also: Sequence[Outcome] = ()) -> dict[str, Any]:
    """`also` is the validation part, whose failures move the threshold and so have a budget of their own."""
    state, counted = FINISHED, tested
    for part in filter(None, (tested, also)):
        passing = sum(map(_may_pass, part))
        if all(isinstance(outcome, Failure) for outcome in part) or passing > ERROR_BUDGET * len(part):
            state, counted = FAILED, part
            break
        if passing:
            state = PROVISIONAL
    failed = [outcome for outcome in counted if isinstance(outcome, Failure)]
    kinds = dict(Counter(str(failure.kind) for failure in failed).most_common())
    example = next((failure.detail for failure in failed if failure.kind == next(iter(kinds))), None)
    return {"state": state, "samples": len(counted), "failures": kinds, "example_failure": example}
