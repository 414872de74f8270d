"""Finds the stored runs that an ensemble names, and what it takes over from them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from statistics import fmean
from typing import Any

from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.records import Failure, FailureKind, Outcome, Verdict
from vuleval.datasets.study import Study
from vuleval.runs.measuring import runs_named
from vuleval.runs.planning import RunRequest
from vuleval.runs.score import scored_runs
from vuleval.store.artifacts import Artifact
from vuleval.store.runs import superseded_by
from vuleval.store.tables import read_rows
from vuleval.tasks.base.job import FIRST_RELEASE
from vuleval.tasks.base.options import MAX_COST, SEED, TRAIN_LIMIT
from vuleval.tasks.detection.options import PAIRS, PERTURB
from vuleval.tasks.detection.rows import Unit
from vuleval.tasks.registry import run_options, task_named
from vuleval.tasks.tables.scored import ScoredRun, sample_notes

_COLUMNS = ["function_id", "variant", "status", "predicted", "score", "truncated"]


def _sample(run: Artifact) -> tuple[str, ...]:
    return tuple(run.summary[name] for name in ("split", "protocol", "sample"))


def _candidates(runs: Sequence[Artifact], text: str, request: RunRequest, fresh: Collection[str]) -> list[Artifact]:
    found = [run for run in runs_named(runs, text) if task_named(run.summary["task"]).is_binary]
    if not found:
        raise UsageError(f"'{text}' gave no yes or no for each function. Name runs of --task function or repo.")
    for option in (each for each in run_options().values() if each.picks_sample and each.name in request.values):
        if not (found := [run for run in found if run.summary.get(option.name) == request[option]]):
            raise UsageError(
                f"'{text}' has no run with {option.flag} {request[option]}. An ensemble takes its sample from its "
                "members, so leave that out, or run them with it first."
            )
    return [run for run in found if run.folder.name in fresh] or found


def _preferences(request: RunRequest) -> list[Callable[[Artifact], bool]]:
    def having(name: str, value: object) -> Callable[[Artifact], bool]:
        return lambda run: run.summary.get(name) == value

    # On a large dataset, a baseline that nobody asked for has a training limit.
    usual = {"task": request.task, SEED.name: SEED.default, TRAIN_LIMIT.name: None}
    return [having(*each) for each in (usual | {**request.values}).items()]


def member_names(text: str) -> list[str]:
    kind, _, listed = text.partition(":")
    if len(names := [name.strip() for name in listed.split(",") if name.strip()]) < 2:
        raise UsageError(f"{text} needs two runs or more, as in {kind}:tfidf,flawfinder. 'vuleval score' lists them.")
    return names


def choose_members(study: Study, text: str, request: RunRequest, fresh: Collection[str] = ()) -> list[Artifact]:
    """Where a method has several runs, this command's own (`fresh`) come first, and then those with its options."""
    names = member_names(text)
    runs = scored_runs(study)
    sides = [_candidates(runs, name, request, fresh) for name in names]
    if not (shared := set.intersection(*({*map(_sample, side)} for side in sides))):
        words = "{}: {} split, {} protocol, sample {}"
        found = "; ".join(words.format(side[0].folder.name, *_sample(side[0])) for side in sides)
        raise VulevalError(
            f"the members of {text} were scored on different samples ({found}). Run them all on the dataset as it "
            "now is, with the same --split, --protocol and --limit."
        )
    members: dict[str, Artifact] = {}
    for name, side in zip(names, sides, strict=True):
        side = [run for run in side if _sample(run) in shared]
        # Options may settle the sample for one member alone, so they count only among the runs on one sample.
        for prefers in _preferences(request) if len(shared) == 1 else ():
            side = list(filter(prefers, side)) or side
        if len(side) > 1:
            raise UsageError(f"'{name}' fits several runs. Name one: {', '.join(run.folder.name for run in side)}.")
        if side[0].folder.name in members:
            raise UsageError(f"{text} names {side[0].folder.name} twice. Name each run once.")
        members[side[0].folder.name] = side[0]
    for run in members.values():
        if newer := superseded_by(run):
            study.progress.warn(f"the member {run.folder.name} is superseded by {newer}.")
    for name, value in () if request.methods or fresh else request.values.items():
        if name != MAX_COST.name and all(run.summary.get(name) != value for run in members.values()):
            raise UsageError(f"{run_options()[name].flag} fits no member of {text}. Leave it out.")
    return [members[name] for name in sorted(members)]


def answers_of(run: Artifact, table: str) -> dict[Unit, Outcome]:
    """One for each function and variant: the verdict of more than half of its trials, and their mean score."""
    trials = defaultdict(list)
    for row in read_rows(run.path(table), _COLUMNS):
        trials[Unit(row["function_id"], row["variant"])].append(row)
    answers: dict[Unit, Outcome] = {}
    for unit, rows in trials.items():
        alarms, failed = sum(row["predicted"] or 0 for row in rows), [row for row in rows if row["status"] != "ok"]
        if alarms <= len(rows) // 2 < alarms + len(failed):
            answers[unit] = Failure(unit.function_id, FailureKind(failed[0]["status"]))
            continue
        scores = [row["score"] for row in rows if row["score"] is not None]
        score, truncated = fmean(scores) if scores else None, any(row["truncated"] for row in rows)
        answers[unit] = Verdict(unit.function_id, alarms > len(rows) // 2, score, truncated)
    return answers


def _common(values: Sequence[Any], otherwise: Any = None) -> Any:
    return values[0] if values and all(value == values[0] for value in values) else otherwise


def settings_of(members: Sequence[Artifact]) -> dict[str, Any]:
    """As a run stores them. The task is the richest of the members', and one oracle makes an oracle."""
    facts, seen = [run.summary for run in members], [ScoredRun(dict(run.summary), {}) for run in members]
    tasks = [task_named(each["task"]) for each in facts]
    task = next((each for each in tasks if each is not each.plain), tasks[0])
    sample = {each.name: _common([own.get(each.name) for own in facts]) for each in task.options if each.picks_sample}
    given = [run.facts for run in seen if run.is_oracle] or [run.facts for run in seen if run.context]
    context = {name: _common([own[name] for own in given]) for name in ("context", "retriever", "k")}
    if given and _common([[own[name] for name in context] for own in given]) is None:
        context = {"context": context["context"] or "mixed", "retriever": None, "k": None}
    variants = {each.name: all(own[each.name] for own in facts) for each in (PAIRS, PERTURB)}
    return {"task": task.name, **FIRST_RELEASE, **{k: v for k, v in sample.items() if v}, **context, **variants}


def _is_mark(note: str) -> bool:
    return note.startswith("stand-in") or bool(ScoredRun({"notes": [note], "context": None, "stand_in": 0}, {}).marks)


def inherited(members: Sequence[Artifact]) -> dict[str, Any]:
    """What every table must say of a member, it must say of the ensemble."""
    facts, seen = [run.summary for run in members], [ScoredRun(dict(run.summary), {}) for run in members]
    stems = [run.folder.name.rpartition("-")[0] for run in members]
    names = [stem if Counter(stems)[stem] == 1 else run.folder.name for stem, run in zip(stems, members, strict=True)]
    notes = ["oracle context"] * any(run.is_oracle for run in seen) + [f"of {', '.join(names)}"]
    notes += [note for each in facts for note in each["notes"] if _is_mark(note)] + sample_notes(seen)
    # One model whose cut-off is unknown may have read anything.
    cutoffs = [each.get("training_cutoff") for each in facts if each["checkpoint"] or each.get("training_cutoff")]
    leaks = [each["leaked"] for each in facts if each.get("leaked") is not None]
    return {
        "stand_in": any(each["stand_in"] for each in facts),
        "training_cutoff": max(map(str, cutoffs)) if cutoffs and all(cutoffs) else None,
        "leaked": max(leaks, default=None),
        "notes": list(dict.fromkeys(notes)),
    }
