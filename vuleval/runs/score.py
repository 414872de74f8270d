"""The `score` stage. A run holds its own labels, so scoring needs neither the dataset nor a clone."""

from functools import partial

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import digest
from vuleval.core.progress import Progress
from vuleval.datasets.stages.labels import tiered
from vuleval.datasets.study import Study
from vuleval.store import schemas
from vuleval.store.artifacts import Artifact, Key, Output, create_artifact, open_artifact
from vuleval.store.publishing import published_artifact
from vuleval.store.run_names import name_of
from vuleval.store.runs import FAILED, notes_of, own_notes, stored_runs, superseded_by
from vuleval.store.tables import Row, read_rows, replace_rows

VERSION = 5


def _build(study: Study, run: Artifact, output: Output) -> dict[str, str]:
    from vuleval.runs.measuring import score_rows

    key = run.manifest["key"]
    # Equal for runs that differ in their seed alone.
    setting = digest(key | {"params": key["params"] | {"seed": None}})[:12]
    shared = {column: run.summary[column] for column in schemas.SCORES.names if column in run.summary}
    shared |= {"run": run.folder.name, "notes": own_notes(run), "setting": setting}
    output.write("scores", schemas.SCORES, (shared | row for row in score_rows(run, tiers_of(study, run))))
    return {}


def _tiers(study: Study, run: Artifact) -> tuple[Artifact, str] | None:
    """What holds them, and in which table. A run that was stored without tiers takes the dataset's."""
    if run.has("tiers"):
        return run, "tiers"
    return (labels, "labels") if (labels := published_artifact(study.dataset, "labels")) else None


def tiers_of(study: Study, run: Artifact) -> dict[str, str] | None:
    """By vulnerable function."""
    found = _tiers(study, run)
    return {row["function_id"]: row["tier"] for row in read_rows(found[0].path(found[1]))} if found else None


def scores_of(study: Study, run: Artifact) -> list[Row]:
    inputs = {table: run.digest(table) for table in run.manifest["tables"]}
    if tiers := _tiers(study, run):
        inputs["tiers"] = tiers[0].digest(tiers[1])
    params = {"run": run.folder.name, "notes": own_notes(run), "sample": run.summary["sample"]}
    key = Key("score", VERSION, inputs, params)
    folder = study.dataset.results_dir / ".cache" / "scores" / key.digest[:24]
    with study.exclusively():
        artifact = open_artifact(folder) or create_artifact(folder, key, partial(_build, study, run))
    standing = {"notes": notes_of(run), "superseded": bool(superseded_by(run)), "name": name_of(run)}
    return [row | standing for row in read_rows(artifact.path("scores"))]


def scored_runs(study: Study, quiet: bool = False) -> list[Artifact]:
    """`quiet` is for a command that has already warned of damaged runs."""
    warn = Progress().warn if quiet else study.progress.warn
    runs = [run for run in stored_runs(study.dataset, warn) if run.summary["state"] != FAILED]
    if not runs:
        raise VulevalError("there is no run to score. Try: vuleval run --task function --method tfidf")
    return sorted(runs, key=lambda run: run.folder.name)


def _add_tiers(study: Study) -> None:
    """To a dataset that the first release built. Its tables stay as they are."""
    if not study.dataset.is_imported and not published_artifact(study.dataset, "labels"):
        fixes, functions = (published_artifact(study.dataset, slot) for slot in ("collect", "slice"))
        if fixes and functions and functions.summary["functions"]:
            tiered(study, fixes, functions)


def score(study: Study, announce: bool = True) -> list[Row]:
    """The rows of `scores.parquet`, brought up to date with the stored runs."""
    with study.exclusively():
        runs = scored_runs(study)
        if not all(run.has("tiers") for run in runs):
            _add_tiers(study)
        rows = [row for run in runs for row in scores_of(study, run)]
        changed = replace_rows(study.dataset.results_dir / "scores.parquet", schemas.SCORES, rows)
    if announce:
        study.progress.note(f"score: {'' if changed else 'cache hit, '}{len(runs)} run{'s' * (len(runs) != 1)}")
    return rows
