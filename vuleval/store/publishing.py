"""Keeps the plain tables under `data/NAME/` equal to the cached results that the dataset now stands on.

They are copies. Stages read the cache, so an edited copy never changes a score. `tables.json` holds each result's
manifest, so that either side can be restored from the other without a clone.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from vuleval.store import schemas
from vuleval.store.artifacts import Artifact, Output, mark_of, matches, open_artifact, write_artifact
from vuleval.store.atomic import DamagedError, copy_file, read_manifest, set_aside, write_manifest
from vuleval.store.dataset import DatasetFolder
from vuleval.store.tables import check_stamp, read_batches, read_rows, table_writer

_SKIPPED = "skipped.parquet"
_INSIDE = re.compile(r"\.\./import|\w[\w.-]*(?:/\w[\w.-]*)?")
_STAGE_ORDER = ("import", "collect", "slice", "labels", "deps", "split")

State = dict[str, Any]
Warn = Callable[[str], None]


def _state_files(dataset: DatasetFolder) -> tuple[Path, Path]:
    """Written twice, so that either may be lost."""
    return dataset.data_dir / "tables.json", dataset.cache_dir / "published.json"


def _is_sound(state: State) -> bool:
    """A workspace may come from someone else, and what these name is written to."""
    return {"slots", "files"} <= state.keys() and all(
        _INSIDE.fullmatch(name)
        for record in state["slots"].values()
        for name in (record["folder"], *record["files"], *record.get("manifest", {}).get("tables", ()))
    )


def _whole_states(dataset: DatasetFolder) -> list[State]:
    states = []
    for path in _state_files(dataset):
        with suppress(DamagedError):
            if _is_sound(state := read_manifest(path)):
                states.append(state)
    return states


def _read_state(dataset: DatasetFolder) -> State:
    return next(iter(_whole_states(dataset)), {"slots": {}, "files": {}})


def _write_state(dataset: DatasetFolder, state: State) -> None:
    for path in _state_files(dataset):
        write_manifest(path, state)


def _folder(dataset: DatasetFolder, record: Mapping[str, Any]) -> Path:
    return dataset.import_dir if record["folder"] == "../import" else dataset.cache_dir / record["folder"]


def _keep_edits(path: Path, marks: Iterable[Mapping[str, Any] | None], warn: Warn) -> None:
    if path.exists() and not any(mark and matches(path, mark) for mark in marks):
        check_stamp(path)
        kept = set_aside(path)
        warn(f"{path} was changed outside vuleval, which does not read such edits. It is kept as {kept.name}.")


def _ours(state: State, file: str) -> list[Mapping[str, Any] | None]:
    return [state["files"].get(file), *state.get("coming", {}).get(file, ())]


def _withdraw(dataset: DatasetFolder, state: State, files: Iterable[str], warn: Warn) -> None:
    for file in files:
        _keep_edits(dataset.data_dir / file, _ours(state, file), warn)
        state["files"].pop(file, None)
        (dataset.data_dir / file).unlink(missing_ok=True)


def _drop_stale(dataset: DatasetFolder, state: State, warn: Warn) -> None:
    slots = state["slots"]
    while True:
        current = {digest for slot in slots.values() for digest in slot["digests"]}
        stale = [name for name, slot in slots.items() if not current.issuperset(slot["inputs"])]
        if not stale:
            return
        for name in stale:
            _withdraw(dataset, state, slots.pop(name)["files"], warn)


def _copy_back(dataset: DatasetFolder, state: State, slot: str, output: Output) -> Mapping[str, Any]:
    record = state["slots"][slot]
    for table, mark in record["manifest"]["tables"].items():
        path = output.folder / f"{table}.parquet"
        sources = [_folder(dataset, record) / path.name]
        sources += [dataset.data_dir / file for file in record["files"] if file in state["files"]]
        if source := next((source for source in sources if matches(source, mark)), None):
            shutil.copyfile(source, path)
            output.tables[table] = mark | mark_of(path)
        elif table == "skipped":
            first = state.get("skipped_from", {}).get(slot, 0)
            rows = read_rows(dataset.data_dir / _SKIPPED)[first : first + mark["rows"]] if mark["rows"] else []
            output.write(table, schemas.SKIPPED, rows)
        if output.tables.get(table, {}).get("digest") != mark["digest"]:
            raise DamagedError(f"no whole copy of {path.name} is left.")
    return record["manifest"]["summary"]


def _open(dataset: DatasetFolder, state: State, slot: str) -> Artifact | None:
    if not (record := state["slots"].get(slot)):
        return None
    folder = _folder(dataset, record)
    if (artifact := open_artifact(folder)) or "manifest" not in record:
        return artifact
    try:
        with dataset.lock:
            return write_artifact(folder, record["manifest"]["key"], lambda to: _copy_back(dataset, state, slot, to))
    except DamagedError:
        return None


def published_artifact(dataset: DatasetFolder, slot: str) -> Artifact | None:
    """The slot's artifact, whichever release built it. A damaged or deleted one is restored from the plain tables."""
    return _open(dataset, _read_state(dataset), slot)


def _write_skipped(dataset: DatasetFolder, state: State) -> None:
    path = dataset.data_dir / _SKIPPED
    check_stamp(path)
    starts = {}
    with table_writer(path, schemas.SKIPPED) as writer:
        for name in sorted(state["slots"], key=lambda name: (_STAGE_ORDER.index(name.partition(":")[0]), name)):
            starts[name] = writer.rows
            if (artifact := _open(dataset, state, name)) and artifact.has("skipped"):
                for batch in read_batches(artifact.path("skipped")):
                    writer.add_batch(batch)
    state["skipped_from"] = starts
    state["files"][_SKIPPED] = mark_of(path)


def publish(dataset: DatasetFolder, slot: str, artifact: Artifact, files: Mapping[str, str], warn: Warn) -> None:
    """Show an artifact's tables (`files` maps each to its place), and withdraw those built on what it replaces."""
    states = _whole_states(dataset)
    state = states[0] if states else {"slots": {}, "files": {}}
    marks, tables = state["files"], artifact.manifest["tables"]
    record = {
        "folder": Path(os.path.relpath(artifact.folder, dataset.cache_dir)).as_posix(),
        "files": list(files.values()),
        "digests": [artifact.digest(table) for table in tables],
        # What the user supplies is an input too, but no stage's output.
        "inputs": [] if slot in ("collect", "import") else sorted(artifact.manifest["key"]["inputs"].values()),
        "manifest": {name: artifact.manifest[name] for name in ("key", "summary", "tables")},
    }
    if (states == [state, state] and state["slots"].get(slot) == record) and all(
        file in marks and matches(dataset.data_dir / file, marks[file]) for file in (*files.values(), _SKIPPED)
    ):
        return
    for table, file in files.items():
        path = dataset.data_dir / file
        if not matches(path, tables[table]):
            _keep_edits(path, _ours(state, file), warn)
            # If we are killed after the copy, the next command must not take it for someone's edit.
            state.setdefault("coming", {}).setdefault(file, []).append(tables[table])
            _write_state(dataset, state)
            copy_file(artifact.path(table), path)
    for table, file in files.items():
        marks[file] = {name: tables[table][name] for name in ("size", "sha256")}
        marks[file]["mtime_ns"] = (dataset.data_dir / file).stat().st_mtime_ns
        state.get("coming", {}).pop(file, None)
    _withdraw(dataset, state, set(state["slots"].get(slot, record)["files"]) - set(files.values()), warn)
    state["slots"][slot] = record
    _drop_stale(dataset, state, warn)
    _write_skipped(dataset, state)
    _write_state(dataset, state)


def published_folders(dataset: DatasetFolder) -> set[Path] | None:
    """Where the published artifacts are kept, or None if that is not known."""
    states = _whole_states(dataset)
    return {_folder(dataset, record) for state in states for record in state["slots"].values()} if states else None


def published_digests(dataset: DatasetFolder) -> set[str]:
    """Of the tables that the dataset now stands on. None of them is read."""
    return {digest for record in _read_state(dataset)["slots"].values() for digest in record["digests"]}


def published(dataset: DatasetFolder) -> dict[str, Artifact]:
    """The published artifacts, by slot: `collect`, `slice`, `deps`, `split:time` and so on. An import fills three."""
    state = _read_state(dataset)
    found = {name: _open(dataset, state, name) for name in state["slots"]}
    if whole := found.get("import"):
        found |= dict.fromkeys(["collect", "slice", *["deps"] * bool(whole.summary["dependencies"])], whole)
    return {name: artifact for name, artifact in found.items() if artifact}
