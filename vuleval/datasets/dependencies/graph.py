"""The call graph of one folder or one commit, by the same engines and linker as `deps`."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.progress import Progress, counted
from vuleval.core.records import MISSING_OBJECT
from vuleval.datasets.dependencies.finding import call_lines, place_of
from vuleval.datasets.dependencies.snapshots import fault_of
from vuleval.datasets.dependencies.walking import TreeWalker
from vuleval.datasets.functions.summarising import rare_collections, summarise_blobs
from vuleval.datasets.functions.summary_cache import Version
from vuleval.languages.c.engines.registry import open_engine
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.linker import Linker
from vuleval.languages.c.paths import language_to_link, may_be_table
from vuleval.languages.c.summaries import FileSummary
from vuleval.system.files.decoding import decode
from vuleval.system.git.downloads import Downloads
from vuleval.system.git.repository import Repository, git_dir_of
from vuleval.system.git.transfers import Network, UnreachableError
from vuleval.system.workers.pool import run_tasks

UNREADABLE = "file could not be read"

_FILES_PER_TASK = 200
_FAULTS_SHOWN = 10

# Every body is wanted here, so the workers read them at once.
_engine = cache(open_engine)


def _folder_files(root: Path, faults: dict[str, str]) -> list[Version]:
    """In place of a blob id, each has its path on disk. As in a commit, links are left out."""

    def name_of(path: str | Path) -> str:
        return decode(os.fsencode(Path(path).relative_to(root).as_posix()))

    if root.is_file():
        root, paths = root.parent, [root]
    else:
        paths = []
        for folder, folders, names in os.walk(root, onerror=lambda e: faults.update({name_of(e.filename): UNREADABLE})):
            folders[:] = [name for name in folders if name != ".git"]
            paths += [Path(folder, name) for name in names if not Path(folder, name).is_symlink()]
    languages = ((path, language_to_link(path.name)) for path in paths)
    return [Version(name_of(path), os.fspath(path), found) for path, found in languages if found and path.is_file()]


def _commit_files(root: Path, revision: str, faults: dict[str, str], progress: Progress) -> list[Version]:
    with Repository(root) as repository:
        if not (commit := repository.commit(revision)):
            raise VulevalError(f"{root} has no commit '{revision}'. Give --rev a branch, a tag or a hash that it has.")
        try:
            downloads = Downloads(repository, str(root), Network(progress))
            downloads.trees([commit.id], lambda path: bool(language_to_link(path)), may_be_table)
        except UnreachableError as error:
            if repository.is_in_part:
                raise
            # The user's own partial clone is read as it is, and each file that it lacks is named below.
            progress.warn(f"what {root} lacks could not be downloaded ({error.reason})")
        walker = TreeWalker(repository, include_tests=True)
        versions = list(filter(None, walker.step(commit.id).values()))
    faults.update(dict.fromkeys(walker.missing, MISSING_OBJECT))
    return versions


def _read_file(engine: str, version: Version) -> FileSummary:
    try:
        data = Path(version.blob).read_bytes()
    except OSError:
        return FileSummary(version.language, failure=UNREADABLE)
    return _engine(engine).summarise(data, version.language)


def _parse(engine: str, clone: Path | None, versions: Sequence[Version]) -> list[FileSummary]:
    with rare_collections():
        if clone is None:
            return [_read_file(engine, version) for version in versions]
        with Repository(clone) as repository:
            return list(summarise_blobs(repository, _engine(engine), versions))


def _index_of(root: Path, revision: str | None, engine: str, jobs: int, progress: Progress) -> Index:
    """Without a revision, the files on disk are read; a bare repository has none, and is read at HEAD."""
    _engine(engine).fingerprint()
    root = root.absolute()
    revision = "HEAD" if revision is None and git_dir_of(root) == root else revision
    faults: dict[str, str] = {}
    versions = sorted(
        _folder_files(root, faults) if revision is None else _commit_files(root, revision, faults, progress)
    )
    if not versions:
        raise VulevalError(f"no C or C++ file in {root}. Give a folder of sources, or a repository and --rev.")
    batches = [versions[at : at + _FILES_PER_TASK] for at in range(0, len(versions), _FILES_PER_TASK)]
    tasks = [(engine, None if revision is None else root, batch) for batch in batches]
    found: dict[str, FileSummary] = {}
    with progress.task("graph: parsing", len(versions)) as advance, rare_collections():
        for position, summaries in run_tasks(_parse, tasks, jobs):
            for version, summary in zip(batches[position], summaries, strict=True):
                found[version.path] = summary
                if fault := fault_of(summary, version.path):
                    faults[version.path] = f"{fault[0]} ({fault[1]})" if fault[1] else fault[0]
            advance(len(summaries))
    for path in sorted(faults)[:_FAULTS_SHOWN]:
        progress.warn(f"{path or '.'}: {faults[path]}")
    if len(faults) > _FAULTS_SHOWN:
        progress.warn(f"{counted(len(faults) - _FAULTS_SHOWN, 'more file')} could not be read in full")
    return Index.of(found)


def graph(root: Path, revision: str | None, engine: str, jobs: int, progress: Progress) -> Iterator[dict[str, Any]]:
    """One record per function, by path and position."""
    index = _index_of(root, revision, engine, jobs, progress)
    linker = Linker(index)
    totals: Counter[str] = Counter()
    for path in sorted(index.files):
        for function in linker.functions(index.files[path]):
            callees, unresolved, direct = linker.links(function)
            ordered = sorted(callees, key=lambda c: (c.file.path, c.position))
            virtual = [place_of(callee) for callee in ordered if callee not in direct]
            totals.update(functions=1, callees=len(callees), unresolved=len(unresolved))
            yield {
                **place_of(function),
                "end_line": function.definition.end_line,
                "callees": [place_of(callee) for callee in ordered if callee in direct],
                **({"virtual_callees": virtual} if virtual else {}),
                "unresolved": [
                    {**call._asdict(), "call_lines": call_lines(spans)} for call, spans in sorted(unresolved.items())
                ],
            }
    progress.note(
        f"graph: {counted(totals['functions'], 'function')} in {counted(len(index.files), 'file')}, "
        f"{counted(totals['callees'], 'call')}, {totals['unresolved']:,} unresolved"
    )
