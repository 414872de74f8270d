"""The names that users give their runs. They are kept beside the runs, as a finished one never changes."""

from pathlib import Path

from vuleval.store.artifacts import Artifact
from vuleval.store.atomic import read_manifest, write_manifest

_FILE = "names.json"


def run_names(results_dir: Path) -> dict[str, str]:
    """By the run's folder."""
    path = results_dir / _FILE
    return read_manifest(path)["names"] if path.exists() else {}


def name_of(run: Artifact) -> str | None:
    return run_names(run.folder.parents[1]).get(run.folder.name)


def give_name(run: Artifact, name: str) -> str | None:
    """A run has one name, and a name one run. Returns the run that loses it. Hold the dataset's lock."""
    names = run_names(run.folder.parents[1])
    former = next((other for other in names if names[other] == name and other != run.folder.name), None)
    kept = {other: own for other, own in names.items() if other != former}
    write_manifest(run.folder.parents[1] / _FILE, {"names": kept | {run.folder.name: name}})
    return former


def drop_name(folder: Path) -> None:
    """That of the run in this folder, if it has one."""
    names = run_names(folder.parents[1])
    if names.pop(folder.name, None):
        write_manifest(folder.parents[1] / _FILE, {"names": names})
