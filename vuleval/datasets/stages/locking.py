"""Lock files: a dataset as commits, settings and digests, from which someone else rebuilds it and checks it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from vuleval.core.errors import SplitError, UsageError, VulevalError
from vuleval.core.hashing import digest
from vuleval.core.version import __version__
from vuleval.datasets.sources.lock_files import Lock, is_lock_file, read_lock, write_lock
from vuleval.datasets.stages.collect import CollectRequest, collect
from vuleval.datasets.stages.deps import deps
from vuleval.datasets.stages.inspecting import refresh
from vuleval.datasets.stages.slice import sliced
from vuleval.datasets.stages.split import LEAKY_VERSION, split
from vuleval.datasets.study import Study
from vuleval.store.artifacts import Artifact
from vuleval.store.publishing import published
from vuleval.store.tables import Row, TableDigest, read_batches, read_rows
from vuleval.system.git.remotes import is_remote, normalise_repo
from vuleval.system.process import plain_environment, run_program

_SETTINGS = ("include_tests", "engine", "by", "protocol", "seed", "dates")
# Spelled out, so that a column added by a later release leaves old lock files true.
_COLUMNS = {
    "functions": [
        "function_id", "fix_id", "path", "name", "language", "start_line", "end_line", "code", "label", "types",
        "sole_change", "changed_lines", "fixed_code",
    ],
    "dependencies": [
        "dependency_id", "function_id", "kind", "path", "name", "start_line", "code", "call_lines", "related",
    ],
}  # fmt: skip
_SLOTS = {"functions": "slice", "dependencies": "deps"}
_IMPORTS_ALSO = ["pair_id", "view", "scope"]
_ABSENT = "absent"


class _ByFix:
    """The number and the digest of each fix's rows in one table."""

    def __init__(self, artifact: Artifact, table: str, fix_of: Mapping[str, str]) -> None:
        self.rows: Counter[str] = Counter()
        self.digests: dict[str, TableDigest] = defaultdict(lambda: TableDigest(_COLUMNS[table]))
        for batch in read_batches(artifact.path(table), _COLUMNS[table]):
            start = 0
            for fix_id, run in groupby(map(fix_of.__getitem__, batch["function_id"].to_pylist())):
                size = len(list(run))
                self.digests[fix_id].update(batch.slice(start, size))
                self.rows[fix_id] += size
                start += size


def _origin(repo: str) -> str | None:
    if not Path(repo).is_dir():
        return None
    command = ["git", "config", "--local", "--get", "remote.origin.url"]
    said = run_program(command, timeout_s=60, cwd=Path(repo), environment=plain_environment()).stdout
    url = normalise_repo(said.decode(errors="replace"), Path(repo))
    return url if is_remote(url) else None


def _portable_names(repos: Sequence[str], base: Path) -> dict[str, str]:
    """A local repository under the lock file's folder keeps its relative path, and any other only its name."""
    local = [repo for repo in repos if Path(repo).is_absolute()]
    names = {repo: repo for repo in repos if repo not in local}
    names |= {repo: f"./{Path(repo).relative_to(base)}" for repo in local if Path(repo).is_relative_to(base)}
    for repo in (repo for repo in local if repo not in names):
        spellings = (f"./{Path(repo).name}{f'-{n}' * (n > 1)}" for n in range(1, len(repos) + 2))
        names[repo] = next(name for name in spellings if name not in names.values())
    return names


def _collected(shown: Mapping[str, Artifact], base: Path) -> Lock:
    fixes = read_rows(shown["collect"].path("fixes"))
    functions = read_rows(shown["slice"].path("functions"), ["function_id", "fix_id", "label"])
    fix_of = {row["function_id"]: row["fix_id"] for row in functions}
    vulnerable = Counter(row["fix_id"] for row in functions if row["label"])
    tables = {table: _ByFix(shown[slot], table, fix_of) for table, slot in _SLOTS.items() if slot in shown}

    def entry(fix: Row) -> Row:
        key = fix["fix_id"]
        return {
            **{name: fix[name] for name in ("commit", "cves", "cwes")},
            "rows": {"vulnerable": vulnerable[key]} | {table: found.rows[key] for table, found in tables.items()},
            "digests": {table: found.digests[key].hexdigest()[:12] for table, found in tables.items()},
        }

    names = _portable_names(list(dict.fromkeys(fix["repo"] for fix in fixes)), base)
    ordered = sorted(fixes, key=lambda fix: fix["fix_id"])
    claims = [[fix["commit"], fix["cves"], fix["cwes"]] for fix in ordered]
    whole: dict[str, tuple[int, object]] = {"fixes": (len(fixes), claims)}
    for table, found in tables.items():
        whole[table] = found.rows.total(), [found.digests[fix["fix_id"]].hexdigest() for fix in ordered]
    return {
        "import": None,
        "tables": {table: {"rows": rows, "digest": digest(content)} for table, (rows, content) in whole.items()},
        "origins": {name: url for repo, name in names.items() if repo != name and (url := _origin(repo))},
        "repositories": {names[repo]: list(map(entry, own)) for repo, own in groupby(fixes, lambda fix: fix["repo"])},
    }


def _digest(artifact: Artifact, table: str, columns: Sequence[str]) -> str:
    found = TableDigest(columns)
    for batch in read_batches(artifact.path(table), columns):
        found.update(batch)
    return found.hexdigest()


def _imported(artifact: Artifact) -> Lock:
    """Its rows are in the source's order, and it names no clone."""
    columns = _COLUMNS | {"functions": _COLUMNS["functions"] + _IMPORTS_ALSO, "parts": ["function_id", "part"]}
    tables = {}
    for table, names in ({"fixes": ["fix_id", "repo", "commit", "date", "cves", "cwes"]} | columns).items():
        tables[table] = {"rows": artifact.rows(table), "digest": _digest(artifact, table, names)}
    key = artifact.manifest["key"]
    return {"import": key["params"] | key["inputs"], "tables": tables, "origins": {}, "repositories": {}}


def _describe(shown: Mapping[str, Artifact], settings: Mapping[str, object], base: Path) -> Lock:
    """`base` is the lock file's folder. No digest depends on where the repositories are, or on their order."""
    builders: dict[str, str] = {}
    splits = {}
    for slot, found in sorted(shown.items()):
        key = found.manifest["key"]
        built = ", ".join([f"version {key['version']}", *map(str, key["fingerprints"].values())])
        # Tiers are not locked, as they also rest on advisories. Of the splits, the strict ones have the later version.
        if slot != "labels":
            builders[key["stage"]] = max(built, builders.get(key["stage"], ""))
        if slot.startswith("split:"):
            splits[found.summary["name"]] = {
                **{name: found.summary[name] for name in ("by", "protocol")},
                "parts": {part["part"]: part["functions"] for part in found.summary["parts"]},
                "digest": _digest(found, "split", ["function_id", "part"]),
            }
    return {
        "vuleval": __version__,
        "settings": {name: settings[name] for name in _SETTINGS},
        "builders": builders,
        "splits": splits,
        **(_imported(shown["import"]) if "import" in shown else _collected(shown, base.resolve())),
    }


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
    # If the only differences are in fixes without functions, which no score rests on: how many those are.
    idle_fixes: int = 0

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


def _idle(locked: Lock, here: Lock, differences: Sequence[Mismatch]) -> int:
    """How many fixes differ, if none of them has a function on either side."""
    sides = _fixes(locked), _fixes(here)
    fixes = [side[one.commit][1] for one in differences for side in sides if one.commit in side]
    return 0 if any(fix["rows"].get("functions", 1) for fix in fixes) else len(differences)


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
        lock = _describe(refresh(study), study.dataset.settings, path.parent)
    write_lock(path, lock)
    return lock


def _compare(study: Study, locked: Lock, path: Path) -> Comparison:
    """Splits that only we have do not count."""
    shown: dict[str, Artifact] = {}
    if "dependencies" in locked["tables"] and not study.dataset.is_imported:
        deps(study)
    leaky = locked["builders"].get("split") == f"version {LEAKY_VERSION}"
    for wanted in locked["splits"].values():
        # The comparison then shows the split as absent.
        with suppress(SplitError):
            made = split(study, wanted["by"], wanted["protocol"], leaky=leaky)
            shown[f"split:{made.summary['name']}"] = made
    shown |= {slot: found for slot, found in published(study.dataset).items() if not slot.startswith("split:")}
    # Why each commit that could not be collected was not.
    reasons = {claim["revision"]: claim["reason"] for claim in study.dataset.read_claims() if claim["reason"]}
    here = _describe(shown, study.dataset.settings, path.parent)
    ours, rows, differences = _tables(here), [], list(_in_fixes(locked, here, reasons))
    idle = _idle(locked, here, differences)
    for name, table in _tables(locked).items():
        own = ours.get(name, {})
        # These tables' digests have a place for every fix, even for one with no rows.
        has_same_rows = idle > 0 and name in _SLOTS and own.get("rows") == table["rows"]
        same = own.get("digest") == table["digest"] or has_same_rows
        rows.append({"table": name, "locked_rows": table["rows"], "rows": own.get("rows"), "identical": same})
        if not same and "parts" in own:
            other = ", with other members" * (_parts(table) == _parts(own))
            differences.append(Mismatch(name, None, None, _parts(table), _parts(own) + other))
    is_harmless = all(row["identical"] for row in rows if row["table"] != "fixes")
    return Comparison(rows, differences, list(_causes(locked, here)), idle * is_harmless)


def check(study: Study, path: Path) -> Comparison:
    """The dataset keeps its own settings. What the lock file has and it lacks is built."""
    locked = read_lock(path)
    study.only_read()
    with study.exclusively():
        sliced(study)
        return _compare(study, locked, path)


def rebuild(study: Study, path: Path, offline: bool, full_clones: bool = False) -> Comparison:
    locked = read_lock(path)
    commits = {fix["commit"] for fixes in locked["repositories"].values() for fix in fixes}
    with study.exclusively():
        if not {claim["commit"] for claim in study.dataset.read_claims() if not claim["reason"]} <= commits:
            raise VulevalError(
                f"the dataset '{study.dataset.name}' holds fixes that {path} lacks. Name a new one with -d, "
                f"or compare them with 'vuleval lock --check {path}'."
            )
        before = study.dataset.settings if study.dataset.exists else locked["settings"]
        collect(study, CollectRequest([str(path)], offline=offline, exact=True, full_clones=full_clones))
        for name in (name for name in _SETTINGS if before[name] != locked["settings"][name]):
            study.progress.warn(f"the dataset's '{name}' was {before[name]}, and is now that of {path}.")
        study.dataset.remember(**{name: locked["settings"][name] for name in _SETTINGS})
        sliced(study)
        return _compare(study, locked, path)
