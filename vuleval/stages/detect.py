"""The function and repository tasks: train if the method learns, predict, and set the threshold."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import digest
from vuleval.core.interfaces import Detector
from vuleval.core.records import Failure, LabelledSample, Outcome, Sample, SourceTree, Verdict
from vuleval.corpus.repositories import locate
from vuleval.metrics.thresholds import best_threshold
from vuleval.stages.contexts import contexts_for
from vuleval.stages.inputs import Inputs
from vuleval.stages.outcomes import Tally, warn_if_few
from vuleval.stages.plans import Plan
from vuleval.stages.predicting import predict_all
from vuleval.stages.runner import Study
from vuleval.stages.samples import read_samples
from vuleval.stages.split import single_class
from vuleval.store import schemas
from vuleval.store.artifacts import Output
from vuleval.store.keys import Key
from vuleval.store.tables import Row, read_rows

PAPER_THRESHOLD = 0.5


def _problem(part: str, rows: Sequence[Row]) -> str | None:
    return single_class(part, len(rows), sum(row["label"] for row in rows))


def _parts(study: Study, plan: Plan, inputs: Inputs) -> dict[str, list[Row]]:
    parts = {"test": inputs.part("test", plan.limit), "valid": [], "train": []}
    if not parts["test"]:
        raise VulevalError("the test part has no functions. Collect more fixes, or try another --split.")
    if plan.method.card.learns:
        parts |= {"valid": inputs.part("valid", plan.limit), "train": inputs.part("train", plan.train_limit)}
        # Only the strict protocol picks a threshold, which takes both classes.
        needed = ("train", "valid") if plan.protocol == "strict" else ("train",)
        if problem := next(filter(None, (_problem(part, parts[part]) for part in needed)), None):
            raise VulevalError(
                f"{plan.method.card.name} cannot learn: {problem}. Collect more fixes, or try another --split."
            )
    if problem := _problem("test", parts["test"]):
        study.progress.warn(f"{problem}, so some scores are undefined. Collect more fixes, or try another --split.")
    else:
        warn_if_few(study, sum(row["label"] for row in parts["test"]), "vulnerable functions")
    return parts


def _trees(inputs: Inputs, rows: Sequence[Row], stack: ExitStack) -> dict[str, SourceTree]:
    from vuleval.backends.trees import Trees

    trees = stack.enter_context(Trees(locate))
    fixes = {fix["fix_id"]: trees.tree(fix["repo"], fix["parent"]) for fix in read_rows(inputs.fixes.path("fixes"))}
    return {row["function_id"]: fixes[row["fix_id"]] for row in rows}


def _trained(
    study: Study, plan: Plan, key: Key, parts: Mapping[str, list[Row]], samples: Mapping[str, Sample]
) -> Detector:
    if not plan.method.card.learns:
        return plan.method.build()
    # The run's key, with the rows that training sees in place of the split that they came from.
    seen = {part: digest([[row["function_id"], row["label"]] for row in parts[part]]) for part in ("train", "valid")}
    inputs = {name: value for name, value in key.inputs.items() if name != "split"} | seen
    params = {name: value for name, value in key.params.items() if name not in ("split", "limit", "train_limit")}
    model_key = replace(key, stage="train", inputs=inputs, params=params)
    detector = plan.method.build(study.dataset.cache_dir / "models" / model_key.digest[:24])
    train, valid = (
        [
            LabelledSample(samples[row["function_id"]], row["label"])
            for row in parts[part]
            if row["function_id"] in samples
        ]
        for part in ("train", "valid")
    )
    study.progress.note(f"{plan.method.card.name}: training on {len(train):,} functions")
    detector.fit(train, valid)
    return detector


def _threshold(study: Study, plan: Plan, valid: Sequence[Row], outcomes: Mapping[str, Outcome]) -> float | None:
    if not plan.method.card.learns:
        return None
    if plan.protocol == "paper":
        return PAPER_THRESHOLD
    found = best_threshold((row["label"], getattr(outcomes[row["function_id"]], "score", None)) for row in valid)
    if found is None:
        study.progress.warn(f"{plan.method.card.name} gives the whole validation part one score; its threshold is 0.5.")
    return PAPER_THRESHOLD if found is None else found


def _prediction_rows(rows: Sequence[Row], outcomes: Mapping[str, Outcome], threshold: float | None) -> Iterator[Row]:
    for row in rows:
        outcome = outcomes[row["function_id"]]
        which = {"function_id": outcome.id, "variant": "original", "trial": 0}
        if isinstance(outcome, Failure):
            yield which | {"status": str(outcome.kind), "detail": outcome.detail, "lines": [], "truncated": False}
            continue
        alarm = outcome.predicted if threshold is None or outcome.score is None else outcome.score >= threshold
        yield which | {
            "status": "ok",
            "predicted": int(alarm),
            "score": outcome.score,
            "predicted_type": outcome.predicted_type,
            "lines": [row["start_line"] + line - 1 for line in outcome.lines],
            "truncated": outcome.truncated,
        }


def _finding_rows(rows: Sequence[Row], outcomes: Mapping[str, Outcome]) -> Iterator[Row]:
    for row in rows:
        outcome = outcomes[row["function_id"]]
        for finding in outcome.findings if isinstance(outcome, Verdict) else ():
            line = finding.line and row["start_line"] + finding.line - 1
            yield asdict(finding) | {"function_id": outcome.id, "line": line}


def detect(study: Study, plan: Plan, inputs: Inputs, key: Key, journal: Path, output: Output) -> dict[str, Any]:
    parts = _parts(study, plan, inputs)
    judged = parts["valid"] + parts["test"]
    samples: dict[str, Sample] = {}
    outcomes: dict[str, Outcome] = {}
    with ExitStack() as stack:
        for name, rows in parts.items():
            ids = [row["function_id"] for row in rows]
            if not ids:
                continue
            trees = _trees(inputs, rows, stack) if plan.context == "tree" else None
            contexts = contexts_for(study, plan, inputs, ids)
            outcomes |= contexts.failures
            for sample in read_samples(inputs.functions, ids, plan.method.card.origin, trees).values():
                if sample.id not in contexts.failures:
                    samples[sample.id] = replace(sample, context=contexts.given.get(sample.id, ()))
            if name == "test" and plan.reads_context:
                output.write("rankings", schemas.RANKINGS, contexts.rows)
        asked = [samples[key] for key in sorted(row["function_id"] for row in judged) if key in samples]
        outcomes |= predict_all(
            plan.method.card.name, lambda: _trained(study, plan, key, parts, samples), asked, journal, study.progress
        )

    threshold = _threshold(study, plan, parts["valid"], outcomes)
    output.write("predictions", schemas.PREDICTIONS, _prediction_rows(parts["test"], outcomes, threshold))
    output.write("validation", schemas.PREDICTIONS, _prediction_rows(parts["valid"], outcomes, threshold))
    output.write("findings", schemas.FINDINGS, _finding_rows(parts["test"], outcomes))
    output.write("labels", schemas.LABELS, parts["train"] + judged)
    tested = [outcomes[row["function_id"]] for row in parts["test"]]
    tally = Tally.of(tested, also=[outcomes[row["function_id"]] for row in parts["valid"]])
    return asdict(tally) | {
        "sample": digest([[row["function_id"], row["label"]] for row in parts["test"]])[:12],
        "threshold": threshold,
        "trained_on": len(parts["train"]),
        "truncated": sum(isinstance(outcome, Verdict) and outcome.truncated for outcome in tested),
    }
