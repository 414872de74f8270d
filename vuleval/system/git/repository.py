"""Reads a repository's objects and history in place. Nothing here writes to it or needs a work tree."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, NamedTuple, Self, TypeVar

from vuleval.core.errors import SetupError, VulevalError
from vuleval.system.files.decoding import decode
from vuleval.system.git.places import IN_PART, store_of

Answer = TypeVar("Answer")

_REGULAR_MODES = (b"100644", b"100755", b"100664")
_FOLDER_MODES = (b"040000",)
# Git may run for a whole build, and its default cache is three times this without being quicker.
_SMALL_CACHE = ("-c", "core.deltaBaseCacheLimit=32m")
# Git 2.43 and 2.44 would read the .gitattributes of a bare clone's HEAD, which a partial clone lacks.
_NO_ATTRIBUTES = ("-c", "attr.tree=")
# diff-tree does not say where an answer ends, but echoes a line that names no object. No path holds this one.
_END = b"//\n"
_RAW_RECORD = re.compile(rb":(\d+) (\d+) (\w+) (\w+) (?:R\d+\0([^\0]*)|\w)\0([^\0]*)\0")


class MissingObjectError(VulevalError):
    """The repository lacks an object, as a shallow or damaged clone does."""

    def __init__(self, message: str, name: str | None = None) -> None:
        super().__init__(message)
        self.name = name


class NotDownloadedError(VulevalError):
    """A partial clone of ours lacks what `Downloads` was to get. The server has it, so it is never left out."""


@dataclass(frozen=True)
class Commit:
    id: str
    tree: str
    parents: tuple[str, ...]
    date: datetime
    message: str


class Change(NamedTuple):
    """One regular file that differs between two commits. A side that lacks the file is None."""

    old_path: str | None
    old_blob: str | None
    new_path: str | None
    new_blob: str | None


class MissingFolder(NamedTuple):
    """A folder that differs between two trees, and that the clone lacks. Its path is empty or ends in a slash."""

    path: str
    tree: str
    in_old_tree: bool


def require_git() -> None:
    if not shutil.which("git"):
        raise SetupError("the program 'git' is not on PATH. Install it, for example with: apt-get install git")


def git_dir_of(path: Path) -> Path | None:
    """The git directory of a work tree or a bare repository. A folder inside a work tree is neither."""
    if (path / ".git").exists():
        return path / ".git"
    return path if (path / "HEAD").is_file() and (path / "objects").is_dir() else None


def _read_object(stream: IO[bytes]) -> tuple[str, bytes] | None:
    head = stream.readline().split()
    if head[-1:] in ([b"missing"], [b"ambiguous"]):
        return None
    if len(head) != 3 or len(data := stream.read(size := int(head[2]))) != size or not stream.read(1):
        raise EOFError
    return head[0].decode(), data


def _read_diff(stream: IO[bytes]) -> bytes:
    lines = []
    for line in stream:
        lines.append(line)
        if line.endswith(_END):
            return b"".join(lines).removesuffix(_END)
    raise EOFError


def _changes_in(diff: bytes, modes: Sequence[bytes] = _REGULAR_MODES, folder: str = "") -> Iterator[Change]:
    """A side of another mode, such as a link or a submodule, counts as absent."""
    for old_mode, new_mode, old_id, new_id, renamed_from, path in _RAW_RECORD.findall(diff):
        old = (folder + decode(renamed_from or path), old_id.decode()) if old_mode in modes else (None, None)
        new = (folder + decode(path), new_id.decode()) if new_mode in modes else (None, None)
        if old[0] or new[0]:
            yield Change(*old, *new)


def empty_tree(like: str) -> str:
    """The id of the tree with nothing in it, which git always knows, in the hash that the id `like` is in."""
    return hashlib.new("sha1" if len(like) == 40 else "sha256", b"tree 0\0").hexdigest()


class Repository:
    """Not thread-safe, as it keeps git running between questions: open one per worker.

    GitPython has such a reader too, but it refuses SHA-256 repositories.
    """

    def __init__(self, path: Path) -> None:
        require_git()
        git_dir = git_dir_of(path)
        if git_dir is None:
            raise VulevalError(f"{path} is not a git repository. Give the top folder of a clone.")
        self.path, self.git_dir, self._store = path, git_dir, store_of(git_dir)
        self._environment = os.environ | {
            "GIT_DIR": os.fspath(git_dir.absolute()),
            "GIT_NO_REPLACE_OBJECTS": "1",
            # A partial clone would otherwise go to the network for each object that it lacks.
            "GIT_NO_LAZY_FETCH": "1",
            "GIT_ALLOW_PROTOCOL": "none",
            "GIT_TERMINAL_PROMPT": "0",
            "LC_ALL": "C",
        }
        self._running: dict[tuple[str, ...], subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._running:
            with suppress(BrokenPipeError), self._running.popitem()[1] as git:
                git.kill()

    @property
    def is_in_part(self) -> bool:
        """Whether it is a clone of ours that has only the objects that were asked for."""
        return self._store == self.git_dir and (self.git_dir / IN_PART).exists()

    def start(self, *arguments: str, stderr: int) -> "subprocess.Popen[bytes]":
        pipe, environment = subprocess.PIPE, self._environment
        if self._store != self.git_dir and self._store.exists():
            quoted = re.sub(r'["\\]', r"\\\g<0>", os.fspath(self._store / "objects"))
            environment = environment | {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{quoted}"'}
        command = ["git", *_NO_ATTRIBUTES, *arguments]
        return subprocess.Popen(command, cwd=self.path, env=environment, stdin=pipe, stdout=pipe, stderr=stderr)

    def _ask(self, command: tuple[str, ...], question: bytes, read: Callable[[IO[bytes]], Answer]) -> Answer | None:
        """None if git dies of the question, as it does of a damaged object. The next question starts another."""
        if command not in self._running:
            self._running[command] = self.start(*_SMALL_CACHE, *command, stderr=subprocess.DEVNULL)
        git = self._running[command]
        assert git.stdin and git.stdout
        try:
            git.stdin.write(question)
            git.stdin.flush()
            return read(git.stdout)
        except (EOFError, BrokenPipeError):
            self.close()
            return None
        except BaseException:
            # An answer that was left half read must not pass for the next one.
            self.close()
            raise

    def _find(self, name: str) -> tuple[str, bytes] | None:
        """(id, content), or None for an object that is missing or damaged."""
        return self._ask(("cat-file", "--batch"), f"{name}\n".encode(errors="replace"), _read_object)

    def _may_lack(self, name: str) -> None:
        """Raises unless the object is missing for good. No object has the id that is all zeros."""
        if self.is_in_part and name.strip("0"):
            raise NotDownloadedError(
                f"{self.path} lacks {name}, or has it damaged. Collect again with --full-clones, or delete the clone."
            )

    def _content(self, blob: str) -> bytes | None:
        if not (found := self._find(blob)):
            self._may_lack(blob)
        return found[1] if found else None

    def _tree_of(self, revision: str) -> str:
        if found := self.commit(revision):
            return found.tree
        raise self._lacks(f"{revision}^{{tree}}")

    def _lacks(self, name: str) -> MissingObjectError:
        return MissingObjectError(f"{self.path} lacks object {name}. Fetch its full history.", name)

    def _diff(self, old_tree: str, new_tree: str, *options: str) -> bytes | None:
        """What `git diff-tree` says, after a line that names the trees. None if it needs an object that is missing."""
        question = f"{old_tree} {new_tree}\n".encode() + _END
        return self._ask(("diff-tree", "--stdin", "-z", "--no-abbrev", *options), question, _read_diff) or None

    def output(self, *arguments: str, given: Iterable[str] = ()) -> bytes:
        with self.start(*arguments, stderr=subprocess.PIPE) as process:
            stdout, stderr = process.communicate("".join(f"{line}\n" for line in given).encode())
        if process.returncode:
            raise MissingObjectError(f"git {arguments[0]} failed in {self.path}: {' '.join(decode(stderr).split())}")
        return stdout

    def has(self, name: str) -> bool:
        """Whether it can be read to its end. By its header, a damaged object would pass for a repaired one."""
        return self._find(name) is not None

    def read(self, blob: str) -> bytes:
        if (data := self._content(blob)) is None:
            raise self._lacks(blob)
        return data

    def read_all(self, blobs: Sequence[str]) -> Iterator[bytes | None]:
        """None stands for a blob that the clone lacks."""
        return map(self._content, blobs)

    def commit(self, revision: str) -> Commit | None:
        """The commit that a hash, a short hash, a tag or a branch names; None if there is not exactly one."""
        if not revision or re.search(r"[\s:\0]", revision):
            return None
        if not (answer := self._find(f"{revision}^{{commit}}")):
            return None
        found, data = answer
        head, _, message = data.partition(b"\n\n")
        seconds = re.search(rb"^committer .*> +(-?\d{1,11})\b", head, re.MULTILINE)
        return Commit(
            id=found,
            tree=head.split(None, 2)[1].decode(),
            # The object names its parents even at the edge of a shallow clone, where `git log` hides them.
            parents=tuple(parent.decode() for parent in re.findall(rb"^parent (\w+)$", head, re.MULTILINE)),
            date=datetime.fromtimestamp(int(seconds[1]) if seconds else 0, UTC),
            message=decode(message),
        )

    def files(self, commit: str) -> dict[str, str]:
        """Path to blob id, for every regular file of a commit."""
        listing = self.output("ls-tree", "-r", "-z", "--full-tree", commit)
        found = re.findall(rb"(\d+) \w+ (\w+)\t([^\0]*)\0", listing)
        return {decode(path): blob.decode() for mode, blob, path in found if mode in _REGULAR_MODES}

    def changes(self, parent: str, commit: str, renames: bool = True) -> list[Change]:
        """The regular files that differ."""
        old, new = self._tree_of(parent), self._tree_of(commit)
        if diff := self._diff(old, new, "-r", *(("-M", "-l0") if renames else ())):
            return list(_changes_in(diff))
        self._may_lack(f"part of {commit}")
        # Finding renames reads every added and deleted file, and the missing one may be of no interest.
        changes = []
        for found in self.differences(old, new):
            if isinstance(found, MissingFolder):
                raise self._lacks(found.tree)
            changes.append(found)
        return changes

    def differences(self, old_tree: str, new_tree: str, folder: str = "") -> Iterator[Change | MissingFolder]:
        """The regular files that differ, with no renames. A folder that the clone lacks is named, and held empty."""
        if diff := self._diff(old_tree, new_tree, "-r"):
            yield from _changes_in(diff, folder=folder)
            return
        # Git gives up at the first missing folder, so go down a level at a time until that is met.
        empty = empty_tree(old_tree)
        if not self._diff(empty, old_tree):
            self._may_lack(old_tree)
            yield MissingFolder(folder, old_tree, in_old_tree=True)
            old_tree = empty
        if not self._diff(empty, new_tree):
            self._may_lack(new_tree)
            yield MissingFolder(folder, new_tree, in_old_tree=False)
            new_tree = empty
        diff = self._diff(old_tree, new_tree) or b""
        yield from _changes_in(diff, folder=folder)
        for inner in _changes_in(diff, _FOLDER_MODES, folder):
            path = f"{inner.old_path or inner.new_path}/"
            yield from self.differences(inner.old_blob or empty, inner.new_blob or empty, path)

    def changed_folders(self, old_tree: str, new_tree: str) -> list[tuple[str, str]]:
        """Both versions of each that differs and lies directly in these. What is in them is not read."""
        changes, empty = _changes_in(self._diff(old_tree, new_tree) or b"", _FOLDER_MODES), empty_tree(old_tree)
        return [(inner.old_blob or empty, inner.new_blob or empty) for inner in changes]

    def history(self, *arguments: str) -> list[str]:
        """The commits that `git rev-list` gives for these revisions and options."""
        return self.output("rev-list", *arguments, "--").decode().split()

    def search_messages(self, *patterns: str) -> Iterator[tuple[str, str]]:
        """(commit, message) on any branch or tag whose message matches an extended expression, oldest first."""
        greps = [f"--grep={pattern}" for pattern in patterns]
        head = ["HEAD"] if self.commit("HEAD") else []
        # Not --all: mirrors hold pull requests that were never accepted.
        starts = ["--branches", "--tags", "--remotes", *head]
        for found in self.history(*starts, "--reverse", "--date-order", "-i", "-E", *greps):
            if commit := self.commit(found):
                yield commit.id, commit.message

    def tips(self) -> str:
        """Where every branch and tag stands. It changes when the history does."""
        head = self.commit("HEAD")
        listing = self.output("for-each-ref", "--format=%(objectname)", "refs/heads", "refs/tags", "refs/remotes")
        return listing.decode() + (head.id if head else "")
