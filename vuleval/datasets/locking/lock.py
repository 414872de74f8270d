"""Writes a dataset's lock file, checks a dataset against one, and rebuilds one from it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vuleval.core.errors import SplitError, UsageError, VulevalError
from vuleval.datasets.locking.describing import SETTINGS, describe
from vuleval.datasets.sources.lock_files import Lock, is_lock_file, read_lock, write_lock
from vuleval.datasets.stages.collect import CollectRequest, collect
from vuleval.datasets.stages.deps import deps
from vuleval.datasets.stages.inspecting import refresh
from vuleval.datasets.stages.slice import sliced
from vuleval.datasets.stages.split import split
from vuleval.datasets.study import Study
from vuleval.store.artifacts import Artifact
from vuleval.store.publishing import published
from vuleval.store.tables import Row

_ABSENT = "absent"


@dataclass(frozen=True)
class Mismatch:
    table: str
    # Null where the whole table is meant.
    repo: str | None
    commit: str | None
    locked: str
    here: str


@dataclass(frozen=True)
class Comparison:
    # One row for each table and split that the lock file has.
    tables: list[Row]
    differences: list[Mismatch]
    # Settings and tools that are not the same. They may explain a difference, and are none themselves.
    causes: list[str]

    @property
    def identical(self) -> bool:
        return all(row["identical"] for row in self.tables) and not self.differences


def _fixes(lock: Lock) -> dict[str, tuple[str, Row]]:
    return {fix["commit"]: (repo, fix) for repo, fixes in lock["repositories"].items() for fix in fixes}


def _ids(fix: Row) -> str:
    return " ".join(fix["cves"] + fix["cwes"]) or "no ids"


def _counts(fix: Row, table: str) -> str:
    vulnerable = f", {fix['rows'].get('vulnerable', 0):,} vulnerable" * (table == "functions")
    return f"{fix['rows'].get(table, 0):,} rows{vulnerable}"


def _in_fixes(locked: Lock, here: Lock, reasons: Mapping[str, str]) -> Iterator[Mismatch]:
    theirs, ours = _fixes(locked), _fixes(here)
    for commit, (repo, fix) in theirs.items():
        if commit not in ours:
            yield Mismatch("fixes", repo, commit, _ids(fix), reasons.get(commit, _ABSENT))
            continue
        own = ours[commit][1]
        if _ids(fix) != _ids(own):
            yield Mismatch("fixes", repo, commit, _ids(fix), _ids(own))
        for table, found in own["digests"].items():
            if fix["digests"].get(table, found) != found:
                before, now = _counts(fix, table), _counts(own, table)
                yield Mismatch(table, repo, commit, before, now + ", with other content" * (before == now))
                # Other functions have other dependencies.
                break
    yield from (
        Mismatch("fixes", repo, key, _ABSENT, _ids(fix)) for key, (repo, fix) in ours.items() if key not in theirs
    )


def _tables(lock: Lock) -> dict[str, Row]:
    splits = {
        f"splits/{name}": split | {"rows": sum(split["parts"].values())} for name, split in lock["splits"].items()
    }
    return lock["tables"] | splits


def _parts(split: Row) -> str:
    return ", ".join(f"{part} {size:,}" for part, size in split["parts"].items())


def _causes(locked: Lock, here: Lock) -> Iterator[str]:
    def facts(lock: Lock) -> dict[str, Any]:
        settings = {name: lock["settings"][name] for name in ("include_tests", "engine", "seed", "dates")}
        imported = {f"the import's {name}": value for name, value in (lock["import"] or {}).items()}
        return settings | imported | {f"the {stage} stage": text for stage, text in lock["builders"].items()}

    theirs, ours = facts(locked), facts(here)
    for name, value in theirs.items():
        if ours.get(name, value) != value:
            yield f"{name[0].upper()}{name[1:]} is {ours[name]} here, and {value} in the lock file."
    if locked["vuleval"] != here["vuleval"]:
        yield f"This is vuleval {here['vuleval']}, and the lock file is from {locked['vuleval']}."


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
    """Splits that only we have do not count."""
    shown: dict[str, Artifact] = {}
    if "dependencies" in locked["tables"] and not study.dataset.is_imported:
        deps(study)
    for wanted in locked["splits"].values():
        # The comparison then shows the split as absent.
        with suppress(SplitError):
            made = split(study, wanted["by"], wanted["protocol"])
            shown[f"split:{made.summary['name']}"] = made
    shown |= {slot: found for slot, found in published(study.dataset).items() if not slot.startswith("split:")}
    # Why each commit that could not be collected was not.
    reasons = {claim["revision"]: claim["reason"] for claim in study.dataset.read_claims() if claim["reason"]}
    here = describe(shown, study.dataset.settings, path.parent)
    ours, rows, differences = _tables(here), [], list(_in_fixes(locked, here, reasons))
    for name, table in _tables(locked).items():
        own = ours.get(name, {})
        same = own.get("digest") == table["digest"]
        rows.append({"table": name, "locked_rows": table["rows"], "rows": own.get("rows"), "identical": same})
        if not same and "parts" in own:
            other = ", with other members" * (_parts(table) == _parts(own))
            differences.append(Mismatch(name, None, None, _parts(table), _parts(own) + other))
    return Comparison(rows, differences, list(_causes(locked, here)))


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
