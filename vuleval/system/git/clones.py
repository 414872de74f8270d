"""The cache of bare clones. A folder appears in it only once all its commits have arrived."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from vuleval.core.progress import Progress
from vuleval.system.git.partial import Remote, promisor
from vuleval.system.git.places import IN_PART, OURS, clones_root
from vuleval.system.git.remotes import is_remote, without_credentials
from vuleval.system.git.repository import Repository, git_dir_of, require_git
from vuleval.system.git.transfers import (
    FETCH,
    INTERRUPTED,
    NOT_FOUND,
    REFUSED,
    Meter,
    Network,
    UnreachableError,
    can_filter,
    clear_leftovers,
    transfer,
)

# The first that the server takes. Folders alone are a tenth of a project, and a study reads few of them.
_FILTERS = ("tree:0", "blob:none", None)
# A ref here keeps a commit that no branch holds from being collected as garbage.
_KEPT = "refs/vuleval"
# Beyond this many, single commits cost about as much as the history.
_MOST_GLANCED = 200


def _child(folder: Path, name: str) -> Path:
    if not os.path.lexists(folder / name) and os.path.isdir(folder):  # noqa: PTH112
        return min((path for path in folder.iterdir() if path.name.lower() == name.lower()), default=folder / name)
    return folder / name


def clone_path(repo: str) -> Path:
    """Where a URL's clone is or would be, as HOST/OWNER/NAME.git. A local repository is where it says."""
    if not is_remote(repo):
        return Path(repo)
    host, *parts = without_credentials(repo).partition("://")[2].split("/")
    # Escaping a leading dot keeps `..` from climbing out, and every name apart from our locks.
    names = [re.sub(r"^\.", "%2E", quote(part, safe="~+"))[:200] for part in (host, *filter(None, parts))]
    path = clones_root()
    for name in (*names[:-1], f"{names[-1]}.git"):
        path = _child(path, name)
    return path


@contextmanager
def _locked(lock: Path, repo: str) -> Iterator[None]:
    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock):
            yield
    except OSError as error:
        raise UnreachableError(
            "clone cache not writable",
            f"{repo}: cannot write under {clones_root()}: {error.strerror}. Set VULEVAL_CLONES to another folder.",
        ) from None


def _writing(repo: str) -> AbstractContextManager[None]:
    """One writer per clone, across threads and processes, however its name is cased."""
    name = quote(clone_path(repo).relative_to(clones_root()).as_posix().lower(), safe="")[-200:]
    return _locked(clones_root() / ".locks" / name, repo)


def adding_to(store: Path, repo: str) -> AbstractContextManager[None]:
    """One download at a time into a partial clone, by whichever path it was reached."""
    return _locked(store / "downloading", repo)


def _transfer_from(
    repo: str, before: Sequence[str], after: Sequence[str], run: Callable[[str, Sequence[str]], None]
) -> None:
    try:
        run(repo, [*before, "--progress", "--", repo, *after])
    except UnreachableError as error:
        if error.reason != NOT_FOUND:
            raise
        # Our spelling drops the suffix, and some servers insist on it.
        run(repo, [*before, "--progress", "--", f"{repo}.git", *after])


@contextmanager
def _cloned(repo: str, beside: Path, spec: str | None, progress: Progress) -> Iterator[Path]:
    """A clone under a name that nobody reads. It is removed on the way out."""
    unfinished = beside.with_name(f".{beside.name}.partial")
    beside.parent.mkdir(parents=True, exist_ok=True)
    # We hold the lock, so anything found there was left by a process that was killed.
    reset = partial(shutil.rmtree, unfinished, ignore_errors=True)
    # From a folder, git would otherwise link the files as they lie, packed or not.
    command = ["clone", "--bare", "--no-local", "--template=", *([f"--filter={spec}"] if spec else [])]
    try:
        with progress.task(f"cloning {repo.rstrip('/').rpartition('/')[2]}", 100) as advance:
            run = partial(transfer, cwd=beside.parent, reset=reset, watch=Meter(advance, 100))
            _transfer_from(repo, command, [str(unfinished)], run)
        yield unfinished
    finally:
        reset()


def _clone(repo: str, path: Path, network: Network) -> None:
    for spec in _FILTERS if can_filter() and not network.full_clones else (None,):
        try:
            with _cloned(repo, path, spec, network.progress) as unfinished:
                for name in (OURS, IN_PART) if spec else (OURS,):
                    (unfinished / name).touch()
                unfinished.rename(path)
                return
        except UnreachableError as error:
            if error.reason != REFUSED or not spec:
                raise


@contextmanager
def full_copy(address: str, store: Path, repository: Repository, progress: Progress) -> Iterator[Path]:
    """A full clone for the time being, with the commits that the repository holds outside any branch."""
    with _cloned(address, store, None, progress) as copy:
        _fetch_commits(
            address, copy, repository.output("for-each-ref", "--format=%(objectname)", _KEPT).decode().split()
        )
        yield copy


def _own_under(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if path.is_symlink():
            continue
        if (path / OURS).exists() or re.fullmatch(r"\..+\.git\.partial", path.name):
            yield path
        elif not (path / "HEAD").exists() and not (path / ".git").exists():
            yield from _own_under(path)


def own_clones() -> list[Path]:
    """Those that we cloned, or began to. Never one that the user put or linked into the cache."""
    return list(_own_under(clones_root()))


def remove_clone(path: Path) -> None:
    """It loses its name first, so that a kill leaves no half clone to be read."""
    if not path.name.endswith(".partial"):
        shutil.rmtree(unfinished := path.with_name(f".{path.name}.partial"), ignore_errors=True)
        path = path.rename(unfinished)
    shutil.rmtree(path)


def _fetch(repo: str, git_dir: Path, options: Sequence[str], refspecs: Sequence[str], remote: Remote | None) -> None:
    """Only from its `remote` does git fetch into a partial clone with the clone's filter."""
    run = partial(transfer, cwd=git_dir, reset=partial(clear_leftovers, git_dir))
    if remote:
        run(repo, [*FETCH, *options, "--progress", "--", remote.name, *refspecs])
    else:
        _transfer_from(repo, [*FETCH, *options], refspecs, run)


def _fetch_commits(repo: str, path: Path, hashes: Iterable[str], remote: Remote | None = None) -> None:
    with Repository(path) as repository:
        missing = sorted(found for found in hashes if repository.commit(found) is None)
    for found in missing:
        try:
            _fetch(repo, repository.git_dir, ["--no-tags"], [f"+{found}:{_KEPT}/{found}"], remote)
        except UnreachableError as error:
            if error.reason != REFUSED and not re.search(r"couldn't find remote ref|Cannot obtain", str(error)):
                raise


def ensure_clone(repo: str, *, offline: bool, network: Network | None = None) -> Path:
    """The folder of a normalised repository, cloned first if it is not at hand.

    With a `network`, the clone may hold only commits, and `Downloads` gets the rest as it is needed.
    """
    require_git()
    path = clone_path(repo)
    if os.path.isdir(path) and git_dir_of(path):  # noqa: PTH112
        return path
    if not is_remote(repo):
        raise UnreachableError(
            "not a git repository",
            f"{repo} is not a git repository. Give a URL or the top folder of a clone. "
            "If it has moved, collect from its new place.",
        )
    if offline:
        raise UnreachableError("no clone at hand", f"{repo} has no clone at {path}. Collect without --offline.")
    with _writing(repo):
        path = clone_path(repo)
        if not git_dir_of(path):
            if path.exists() and any(path.iterdir()):
                raise UnreachableError("clone damaged", f"{path} is not a git repository. Delete it and try again.")
            _clone(repo, path, network or Network(full_clones=True))
    return path


def update_clone(repo: str, revisions: Sequence[str]) -> None:
    """Fetch what a cached clone lacks. A revision that the server does not have either stays missing."""
    if not is_remote(repo):
        return
    path = ensure_clone(repo, offline=False)
    git_dir = git_dir_of(path) or path
    with Repository(path) as repository:
        remote = promisor(repository)
    with _writing(repo), adding_to(git_dir, repo) if repository.is_in_part else nullcontext():
        deepen = ["--unshallow"] if (git_dir / "shallow").exists() else []
        # A work tree's branches are its owner's.
        branches = "refs/heads/*" if git_dir == path else "refs/remotes/origin/*"
        _fetch(repo, git_dir, deepen, [f"+refs/heads/*:{branches}", "+refs/tags/*:refs/tags/*"], remote)
        hashes = {text.lower() for text in revisions if re.fullmatch(r"(?i)[0-9a-f]{40}|[0-9a-f]{64}", text)}
        _fetch_commits(repo, path, hashes, remote)


@contextmanager
def glance(repo: str, revisions: Iterable[str]) -> Iterator[Repository]:
    """A passing clone with the names of files and no history, to tell whether a real one is worth making.

    It has the newest commit. It also has each full hash and its parents, if the server hands all of them out. A
    server that cannot leave out the files' contents sends those of these commits.
    """
    hashes = sorted({text for text in revisions if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", text)})
    with tempfile.TemporaryDirectory(prefix="vuleval-") as folder:
        path = Path(folder, "glance.git")
        run = partial(transfer, cwd=path.parent, reset=partial(shutil.rmtree, path, ignore_errors=True))
        command = ["clone", "--bare", "--template=", "--no-tags", "--depth=1", "--filter=blob:none"]
        _transfer_from(repo, command, [str(path)], run)
        try:
            if 0 < len(hashes) <= _MOST_GLANCED:
                _fetch(repo, path, ["--no-tags", "--depth=2"], hashes, Remote("origin", repo))
        except UnreachableError as error:
            if error.reason == INTERRUPTED:
                raise
        with Repository(path) as repository:
            yield repository
