"""The units of a detector's run, and the tables that it stores of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from statistics import fmean
from typing import Any, NamedTuple

from vuleval.core.hashing import digest, opaque_id
from vuleval.core.records import Failure, Outcome, Sample, Verdict
from vuleval.store.artifacts import Output
from vuleval.store.schemas import DATE, FLAG, FLOAT, INT, INTS, TEXT, TEXTS, table
from vuleval.store.tables import Row, read_rows
from vuleval.tasks.base.inputs import Inputs
from vuleval.tasks.base.job import Job
from vuleval.tasks.base.options import TRIALS
from vuleval.tasks.base.transcripts import write_transcripts
from vuleval.tasks.detection.options import PAIRS, PERTURB

ORIGINAL = "original"
FIXED = "fixed"
PERTURBED = "perturbed"

# What a detector is shown, by function. One that cannot be shown as the task demands has a failure instead.
Given = Mapping[str, Sample | Failure]
PREDICTIONS = table(
    function_id=TEXT, variant=TEXT, trial=INT, status=TEXT, predicted=INT, score=FLOAT, predicted_type=TEXT,
    lines=INTS, truncated=FLAG, detail=TEXT, unstable=FLAG,
)  # fmt: skip
REPLIES = table(
    function_id=TEXT, variant=TEXT, trial=INT, text=TEXT, reasoning=TEXT, finish=TEXT, prompt_tokens=INT,
    output_tokens=INT, cost=FLOAT, other_model=TEXT, ignored=TEXTS, remarks=TEXTS, reasoning_tokens=INT,
    cached_tokens=INT, cache_write_tokens=INT,
)  # fmt: skip
FINDINGS = table(function_id=TEXT, rule=TEXT, line=INT, severity=TEXT, cwes=TEXTS, message=TEXT)
LABELS = table(
    function_id=TEXT, part=TEXT, label=INT, fix_id=TEXT, types=TEXTS, sole_change=FLAG, changed_lines=INTS,
    line_count=INT, repo=TEXT, date=DATE, pair_id=TEXT, view=TEXT, scope=TEXT,
)  # fmt: skip


class Unit(NamedTuple):
    """One function, in one variant, on one trial. A method sees only its opaque id."""

    function_id: str
    variant: str = ORIGINAL
    trial: int = 0

    @property
    def id(self) -> str:
        """The function's own id for its first plain trial, and otherwise a hash of the same form."""
        return self.function_id if self == Unit(self.function_id) else opaque_id("unit", *self)


Answers = Mapping[Unit, Outcome]


class Work:
    """The units of a test part, and the samples that stand for them."""

    def __init__(self, job: Job, test: Sequence[Row]) -> None:
        # A pair whose fixed half is a test function itself needs no second look.
        safe_halves = Counter(row["pair_id"] for row in test if row["pair_id"] and not row["label"])
        wanted = [row["function_id"] for row in test if row["label"] and safe_halves[row["pair_id"]] != 1]
        rows = job.inputs.rows(wanted, ["function_id", "fixed_code"]) if job.plan[PAIRS] else ()
        self._fixed = {row["function_id"]: row["fixed_code"] for row in rows if row["fixed_code"]}
        units = [Unit(row["function_id"], ORIGINAL, trial) for row in test for trial in range(job.plan[TRIALS])]
        pairs = [unit._replace(variant=FIXED) for unit in units if unit.function_id in self._fixed]
        self.units = [*units, *pairs, *(unit._replace(variant=PERTURBED) for unit in units if job.plan[PERTURB])]

    def _text_of(self, unit: Unit, sample: Sample) -> str:
        if unit.variant == PERTURBED:
            from vuleval.languages.c.renaming import perturbed

            return perturbed(sample.code, sample.language)
        return self._fixed[unit.function_id] if unit.variant == FIXED else sample.code

    def samples(self, given: Given, also: Iterable[Unit] = ()) -> list[Sample]:
        """In the order of their ids, which hints at neither label nor variant. All versions share one context."""
        made = (
            replace(sample, id=unit.id, trial=unit.trial, code=self._text_of(unit, sample))
            for unit in (*also, *self.units)
            if isinstance(sample := given.get(unit.function_id), Sample)
        )
        return sorted(made, key=lambda sample: sample.id)


def described(inputs: Inputs, rows: Sequence[Row]) -> list[Row]:
    """The rows, with all else that scores are grouped by. A run keeps this, as the dataset may change."""
    facts = {}
    for row in inputs.rows([row["function_id"] for row in rows], ["function_id", "changed_lines", "code", "pair_id"]):
        facts[row["function_id"]] = {"line_count": row.pop("code").strip().count("\n") + 1} | row
    fixes = {fix["fix_id"]: fix for fix in read_rows(inputs.fixes.path("fixes"), ["fix_id", "repo", "date"])}
    absent = dict.fromkeys(LABELS.names)
    return [absent | row | facts[row["function_id"]] | fixes.get(row["fix_id"], {}) for row in rows]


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


def _predictions(answers: Answers, start_lines: Mapping[str, int], threshold: float | None) -> list[Row]:
    """A row is `unstable` if the trials of its function and variant gave both verdicts."""
    rows = [
        unit._asdict() | _prediction(outcome, start_lines[unit.function_id], threshold)
        for unit, outcome in answers.items()
    ]
    verdicts = defaultdict(set)
    for row in rows:
        verdicts[row["function_id"], row["variant"]].add(row.get("predicted"))
    return [row | {"unstable": verdicts[row["function_id"], row["variant"]] >= {0, 1}} for row in rows]


def _score_by_share(predictions: Sequence[Row]) -> bool:
    """Where a model gave no probabilities, a function's score is the share of its trials that raised an alarm."""
    answered = [row for row in predictions if row["status"] == "ok"]
    if not any(row["trial"] for row in answered) or any(
        row["score"] is not None or row["predicted_type"] for row in answered
    ):
        return False
    alarms = defaultdict(list)
    for row in answered:
        alarms[row["function_id"], row["variant"]].append(row["predicted"])
    for row in answered:
        row["score"] = fmean(alarms[row["function_id"], row["variant"]])
    return True


def _findings(answers: Answers, start_lines: Mapping[str, int]) -> Iterator[Row]:
    """Of the first plain trial only, as their lines count in the real file."""
    for unit, outcome in answers.items():
        for finding in outcome.findings if isinstance(outcome, Verdict) and unit == Unit(unit.function_id) else ():
            line = finding.line and start_lines[unit.function_id] + finding.line - 1
            yield asdict(finding) | {"function_id": unit.function_id, "line": line}


def _total(values: Iterable[float | None]) -> float | None:
    listed = list(values)
    return None if None in listed else sum(filter(None, listed))


def usage_of(replies: Sequence[Row]) -> dict[str, Any]:
    """What the run stands on, stored replies included. A total is None if any reply lacks its part."""
    return {
        "replies": len(replies),
        **{name: _total(row[name] for row in replies) for name in ("prompt_tokens", "output_tokens", "cost")},
        "other_models": sorted({row["other_model"] for row in replies} - {""}),
        **{
            name: dict(sorted(Counter(text for row in replies for text in row[name]).items()))
            for name in ("ignored", "remarks")
        },
    }


def _unscored(predictions: Sequence[Row]) -> int:
    """Verdicts without a score, if others have one. A single one costs the run its curves."""
    scores = [row["score"] for row in predictions if row["status"] == "ok" and row["variant"] == ORIGINAL]
    return scores.count(None) if any(score is not None for score in scores) else 0


def sample_digest(test: Sequence[Row]) -> str:
    """Equal for runs that may be compared."""
    return digest([[row["function_id"], row["label"]] for row in test])[:12]


def write_rows(
    output: Output, parts: Mapping[str, list[Row]], valid: Answers, test: Answers, threshold: float | None
) -> dict[str, Any]:
    """Stores a run's tables, and returns their totals."""
    start_lines = {row["function_id"]: row["start_line"] for row in parts["valid"] + parts["test"]}
    predictions = _predictions(test, start_lines, threshold)
    by_share = any(outcome.reply for outcome in test.values()) and _score_by_share(predictions)
    output.write("predictions", PREDICTIONS, predictions)
    output.write("validation", PREDICTIONS, _predictions(valid, start_lines, threshold))
    output.write("findings", FINDINGS, _findings(test, start_lines))
    output.write("labels", LABELS, parts["train"] + parts["valid"] + parts["test"])
    answers = [*valid.items(), *test.items()]
    if replies := [unit._asdict() | asdict(outcome.reply) for unit, outcome in answers if outcome.reply]:
        output.write("replies", REPLIES, replies)
    write_transcripts(output, ((unit._asdict(), outcome) for unit, outcome in answers))
    return {
        "unscored": _unscored(predictions),
        "scored_by_share": by_share,
        "truncated": sum(row["truncated"] for row in predictions),
        "unstable": len({row["function_id"] for row in predictions if row["unstable"]}),
        "usage": usage_of(replies) if replies else None,
    }
