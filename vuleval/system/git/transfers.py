"""Runs git over the network: it never asks a question, is ended when it stalls, and is tried again when dropped."""

import os
import re
import select
import signal
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

from vuleval.core.errors import VulevalError
from vuleval.system import process
from vuleval.system.git.remotes import without_credentials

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


class UnreachableError(VulevalError):
    """A repository cannot be had. `reason` is a fixed phrase; the message has git's own words."""

    def __init__(self, reason: str, message: str = "") -> None:
        super().__init__(without_credentials(message or reason))
        self.reason = reason


def _environment() -> dict[str, str]:
    allowed = os.environ.get("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file")
    return {
        "GIT_ALLOW_PROTOCOL": allowed,
        "GIT_TERMINAL_PROMPT": "0",
        # An empty value, unlike none, also overrides core.askPass.
        "GIT_ASKPASS": "",
        "SSH_ASKPASS": "",
        "SSH_ASKPASS_REQUIRE": "never",
        "GCM_INTERACTIVE": "never",
    }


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
    # In a session of its own, neither git nor ssh has a terminal to ask on.
    handle = git.Git(cwd).execute(
        command, as_process=True, with_stdout=False, start_new_session=True, env=_environment()
    )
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


def transfer(repo: str, arguments: Sequence[str], cwd: Path, reset: Callable[[], None]) -> None:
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
