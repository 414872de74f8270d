"""Writes a dataset's lock file, checks a dataset against one, and rebuilds one from it."""

from contextlib import suppress
from pathlib import Path

from vuleval.core.errors import SplitError, UsageError, VulevalError
from vuleval.datasets.locking.comparing import Comparison, compare
from vuleval.datasets.locking.describing import SETTINGS, describe
from vuleval.datasets.sources.lock_files import Lock, is_lock_file, read_lock, write_lock
from vuleval.datasets.stages.collect import CollectRequest, collect
from vuleval.datasets.stages.deps import deps
from vuleval.datasets.stages.refreshing import refresh
from vuleval.datasets.stages.slice import sliced
from vuleval.datasets.stages.split import split
from vuleval.datasets.study import Study
from vuleval.store.artifacts import Artifact
from vuleval.store.publishing import published


def lock_dataset(study: Study, path: Path) -> Lock:
    """Of the tables as they are. Dependencies are in it only if they have been built."""
    if path.resolve().is_relative_to(study.dataset.data_dir.resolve()):
        raise UsageError(f"{path} is among the dataset's own files. Write it to another folder.")
    if path.exists() and not is_lock_file(path):
        raise VulevalError(f"{path} exists and is no lock file. Name another path.")
    with study.exclusively():
        lock = describe(refresh(study), study.dataset.settings, path.parent)
    write_lock(path, lock)
    return lock


def _compare(study: Study, locked: Lock, path: Path) -> Comparison:
    shown: dict[str, Artifact] = {}
    if "dependencies" in locked["tables"] and not study.dataset.is_imported:
        deps(study)
    for wanted in locked["splits"].values():
        # The comparison then shows the split as absent.
        with suppress(SplitError):
            made = split(study, wanted["by"], wanted["protocol"])
            shown[f"split:{made.summary['name']}"] = made
    shown |= {slot: found for slot, found in published(study.dataset).items() if not slot.startswith("split:")}
    reasons = {claim["revision"]: claim["reason"] for claim in study.dataset.read_claims() if claim["reason"]}
    return compare(locked, describe(shown, study.dataset.settings, path.parent), reasons)


def check(study: Study, path: Path) -> Comparison:
    """The dataset keeps its own settings. What the lock file has and it lacks is built."""
    locked = read_lock(path)
    study.only_read()
    with study.exclusively():
        sliced(study)
        return _compare(study, locked, path)


def rebuild(study: Study, path: Path, offline: bool) -> Comparison:
    locked = read_lock(path)
    commits = {fix["commit"] for fixes in locked["repositories"].values() for fix in fixes}
    with study.exclusively():
        if not {claim["commit"] for claim in study.dataset.read_claims() if not claim["reason"]} <= commits:
            raise VulevalError(
                f"the dataset '{study.dataset.name}' holds fixes that {path} lacks. Name a new one with -d, "
                f"or compare them with 'vuleval lock --check {path}'."
            )
        before = study.dataset.settings if study.dataset.exists else locked["settings"]
        collect(study, CollectRequest([str(path)], offline=offline))
        for name in (name for name in SETTINGS if before[name] != locked["settings"][name]):
            study.progress.warn(f"the dataset's '{name}' was {before[name]}, and is now that of {path}.")
        study.dataset.remember(**{name: locked["settings"][name] for name in SETTINGS})
        sliced(study)
        return _compare(study, locked, path)
