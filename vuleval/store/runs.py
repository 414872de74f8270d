"""Finds the runs that a dataset has stored."""

from collections.abc import Callable

from vuleval.store.artifacts import Artifact, open_artifact
from vuleval.store.dataset import Dataset

# Every sample has its last outcome, and the run never changes again.
FINISHED = "finished"
# Scored, but some failures may pass, so the same command tries them again.
PROVISIONAL = "provisional"
# Too many failures to score.
FAILED = "failed"


def notes_of(run: Artifact) -> list[str]:
    """What must be said wherever the run's scores are shown."""
    return run.summary["notes"] + [PROVISIONAL] * (run.summary["state"] == PROVISIONAL)


def stored_runs(dataset: Dataset, warn: Callable[[str], None]) -> list[Artifact]:
    """Oldest first, failed ones included."""
    runs = []
    for folder in sorted((dataset.results_dir / "runs").glob("[!.]*/")):
        if run := open_artifact(folder):
            runs.append(run)
        else:
            warn(f"{folder} is damaged or was edited, and is left out. Run it again, or remove it.")
    return sorted(runs, key=lambda run: run.summary["ended"])
