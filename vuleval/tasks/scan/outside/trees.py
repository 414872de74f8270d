"""Writes the sample's trees for a scanner that runs elsewhere. Only their content may tell them apart."""

import errno
import os
import re
import shutil
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from pathlib import Path

from vuleval.core.errors import VulevalError
from vuleval.core.progress import Progress, counted
from vuleval.datasets.repositories import locate
from vuleval.store.atomic import atomic_folder
from vuleval.store.tables import Row
from vuleval.system.git.repository import Repository
from vuleval.system.git.trees import GitTree, Trees
from vuleval.system.work_folder import FILE_TIME
from vuleval.tasks.scan.job import ScanJob
from vuleval.tasks.scan.pairs import pair_of, tree_ids
from vuleval.tasks.scan.projects import by_project

_TREE_ID = re.compile(r"[0-9a-f]{20}")


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def _already_there(folder: Path, ids: Sequence[str]) -> set[str]:
    """What an interrupted export left. Trees of two exports would show their pairs by when they were made."""
    if folder.exists() and not folder.is_dir():
        raise VulevalError(f"{folder} is a file. Name a new or empty folder for the trees.")
    there = sorted(path.name for path in folder.glob("*") if _TREE_ID.fullmatch(path.name))
    if there != ids[: len(there)] or not all((folder / name).is_dir() for name in there):
        raise VulevalError(f"{folder} holds other trees than this sample's, or some of them. Name a new folder.")
    return set(there)


def _measured(
    trees: Trees, fixes: Sequence[Row], wanted: Collection[str], progress: Progress
) -> dict[GitTree, dict[str, int]]:
    """The size of each file of each tree. Those that the clone lacks are left out."""
    found: dict[GitTree, dict[str, int]] = {}
    with progress.task("export: measuring", len(fixes)) as advance:
        for own in by_project(fixes):
            sizes: dict[str, int] = {}
            with Repository(locate(own[0]["repo"])) as repository, closing(trees):
                for fix in own:
                    for tree in pair_of(trees, repository, fix, ()).trees.values():
                        versions = tree.versions() if tree.id in wanted else {}
                        for path in (path for path, version in versions.items() if version not in sizes):
                            with suppress(FileNotFoundError):
                                sizes[versions[path]] = len(tree.read(path))
                        known = [sizes[version] for version in versions.values() if version in sizes]
                        found[tree] = {"files": len(known), "bytes": sum(known)}
                    advance(1)
    return found


def _write(tree: GitTree, folder: Path) -> int:
    """Returns how many files could not be had or written.

    They are copies, as links would be shared by a pair. They are made in the order of their names, as a file that
    the fix adds would otherwise have the last inode.
    """
    paths = sorted(tree.paths())
    with atomic_folder(folder) as temporary:
        for path in paths:
            try:
                tree.export(temporary, [path])
            except OSError as error:
                if error.errno != errno.ENAMETOOLONG:
                    raise
        made = sorted(temporary.rglob("*"))
        lacking = len(paths) - sum(path.is_file() for path in made)
        for each in (*made, temporary):
            os.utime(each, (FILE_TIME, FILE_TIME))
    return lacking


def export_trees(job: ScanJob, folder: Path) -> Row:
    """In the order of their ids, so that the two of a fix are no neighbours in time or on the disk."""
    fixes, progress, trees = job.fixes(), job.study.progress, Trees(locate)
    ids = sorted(key for fix in fixes for key in tree_ids(fix).values())
    there = _already_there(folder, ids)
    if there:
        progress.note(f"export: {counted(len(there), 'tree')} found in {folder}, and left unchanged")
    wanted = set(ids) - there
    if wanted:
        for own in by_project(fixes):
            locate(own[0]["repo"], network=job.study.network)
        job.download()
    sizes = _measured(trees, fixes if wanted else [], wanted, progress)
    files, size = (sum(each[name] for each in sizes.values()) for name in ("files", "bytes"))
    folder.mkdir(parents=True, exist_ok=True)
    if size > (free := shutil.disk_usage(folder).free):
        raise VulevalError(
            f"the trees take {_megabytes(size)}, and the disk of {folder} has {_megabytes(free)} free. "
            "Name a folder on another disk, or pass --limit."
        )
    if wanted:
        progress.note(f"export: writing {counted(len(wanted), 'tree')}: {counted(files, 'file')}, {_megabytes(size)}")
    lacking = 0
    with progress.task("export: writing", len(wanted)) as advance:
        for tree in sorted((tree for tree in sizes if tree.id in wanted), key=lambda tree: tree.id):
            # Each open repository holds processes, and there may be hundreds.
            with closing(trees):
                lacking += _write(tree, folder / tree.id)
            advance(1)
    if lacking:
        progress.warn(f"{counted(lacking, 'file')} left out, as a clone lacks them or their names are too long.")
    totals = {"fixes": len(fixes), "trees": len(ids), "written": len(wanted), "files": files, "bytes": size}
    return {"folder": str(folder), **totals}
