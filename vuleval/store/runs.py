"""Finds the runs that a dataset has stored."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from vuleval.core.hashing import digest
from vuleval.store.artifacts import Artifact, open_artifact
from vuleval.store.dataset import DatasetFolder

# Every sample has its last outcome, and the run never changes again.
FINISHED = "finished"
# Scored, but some failures may pass, so the same command tries them again.
PROVISIONAL = "provisional"
# Too many failures to score.
FAILED = "failed"


def notes_of(run: Artifact) -> list[str]:
    """What must be said wherever the run's scores are shown."""
    return run.summary["notes"] + [PROVISIONAL] * (run.summary["state"] == PROVISIONAL)


def _told_apart(runs: Sequence[Artifact]) -> list[Artifact]:
    """An import's ids do not fix its code. So after `import --replace`, equal ids and labels may be two samples."""

    def content(run: Artifact) -> str | None:
        return run.manifest["key"]["inputs"]["functions"] if "import" in run.summary["dataset"] else None

    contents = Counter(sample for sample, _ in {(run.summary["sample"], content(run)) for run in runs})

    def own(run: Artifact) -> Artifact:
        summary = {**run.summary, "sample": digest([run.summary["sample"], content(run)])[:12]}
        return replace(run, manifest={**run.manifest, "summary": summary})

    return [own(run) if contents[run.summary["sample"]] > 1 else run for run in runs]


def stored_runs(dataset: DatasetFolder, warn: Callable[[str], None]) -> list[Artifact]:
    """Oldest first, failed ones included."""
    runs = []
    for folder in sorted((dataset.results_dir / "runs").glob("[!.]*/")):
        if run := open_artifact(folder):
            runs.append(run)
        else:
            warn(f"{folder} is damaged or was edited, and is left out. Run it again, or remove it.")
    return sorted(_told_apart(runs), key=lambda run: run.summary["ended"])
