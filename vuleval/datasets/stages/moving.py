"""Follows a local repository to its new place, and keeps the tables that were built from it."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from vuleval.core.dry_runs import is_dry
from vuleval.core.errors import VulevalError
from vuleval.datasets.sources.ledger import key_of
from vuleval.datasets.study import Study
from vuleval.store import schemas
from vuleval.store.artifacts import Artifact, Key, Output, create_artifact, mark_of
from vuleval.store.publishing import publish, published, published_artifact
from vuleval.store.tables import Row, read_rows
from vuleval.system.git.clones import clone_path
from vuleval.system.git.repository import Repository, git_dir_of


def is_gone(repo: str) -> bool:
    with suppress(OSError):
        return Path(repo).is_absolute() and not git_dir_of(Path(repo))
    return True


def _places(repo: str, workspace: Path) -> Iterator[str]:
    """Where it is if it moved together with the workspace: each end of its path, under each folder above that."""
    names, workspace = Path(repo).parts, workspace.resolve()
    for folder in (workspace, *workspace.parents):
        yield from (str(folder.joinpath(*names[first:])) for first in range(1, len(names)))


def _holds(repo: str, commits: set[str]) -> bool:
    with suppress(VulevalError, OSError), Repository(clone_path(repo)) as repository:
        return all(map(repository.has, commits))
    return False


def follow_moves(study: Study, named: Sequence[str] = ()) -> bool:
    """Gives the claims of each repository that is gone to one that has all of their commits. Says whether it did.

    That is one of the `named` ones, or lies where the old one lay from the workspace.
    """
    if is_dry():
        return False
    with study.exclusively():
        claims, moves = study.dataset.read_claims(), {}
        for repo in filter(is_gone, dict.fromkeys(claim["repo"] for claim in claims)):
            commits = {claim["commit"] for claim in claims if claim["repo"] == repo and claim["commit"]}
            # A fork has the commits too, so the old name goes first.
            alike = sorted(named, key=lambda other: Path(other).name != Path(repo).name)
            places = [*alike, *_places(repo, study.dataset.workspace)] if commits else []
            if place := next((place for place in places if _holds(place, commits)), None):
                moves[repo] = str(Path(place).resolve()) if Path(place).is_absolute() else place
                study.progress.note(f"collect: {repo} is gone, and its commits are found in {moves[repo]}")
        if not moves:
            return False
        rows: dict[tuple[str, str, bool], Row] = {}
        for row in (_renamed(claim, moves) for claim in claims):
            old = rows.get(key_of(row), row)
            ids = {name: sorted({*row[name], *old[name]}) for name in ("cves", "cwes")}
            rows[key_of(row)] = (row if row["commit"] else old) | ids
        sources = [_renamed(row, moves) for row in study.dataset.read_sources(study.progress.warn)]
        # A repository that was mined is its own source.
        study.dataset.write_sources([row | {"source": moves.get(row["source"], row["source"])} for row in sources])
        study.dataset.write_claims([rows[key] for key in sorted(rows)])
    return True


def _renamed(row: Row, moves: Mapping[str, str]) -> Row:
    return row | {"repo": moves.get(row["repo"], row["repo"])}


def _only_moved(old: Artifact, new: Artifact) -> dict[str, str]:
    """Each repository's new name, if nothing else tells the two tables of fixes apart."""
    if old.digest("fixes") == new.digest("fixes") or old.rows("fixes") != new.rows("fixes"):
        return {}
    before, after = (sorted(read_rows(each.path("fixes")), key=lambda fix: fix["fix_id"]) for each in (old, new))
    moves = {was["repo"]: now["repo"] for was, now in zip(before, after, strict=True)}
    one_to_one = len(set(moves.values())) == len(moves)
    return moves if one_to_one and [_renamed(fix, moves) for fix in before] == after else {}


def _copy(old: Artifact, moves: Mapping[str, str], output: Output) -> Mapping[str, Any]:
    for table, mark in old.manifest["tables"].items():
        if table == "skipped":
            output.write(table, schemas.SKIPPED, (_renamed(row, moves) for row in read_rows(old.path(table))))
        else:
            output.tables[table] = mark | mark_of(
                shutil.copyfile(old.path(table), output.folder / old.path(table).name)
            )
    return old.summary


@contextmanager
def carried_over(study: Study, fixes: Artifact) -> Iterator[None]:
    """Around the showing of new `fixes`. If only their repositories' names are new, the later tables stay."""
    old, copies = None if is_dry() else published_artifact(study.dataset, "collect"), {}
    if old and (moves := _only_moved(old, fixes)):
        for slot, artifact in published(study.dataset).items():
            if slot != "collect":
                was = artifact.manifest["key"]
                inputs = was["inputs"] | {"fixes": fixes.digest("fixes")}
                key = Key(was["stage"], was["version"], inputs, was["params"], was["fingerprints"])
                copies[slot] = create_artifact(study.folder_of(key), key, partial(_copy, artifact, moves))
    yield
    # The others rest on the functions.
    for slot in sorted(copies, key=lambda slot: slot != "slice"):
        tables = [table for table in copies[slot].manifest["tables"] if table != "skipped"]
        files = {
            table: f"{slot.replace('split:', 'splits/') if table == 'split' else table}.parquet" for table in tables
        }
        publish(study.dataset, slot, copies[slot], files, study.progress.warn)
