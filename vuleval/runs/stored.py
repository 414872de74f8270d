"""Lists, opens and deletes a dataset's stored runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from vuleval.core.errors import UsageError, VulevalError
from vuleval.datasets.study import Study
from vuleval.runs.measuring import only_run
from vuleval.runs.score import score
from vuleval.store.artifacts import Artifact
from vuleval.store.in_use import alone
from vuleval.store.run_names import run_names
from vuleval.store.runs import FAILED, notes_of, on_earlier_data, remove_run, stored_runs, superseded_by
from vuleval.store.tables import Row, read_frame
from vuleval.tasks.detection.rows import FIXED

if TYPE_CHECKING:
    import pandas as pd

_FACTS = "method task split protocol state checkpoint stand_in context retriever k seed sample ended seconds command"
LISTED = ("run", "name", *_FACTS.split(), "superseded", "superseded_by", "earlier_data", "members", "notes")


def listed_runs(study: Study) -> list[Row]:
    """Oldest first, failed and superseded ones included."""
    runs, names = stored_runs(study.dataset, study.progress.warn), run_names(study.dataset.results_dir)
    earlier = on_earlier_data(study.dataset, runs)
    return [
        {"run": run.folder.name, "name": names.get(run.folder.name)}
        | {fact: run.summary.get(fact) for fact in _FACTS.split()}
        | {"superseded": bool(superseded_by(run)), "superseded_by": superseded_by(run)}
        | {"earlier_data": run.folder.name in earlier, "members": run.summary.get("members", [])}
        | {"notes": notes_of(run)}
        for run in runs
    ]


def answers_frame(run: Artifact, part: str) -> "pd.DataFrame":
    """What the method answered: its verdicts with their labels, or else its rankings or its findings."""
    import pandas as pd

    if part == "valid" and not (run.has("validation") and run.rows("validation")):
        raise UsageError(f"{run.folder.name} has no answers on the validation part, as only a method that learns does.")
    if not run.has("predictions"):
        return pd.read_parquet(run.path("rankings" if run.has("rankings") else "findings"))
    labels = read_frame(run.path("labels"), ["function_id", "part", "label", "fix_id"])
    labels = labels[labels.pop("part") == part]
    rows = pd.read_parquet(run.path("validation" if part == "valid" else "predictions")).merge(labels, how="left")
    return rows.assign(label=rows["label"].where(rows["variant"] != FIXED, 0))


def _folders(study: Study, texts: Sequence[str]) -> list[Path]:
    """Raises unless each text means one run, and no other run needs it."""
    runs, place = stored_runs(study.dataset, lambda _: None), study.dataset.results_dir / "runs"
    damaged = {folder.name for folder in place.glob("[!.]*/")} - {run.folder.name for run in runs}
    chosen = dict.fromkeys(
        name if (name := Path(text).name) in damaged else only_run(runs, text).folder.name for text in texts
    )
    for name in chosen:
        needing = [run.folder.name for run in runs if name in run.summary.get("members", ())]
        if others := [other for other in needing if other not in chosen]:
            raise VulevalError(
                f"{name} is a member of {', '.join(others)}. Nothing was deleted. Name the ensembles too, or keep it."
            )
    # An ensemble is newer than its members. It goes first, so that a kill leaves none without them.
    age = {run.folder.name: run.summary["ended"] for run in runs}
    return [place / name for name in sorted(chosen, key=lambda name: age.get(name, ""), reverse=True)]


def delete_runs(study: Study, texts: Sequence[str]) -> list[str]:
    """Replies, trained models and other caches stay. The caller must not be `at_work`."""
    dataset = study.dataset
    # Any command may be reading any run, as a report or an ensemble does.
    with alone(dataset.workspace / "data") as free:
        folders = _folders(study, texts)
        if not free:
            raise VulevalError(
                f"another command is at work in {dataset.workspace}, and a run may be in use. Nothing was deleted; "
                "try again once it ends."
            )
        (dataset.results_dir / "scores.parquet").unlink(missing_ok=True)
        for folder in folders:
            remove_run(folder)
    if any(run.summary["state"] != FAILED for run in stored_runs(dataset, lambda _: None)):
        score(study, announce=False)
    return [folder.name for folder in folders]
