"""The cache of bare clones. A folder appears in it only once it is complete.

Over the network git never asks a question, is ended when it stalls, and is tried again when dropped.
"""

import os
import re
import select
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import cast
from urllib.parse import quote

from filelock import FileLock

from vuleval.core.errors import VulevalError
from vuleval.core.resources import user_cache_dir
from vuleval.system import process
from vuleval.system.git.remotes import is_remote, without_credentials
from vuleval.system.git.repository import Repository, git_dir_of, require_git

STALL_S = 120.0
PAUSES_S = (1.0, 4.0)

UNREACHABLE = "repository unreachable"
NOT_FOUND = "repository not found"
NEEDS_LOGIN = "repository needs a login"
INTERRUPTED = "transfer interrupted"

_REASONS = (
    (NEEDS_LOGIN, r"could not read (?:Username|Password)|Authentication failed|Permission denied \(|Host key verif"),
    (NOT_FOUND, r"not found|error: 404|not appear to be a git repo|not exported|is this a git repo|redirection"),
)
_DROPPED = re.compile(
    r"(?i)early EOF|hung up|disconnect|RPC failed|reset by|empty reply|timed out|error: (?:429|5\d\d)|transfer closed"
    r"|index-pack|broken pipe|Recv failure|Temporary failure|TLS connection|EOF|no progress|closed by|end of response"
)
_REMEDIES = {
    NEEDS_LOGIN: "If it is private, set up a git credential helper or an ssh key, or give the path of a clone.",
    NOT_FOUND: "Check the address.",
    UNREACHABLE: "Check the address and the network, then collect again.",
}
# Set inside a git hook, these would turn our commands on the user's own repository.
_LOCATING = r"GIT_(?:DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|NAMESPACE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES)"
_NO_QUESTIONS = {
    "GIT_TERMINAL_PROMPT": "0",
    # An empty value, unlike none, also overrides core.askPass.
    "GIT_ASKPASS": "",
    "SSH_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
# A file in each clone that we made.
_OURS = "cloned-by-vuleval"
# No collection of garbage may run on after us. A pack is always kept, as only then is its progress shown.
_FETCH = ("-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "fetch.unpackLimit=1", "--git-dir=.", "fetch")


class UnreachableError(VulevalError):
    """A repository cannot be had. `reason` is a fixed phrase; the message has git's own words."""

    def __init__(self, reason: str, message: str = "") -> None:
        super().__init__(without_credentials(message or reason))
        self.reason = reason


def _last_words(stderr: bytes) -> str:
    lines = re.split(r"[\r\n]+", stderr.decode(errors="replace"))
    chatter = re.compile(r"\d+% \(|^Cloning into|^remote: (?:Enumerating|Counting|Total)")
    return " ".join(" ".join([line for line in lines if line.strip() and not chatter.search(line)][-5:]).split())


def _attempt(arguments: Sequence[str], cwd: Path) -> str | None:
    """Git's complaint, or None if it succeeded."""
    import git

    # GitPython can add to the environment, but not take from it.
    unset = [word for name in os.environ if re.fullmatch(_LOCATING, name) for word in ("-u", name)]
    command = ["env", *unset, "git", *arguments] if unset else ["git", *arguments]
    env = _NO_QUESTIONS | {"GIT_ALLOW_PROTOCOL": os.environ.get("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file")}
    # In a session of its own, neither git nor ssh has a terminal to ask on.
    handle = git.Git(cwd).execute(command, as_process=True, with_stdout=False, start_new_session=True, env=env)
    child, said = cast("subprocess.Popen[bytes]", handle.proc), b""
    assert child.stderr is not None
    with child, process.tracked(child.pid):
        while select.select([child.stderr], [], [], STALL_S)[0]:
            if not (chunk := os.read(child.stderr.fileno(), 65536)):
                break
            said = (said + chunk)[-65536:]
        else:
            return f"no progress for {STALL_S:g} s"
        if child.wait() == -signal.SIGKILL:
            raise UnreachableError(INTERRUPTED)
    return _last_words(said) or f"git exited with {child.returncode}" if child.returncode else None


def _transfer(repo: str, arguments: Sequence[str], cwd: Path, reset: Callable[[], None]) -> None:
    """Run a git command that reports its progress. `reset` clears away what an earlier try left."""
    for pause in (*PAUSES_S, None):
        reset()
        if (complaint := _attempt(arguments, cwd)) is None:
            return
        reason = next((reason for reason, words in _REASONS if re.search(words, complaint)), UNREACHABLE)
        if pause is None or reason != UNREACHABLE or not _DROPPED.search(complaint):
            raise UnreachableError(reason, f"{repo}: {complaint.rstrip('.')}. {_REMEDIES[reason]}")
        with process.tracked() as ended:
            if ended.wait(pause):
                raise UnreachableError(INTERRUPTED)


def clones_root() -> Path:
    chosen = os.environ.get("VULEVAL_CLONES")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_dir() / "clones"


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
def _writing(repo: str) -> Iterator[None]:
    """One writer per clone, across threads and processes, however its name is cased."""
    name = quote(clone_path(repo).relative_to(clones_root()).as_posix().lower(), safe="")[-200:]
    with ExitStack() as stack:
        try:
            (clones_root() / ".locks").mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(clones_root() / ".locks" / name))
            yield
        except OSError as error:
            raise UnreachableError(
                "clone cache not writable",
                f"{repo}: cannot write under {clones_root()}: {error.strerror}. Set VULEVAL_CLONES to another folder.",
            ) from None


def _transfer_from(
    repo: str, before: Sequence[str], after: Sequence[str], cwd: Path, reset: Callable[[], None]
) -> None:
    try:
        _transfer(repo, [*before, "--progress", "--", repo, *after], cwd, reset)
    except UnreachableError as error:
        if error.reason != NOT_FOUND:
            raise
        # Our spelling drops the suffix, and some servers insist on it.
        _transfer(repo, [*before, "--progress", "--", f"{repo}.git", *after], cwd, reset)


def _clone(repo: str, path: Path) -> None:
    unfinished = path.with_name(f".{path.name}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    # We hold the lock, so anything found there was left by a process that was killed.
    reset = partial(shutil.rmtree, unfinished, ignore_errors=True)
    try:
        _transfer_from(repo, ["clone", "--bare", "--template="], [str(unfinished)], path.parent, reset)
        (unfinished / _OURS).touch()
        unfinished.rename(path)
    finally:
        reset()


def _own_under(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if path.is_symlink():
            continue
        if (path / _OURS).exists() or re.fullmatch(r"\..+\.git\.partial", path.name):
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


def _fetch(repo: str, git_dir: Path, options: Sequence[str], refspecs: Sequence[str]) -> None:
    def reset() -> None:
        # What a fetch leaves when it is killed. The lock would stop every later one.
        for leftover in (git_dir / "shallow.lock", *git_dir.glob("objects/pack/tmp_pack_*")):
            leftover.unlink(missing_ok=True)

    _transfer_from(repo, [*_FETCH, *options], refspecs, git_dir, reset)


def ensure_clone(repo: str, *, offline: bool) -> Path:
    """The folder of a normalised repository, cloned first if it is not at hand."""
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
            _clone(repo, path)
    return path


def update_clone(repo: str, revisions: Sequence[str]) -> None:
    """Fetch what a cached clone lacks. A revision that the server does not have either stays missing."""
    if not is_remote(repo):
        return
    path = ensure_clone(repo, offline=False)
    git_dir = git_dir_of(path) or path
    with _writing(repo):
        deepen = ["--unshallow"] if (git_dir / "shallow").exists() else []
        # A work tree's branches are its owner's.
        branches = "refs/heads/*" if git_dir == path else "refs/remotes/origin/*"
        _fetch(repo, git_dir, deepen, [f"+refs/heads/*:{branches}", "+refs/tags/*:refs/tags/*"])
        hashes = {text.lower() for text in revisions if re.fullmatch(r"(?i)[0-9a-f]{40}|[0-9a-f]{64}", text)}
        with Repository(path) as repository:
            missing = sorted(found for found in hashes if repository.commit(found) is None)
        for found in missing:
            try:
                # The ref keeps a commit that no branch holds from being collected as garbage.
                _fetch(repo, git_dir, ["--no-tags"], [f"+{found}:refs/vuleval/{found}"])
            except UnreachableError as error:
                if not re.search(r"not our ref|unadvertised object|couldn't find remote ref|Cannot obtain", str(error)):
                    raise
