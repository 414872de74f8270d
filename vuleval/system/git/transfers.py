"""Runs git over the network. It never asks a question, is ended when it stalls, and is tried again when dropped."""

import os
import re
import select
import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import BinaryIO, cast

from vuleval.core.errors import VulevalError
from vuleval.core.progress import Progress
from vuleval.system import process
from vuleval.system.git.remotes import without_credentials

STALL_S = 120.0
PAUSES_S = (1.0, 4.0)

UNREACHABLE = "repository unreachable"
NOT_FOUND = "repository not found"
NEEDS_LOGIN = "repository needs a login"
INTERRUPTED = "transfer interrupted"
REFUSED = "request refused by the server"

_REASONS = (
    (REFUSED, r"not our ref|unadvertised object|want \w+ not valid|filter '|filter allows|[Ii]nvalid filter"),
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
    UNREACHABLE: "Check the address and the network, then run the command again.",
    REFUSED: "Clone it yourself, and give the path of the clone.",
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
    # We read what it says.
    "LC_ALL": "C",
}
# No collection of garbage may run on after us. A pack is always kept, as only then is its progress shown.
FETCH = ("-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "fetch.unpackLimit=1", "--git-dir=.", "fetch")


class UnreachableError(VulevalError):
    """A repository cannot be had. `reason` is a fixed phrase; the message has git's own words."""

    def __init__(self, reason: str, message: str = "") -> None:
        super().__init__(without_credentials(message or reason))
        self.reason = reason


@dataclass(frozen=True)
class Network:
    """What one command may download, and whom it tells."""

    progress: Progress = field(default_factory=Progress)
    offline: bool = False
    full_clones: bool = False
    # Whether to download what a user's own partial clone lacks.
    supplements: bool = True


class Meter:
    """Moves a bar by `size` in all, as git tells of what it has received."""

    def __init__(self, advance: Callable[[int], None], size: int) -> None:
        self._advance, self._size, self._shown = advance, size, 0

    def __call__(self, said: bytes) -> None:
        percent = max(map(int, re.findall(rb"Receiving objects: +(\d+)%", said)), default=0)
        if (done := self._size * percent // 100) > self._shown:
            self._advance(done - self._shown)
            self._shown = done


def _last_words(stderr: bytes) -> str:
    lines = re.split(r"[\r\n]+", stderr.decode(errors="replace"))
    chatter = re.compile(r"\d+% \(|^Cloning into|^remote: (?:Enumerating|Counting|Total)")
    return " ".join(" ".join([line for line in lines if line.strip() and not chatter.search(line)][-5:]).split())


def _attempt(arguments: Sequence[str], cwd: Path, watch: Meter | None, stdin: BinaryIO) -> str | None:
    """Git's complaint, or None if it succeeded."""
    import git

    # GitPython can add to the environment, but not take from it.
    unset = [word for name in os.environ if re.fullmatch(_LOCATING, name) for word in ("-u", name)]
    command = ["env", *unset, "git", *arguments] if unset else ["git", *arguments]
    env = _NO_QUESTIONS | {"GIT_ALLOW_PROTOCOL": os.environ.get("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file")}
    stdin.seek(0)
    # In a session of its own, neither git nor ssh has a terminal to ask on.
    handle = git.Git(cwd).execute(
        command, istream=stdin, as_process=True, with_stdout=False, start_new_session=True, env=env
    )
    child, said = cast("subprocess.Popen[bytes]", handle.proc), b""
    assert child.stderr is not None
    with child, process.tracked(child.pid):
        while select.select([child.stderr], [], [], STALL_S)[0]:
            if not (chunk := os.read(child.stderr.fileno(), 65536)):
                break
            said = (said + chunk)[-65536:]
            if watch:
                watch(chunk)
        else:
            return f"no progress for {STALL_S:g} s"
        if child.wait() == -signal.SIGKILL:
            raise UnreachableError(INTERRUPTED)
    return _last_words(said) or f"git exited with {child.returncode}" if child.returncode else None


def transfer(
    repo: str,
    arguments: Sequence[str],
    cwd: Path,
    reset: Callable[[], None],
    watch: Meter | None = None,
    stdin: str = "",
) -> None:
    """Run a git command that reports its progress. `reset` clears away what an earlier try left."""
    for pause in (*PAUSES_S, None):
        reset()
        with tempfile.TemporaryFile() as given:
            given.write(stdin.encode())
            if (complaint := _attempt(arguments, cwd, watch, given)) is None:
                return
        reason = next((reason for reason, words in _REASONS if re.search(words, complaint)), UNREACHABLE)
        if pause is None or reason != UNREACHABLE or not _DROPPED.search(complaint):
            raise UnreachableError(reason, f"{repo}: {complaint.rstrip('.')}. {_REMEDIES[reason]}")
        with process.tracked() as ended:
            if ended.wait(pause):
                raise UnreachableError(INTERRUPTED)


@cache
def can_filter() -> bool:
    """Before 2.29, git cannot be asked for objects in a batch."""
    said = process.run_program(["git", "--version"], timeout_s=30).stdout
    return tuple(map(int, re.findall(rb"\d+", said)[:2])) >= (2, 29)


def clear_leftovers(git_dir: Path) -> None:
    """What a fetch leaves when it is killed. The locks would stop every later one."""
    for leftover in (git_dir / "shallow.lock", git_dir / "config.lock", *git_dir.glob("objects/pack/tmp_pack_*")):
        leftover.unlink(missing_ok=True)
