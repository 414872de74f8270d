"""The function, repository and type tasks: train if the method learns, predict, and set the threshold."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, fields, replace
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import digest
from vuleval.core.interfaces import Detector, Estimating
from vuleval.core.records import LabelledSample, Outcome, Sample, SourceTree
from vuleval.core.spending import Estimate
from vuleval.core.type_table import type_table
from vuleval.datasets.repositories import locate
from vuleval.datasets.stages.split import single_class
from vuleval.datasets.study import Study
from vuleval.metrics.thresholds import best_threshold
from vuleval.runs.planning import Plan
from vuleval.store import schemas
from vuleval.store.artifacts import Output
from vuleval.store.keys import Key
from vuleval.store.tables import Row, read_rows
from vuleval.tasks.base.inputs import Inputs
from vuleval.tasks.base.journals import Journals, predict_all
from vuleval.tasks.base.samples import read_samples
from vuleval.tasks.base.tally import Tally, warn_if_few
from vuleval.tasks.base.transfer import Home, leaked
from vuleval.tasks.detection.answers import finding_rows, prediction_rows, reply_rows, usage_of
from vuleval.tasks.detection.contexts import Contexts, contexts_for
from vuleval.tasks.detection.executables import with_executables
from vuleval.tasks.detection.units import ORIGINAL, Unit, units_of
from vuleval.tasks.detection.variants import fixed_texts, samples_for, with_variants
from vuleval.tasks.types.answers import check_types, with_type

PAPER_THRESHOLD = 0.5


def _problem(part: str, rows: Sequence[Row]) -> str | None:
    return single_class(part, len(rows), sum(row["label"] for row in rows))


def _remedy(study: Study, plan: Plan, inputs: Inputs, parts: Mapping[str, list[Row]]) -> str:
    """For a method that cannot learn."""
    trains = not _problem("train", parts["train"])
    if (plan.limit if trains else plan.train_limit) == 1:
        return f"Raise {'--limit' if trains else '--train-limit'}."
    more = f"{(inputs.home.study if inputs.home else study).more_data}, or try another "
    more += "split after the colon of --train-on NAME:SPLIT." if inputs.home else "--split."
    return more + " --protocol paper needs no validation part." * trains


def _unscored(predictions: Sequence[Row]) -> int:
    """Verdicts without a score, if others have one. A single one costs the run its curves."""
    scores = [row["score"] for row in predictions if row["status"] == "ok" and row["variant"] == ORIGINAL]
    return scores.count(None) if any(score is not None for score in scores) else 0


def _parts(study: Study, plan: Plan, inputs: Inputs) -> dict[str, list[Row]]:
    parts = {"test": inputs.described(inputs.part("test", plan.limit)), "valid": [], "train": []}
    if plan.selection.typed:
        check_types(parts["test"], inputs.untyped())
    if not parts["test"]:
        raise VulevalError(f"the test part has no functions. {study.more_data}, or try another --split.")
    if plan.method.card.learns:
        source = inputs.home or inputs
        parts |= {"valid": source.part("valid", plan.limit), "train": source.part("train", plan.train_limit)}
        # Only the strict protocol picks a threshold, which takes both classes.
        needed = ("train", "valid") if plan.protocol == "strict" else ("train",)
        if problem := next(filter(None, (_problem(part, parts[part]) for part in needed)), None):
            raise VulevalError(
                f"{plan.method.card.name} cannot learn: {problem}. {_remedy(study, plan, inputs, parts)}"
            )
    # Types can be scored without any safe sample.
    if not plan.selection.typed and (problem := _problem("test", parts["test"])):
        study.progress.warn(f"{problem}, so some scores are undefined. {study.more_data}, or try another --split.")
    else:
        warn_if_few(study, sum(row["label"] for row in parts["test"]), "vulnerable functions")
    return parts


def _trees(inputs: Inputs, rows: Sequence[Row], stack: ExitStack) -> dict[str, SourceTree]:
    from vuleval.system.git.trees import Trees

    trees = stack.enter_context(Trees(locate))
    fixes = {fix["fix_id"]: trees.tree(fix["repo"], fix["parent"]) for fix in read_rows(inputs.fixes.path("fixes"))}
    return {row["function_id"]: fixes[row["fix_id"]] for row in rows}


def _trained(
    study: Study, plan: Plan, key: Key, parts: Mapping[str, list[Row]], samples: Mapping[str, Sample], home: Home | None
) -> Detector:
    if not plan.method.card.learns:
        return plan.method.detector()
    if home:
        # Keyed and kept as by a run on that dataset itself, so that either finds the other's model.
        study, key = home.study, replace(key, inputs=home.inputs.digests)
    own = {part: home.unmarked(parts[part]) if home else parts[part] for part in ("train", "valid")}
    # The run's key, with the rows that training sees in place of the split that they came from.
    seen = {part: digest([[row["function_id"], row["label"]] for row in rows]) for part, rows in own.items()}
    inputs = {name: value for name, value in key.inputs.items() if name != "split"} | seen
    if plan.retriever and plan.retriever.card.learns:
        # The context then depends on the whole training part, whatever the limit.
        inputs["split"] = key.inputs["split"]
    unseen = ("train_on", "split", "limit", "train_limit", "trials", "pairs", "perturb", "view")
    params = {name: value for name, value in key.params.items() if name not in unseen}
    model_key = replace(key, stage="train", inputs=inputs, params=params)
    detector = plan.method.trainable_detector(study.dataset.cache_dir / "models" / model_key.digest[:24])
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


def _read(
    study: Study, plan: Plan, inputs: Inputs, rows: Sequence[Row], stack: ExitStack
) -> tuple[dict[str, Sample], Contexts]:
    """The samples of one part, by function. One whose context could not be had is among the failures."""
    if (home := inputs.home) and rows[0]["part"] != "test":
        found, contexts = _read(home.study, plan, home.inputs, home.unmarked(rows), stack)
        failed = {home.marked(key): failure for key, failure in contexts.failures.items()}
        return {home.marked(key): sample for key, sample in found.items()}, Contexts(failures=failed)
    ids = [row["function_id"] for row in rows]
    trees = _trees(inputs, rows, stack) if plan.context == "tree" else None
    contexts = contexts_for(study, plan, inputs, ids)
    found = read_samples(inputs.functions, ids, plan.method.card.origin, trees)
    if inputs.reads_executables:
        found = with_executables(inputs.functions, found)
    if plan.selection.typed:
        offered = {row["function_id"]: type_table().choices(row["view"]) for row in rows}
        found = {key: replace(sample, choices=offered[key]) for key, sample in found.items()}
    samples = {
        key: replace(sample, context=contexts.given.get(key, ()))
        for key, sample in found.items()
        if key not in contexts.failures
    }
    return samples, contexts


def _units(plan: Plan, parts: Mapping[str, list[Row]], fixed: Mapping[str, str]) -> dict[str, list[Unit]]:
    valid, test = ([row["function_id"] for row in parts[part]] for part in ("valid", "test"))
    return {"valid": units_of(valid), "test": with_variants(plan, units_of(test, plan.trials), fixed)}


def estimate(study: Study, plan: Plan, inputs: Inputs) -> Row:
    """What the run would do. Nothing is trained, asked or stored."""
    parts = _parts(study, plan, inputs)
    fixed = fixed_texts(plan, inputs.functions, parts["test"])
    units = _units(plan, parts, fixed)["test"]
    row = {"method": plan.method.card.name, "checkpoint": plan.method.checkpoint, "samples": len(units)}
    if not isinstance(detector := plan.method.build(), Estimating):
        return row | dict.fromkeys(item.name for item in fields(Estimate))
    with ExitStack() as stack:
        samples, _ = _read(study, plan, inputs, parts["test"], stack)
        return row | asdict(detector.estimate(samples_for(units, samples, fixed)))


def detect_shard(study: Study, plan: Plan, inputs: Inputs, journals: Journals) -> None:
    """Judges one shard of the test part into its journal, where `detect` finds it. The method must not learn."""
    assert journals.shard and not plan.method.card.learns
    parts = _parts(study, plan, inputs)
    fixed, own = fixed_texts(plan, inputs.functions, parts["test"]), journals.shard.of(parts["test"])
    units = [unit for unit in _units(plan, parts, fixed)["test"] if unit.function_id in own]
    with ExitStack() as stack:
        # The whole part is read, so that all shards and the run itself share one ranking.
        samples, _ = _read(study, plan, inputs, parts["test"], stack)
        asked = samples_for(units, samples, fixed)
        predict_all(plan.method.card.name, plan.method.detector, asked, journals, study.progress)


def detect(study: Study, plan: Plan, inputs: Inputs, key: Key, journals: Journals, output: Output) -> dict[str, Any]:
    parts = _parts(study, plan, inputs)
    fixed = fixed_texts(plan, inputs.functions, parts["test"])
    units = _units(plan, parts, fixed)
    every = units["valid"] + units["test"]
    samples: dict[str, Sample] = {}
    failures: dict[str, Outcome] = {}
    with ExitStack() as stack:
        for name in filter(parts.get, parts):
            found, contexts = _read(study, plan, inputs, parts[name], stack)
            samples |= found
            failures |= contexts.failures
            if name == "test" and plan.reads_context:
                output.write("rankings", schemas.RANKINGS, contexts.rows)
        asked = samples_for(every, samples, fixed)
        outcomes = predict_all(
            plan.method.card.name,
            lambda: _trained(study, plan, key, parts, samples, inputs.home),
            asked,
            journals,
            study.progress,
        )
    outcomes |= {unit.id: failures[unit.function_id] for unit in every if unit.function_id in failures}
    if plan.selection.typed:
        outcomes = outcomes | {sample.id: with_type(outcomes[sample.id], sample.choices) for sample in asked}

    threshold = _threshold(study, plan, parts["valid"], outcomes)
    valid, test = ([(unit, outcomes[unit.id]) for unit in units[part]] for part in ("valid", "test"))
    start_lines = {row["function_id"]: row["start_line"] for row in parts["valid"] + parts["test"]}
    predictions = prediction_rows(test, start_lines, threshold)
    output.write("predictions", schemas.PREDICTIONS, predictions)
    output.write("validation", schemas.PREDICTIONS, prediction_rows(valid, start_lines, threshold))
    output.write("findings", schemas.FINDINGS, finding_rows(test, start_lines))
    output.write("labels", schemas.LABELS, parts["train"] + parts["valid"] + parts["test"])
    if replies := reply_rows(valid + test):
        output.write("replies", schemas.REPLIES, replies)
    tally = Tally.of([outcome for _, outcome in test], also=[outcome for _, outcome in valid])
    return asdict(tally) | {
        "sample": digest([[row["function_id"], row["label"]] for row in parts["test"]])[:12],
        "threshold": threshold,
        "trained_on": len(parts["train"]),
        "leaked": leaked(study, inputs, parts) if plan.protocol == "strict" else None,
        "unscored": _unscored(predictions),
        "truncated": sum(row["truncated"] for row in predictions),
        "unstable": len({row["function_id"] for row in predictions if row["unstable"]}),
        "usage": usage_of(replies) if replies else None,
    }
