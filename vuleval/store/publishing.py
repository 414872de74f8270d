"""Keeps the plain tables under `data/NAME/` equal to the cached results that the dataset now stands on.

They are copies. Stages read the cache, so an edited copy never changes a score.
"""

import itertools
import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from vuleval.store import schemas
from vuleval.store.artifacts import Artifact, mark_of, matches, open_artifact
from vuleval.store.atomic import atomic_file
from vuleval.store.dataset import Dataset
from vuleval.store.manifests import DamagedError, read_manifest, write_manifest
from vuleval.store.tables import read_batches, table_writer

_STATE = "published.json"
_STAGE_ORDER = ("import", "collect", "slice", "deps", "split")


def _read_state(dataset: Dataset) -> dict[str, Any]:
    try:
        return {"slots": {}, "files": {}} | read_manifest(dataset.cache_dir / _STATE)
    except DamagedError:
        return {"slots": {}, "files": {}}


def _set_aside(path: Path, mark: Mapping[str, Any] | None, warn: Callable[[str], None]) -> None:
    """A file that is not as we wrote it may hold someone's work."""
    if path.exists() and not (mark and matches(path, mark)):
        names = (path.with_name(f"{path.name}.changed-{number}") for number in itertools.count(1))
        kept = next(name for name in names if not name.exists())
        path.rename(kept)
        warn(f"{path} was changed outside vuleval, which does not read such edits. It is kept as {kept.name}.")


def _withdraw(dataset: Dataset, state: dict[str, Any], files: Iterable[str], warn: Callable[[str], None]) -> None:
    for file in files:
        _set_aside(dataset.data_dir / file, state["files"].pop(file, None), warn)
        (dataset.data_dir / file).unlink(missing_ok=True)


def _drop_stale(dataset: Dataset, state: dict[str, Any], warn: Callable[[str], None]) -> None:
    slots = state["slots"]
    while True:
        current = {digest for slot in slots.values() for digest in slot["digests"]}
        stale = [name for name, slot in slots.items() if not current.issuperset(slot["inputs"])]
        if not stale:
            return
        for name in stale:
            _withdraw(dataset, state, slots.pop(name)["files"], warn)


def _write_skipped(dataset: Dataset, state: dict[str, Any]) -> None:
    path = dataset.data_dir / "skipped.parquet"
    names = sorted(state["slots"], key=lambda name: (_STAGE_ORDER.index(name.partition(":")[0]), name))
    with table_writer(path, schemas.SKIPPED) as writer:
        for name in names:
            artifact = open_artifact(dataset.cache_dir / state["slots"][name]["folder"])
            if artifact and artifact.has("skipped"):
                for batch in read_batches(artifact.path("skipped")):
                    writer.add_batch(batch)
    state["files"][path.name] = mark_of(path)


def publish(
    dataset: Dataset, slot: str, artifact: Artifact, files: Mapping[str, str], warn: Callable[[str], None]
) -> None:
    """Show an artifact's tables (`files` maps each to its place), and withdraw those built on what it replaces."""
    state = _read_state(dataset)
    marks = state["files"]
    dataset.cache_dir.mkdir(parents=True, exist_ok=True)
    folder = Path(os.path.relpath(artifact.folder, dataset.cache_dir)).as_posix()
    record = {
        "folder": folder,
        "files": list(files.values()),
        "digests": [artifact.digest(table) for table in artifact.manifest["tables"]],
        # What the user supplies is an input too, but no stage's output.
        "inputs": [] if slot in ("collect", "import") else sorted(artifact.manifest["key"]["inputs"].values()),
    }
    shown = [*files.values(), "skipped.parquet"]
    if state["slots"].get(slot) == record and all(
        f in marks and matches(dataset.data_dir / f, marks[f]) for f in shown
    ):
        return
    for table, file in files.items():
        path, source = dataset.data_dir / file, artifact.manifest["tables"][table]
        if not matches(path, source):
            _set_aside(path, marks.get(file), warn)
            with atomic_file(path) as temporary:
                shutil.copyfile(artifact.path(table), temporary)
        marks[file] = {"size": source["size"], "sha256": source["sha256"], "mtime_ns": path.stat().st_mtime_ns}
    _withdraw(dataset, state, set(state["slots"].get(slot, record)["files"]) - set(files.values()), warn)
    state["slots"][slot] = record
    _drop_stale(dataset, state, warn)
    _write_skipped(dataset, state)
    write_manifest(dataset.cache_dir / _STATE, state)


def published(dataset: Dataset) -> dict[str, Artifact]:
    """The artifacts on show, by slot: `collect`, `slice`, `deps`, `split:time` and so on. An import fills three."""
    slots = _read_state(dataset)["slots"]
    found = {name: open_artifact(dataset.cache_dir / slot["folder"]) for name, slot in slots.items()}
    if whole := found.get("import"):
        found |= dict.fromkeys(["collect", "slice", *["deps"] * bool(whole.summary["dependencies"])], whole)
    return {name: artifact for name, artifact in found.items() if artifact}
