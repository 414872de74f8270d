"""A dataset as its lock file describes it. No digest depends on where the repositories are, or on their order."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

from vuleval.core.hashing import digest
from vuleval.core.version import __version__
from vuleval.datasets.sources.lock_files import Lock
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, TableDigest, read_batches, read_rows
from vuleval.system.git.remotes import is_remote, normalise_repo
from vuleval.system.process import plain_environment, run_program

SETTINGS = ("include_tests", "engine", "by", "protocol", "seed", "dates")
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


def describe(shown: Mapping[str, Artifact], settings: Mapping[str, object], base: Path) -> Lock:
    """`base` is the lock file's folder."""
    builders, splits = {}, {}
    for slot, found in sorted(shown.items()):
        key = found.manifest["key"]
        builders[key["stage"]] = ", ".join([f"version {key['version']}", *map(str, key["fingerprints"].values())])
        if slot.startswith("split:"):
            splits[found.summary["name"]] = {
                **{name: found.summary[name] for name in ("by", "protocol")},
                "parts": {part["part"]: part["functions"] for part in found.summary["parts"]},
                "digest": _digest(found, "split", ["function_id", "part"]),
            }
    return {
        "vuleval": __version__,
        "settings": {name: settings[name] for name in SETTINGS},
        "builders": builders,
        "splits": splits,
        **(_imported(shown["import"]) if "import" in shown else _collected(shown, base.resolve())),
    }
