"""Reads a repository's objects and history in place. Nothing here writes to it or needs a work tree."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, NamedTuple, Self

from vuleval.core.errors import SetupError, VulevalError
from vuleval.system.files.decoding import decode
from vuleval.system.git.listings import REGULAR_MODES, differences

if not shutil.which("git"):
    raise SetupError("the program 'git' is not on PATH. Install it, for example with: apt-get install git")

# So many names fit any pipe, and git is never kept from answering by our asking.
_ASKED_AT_ONCE = 48
_READ_AT_ONCE = 16
_LISTINGS_KEPT = 8
# It may run for a whole build, and git's default cache is three times this without being quicker.
_READER = ("-c", "core.deltaBaseCacheLimit=32m", "cat-file", "--batch")


class MissingObjectError(VulevalError):
    """The repository lacks an object, as a shallow or damaged clone does."""

    def __init__(self, message: str, name: str | None = None) -> None:
        super().__init__(message)
        self.name = name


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


def git_dir_of(path: Path) -> Path | None:
    """The git directory of a work tree or a bare repository. A folder inside a work tree is neither."""
    if (path / ".git").exists():
        return path / ".git"
    return path if (path / "HEAD").is_file() and (path / "objects").is_dir() else None


def _answer(stream: IO[bytes]) -> tuple[str, bytes] | None:
    head = stream.readline().split()
    if head[-1:] in ([b"missing"], [b"ambiguous"]):
        return None
    if len(head) != 3 or len(data := stream.read(size := int(head[2]))) != size or not stream.read(1):
        raise EOFError
    return head[0].decode(), data


class Repository:
    """Not thread-safe, as it keeps one `git cat-file` running: open one per worker."""

    def __init__(self, path: Path) -> None:
        git_dir = git_dir_of(path)
        if git_dir is None:
            raise VulevalError(f"{path} is not a git repository. Give the top folder of a clone.")
        self.path = path
        self._environment = os.environ | {
            "GIT_DIR": os.fspath(git_dir.absolute()),
            "GIT_NO_REPLACE_OBJECTS": "1",
            # A partial clone would otherwise go to the network for each object that it lacks.
            "GIT_NO_LAZY_FETCH": "1",
            "GIT_ALLOW_PROTOCOL": "none",
            "GIT_TERMINAL_PROMPT": "0",
            "LC_ALL": "C",
        }
        self._reader: subprocess.Popen[bytes] | None = None
        # One fix is often the parent of the next.
        self._listings: dict[str, bytes] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        reader, self._reader = self._reader, None
        if reader:
            with suppress(BrokenPipeError), reader:
                reader.kill()

    def _start(self, *arguments: str, stderr: int) -> "subprocess.Popen[bytes]":
        pipe, environment = subprocess.PIPE, self._environment
        return subprocess.Popen(
            ["git", *arguments], cwd=self.path, env=environment, stdin=pipe, stdout=pipe, stderr=stderr
        )

    def _objects(self, names: Sequence[str]) -> list[tuple[str, bytes] | None]:
        """(id, content) of each, or None for one that is missing or damaged."""
        found: list[tuple[str, bytes] | None] = []
        while len(found) < len(names):
            asked = names[len(found) : len(found) + _ASKED_AT_ONCE]
            self._reader = self._reader or self._start(*_READER, stderr=subprocess.DEVNULL)
            questions, answers = self._reader.stdin, self._reader.stdout
            assert questions and answers
            try:
                questions.write("\n".join(asked).encode(errors="replace") + b"\n")
                questions.flush()
                for _ in asked:
                    found.append(_answer(answers))
            except (EOFError, BrokenPipeError):
                # A damaged object ends cat-file, so start another for the next question.
                self.close()
                found.append(None)
            except BaseException:
                # An answer that was left half read must not pass for the next one.
                self.close()
                raise
        return found

    def _object(self, name: str) -> tuple[str, bytes]:
        if found := self._objects([name])[0]:
            return found
        raise MissingObjectError(f"{self.path} lacks object {name}. Fetch its full history.", name)

    def _output(self, *arguments: str) -> bytes:
        with self._start(*arguments, stderr=subprocess.PIPE) as process:
            stdout, stderr = process.communicate()
        if process.returncode:
            raise MissingObjectError(f"git {arguments[0]} failed in {self.path}: {' '.join(decode(stderr).split())}")
        return stdout

    def has(self, name: str) -> bool:
        return self._objects([name])[0] is not None

    def read(self, blob: str) -> bytes:
        return self._object(blob)[1]

    def read_all(self, blobs: Sequence[str]) -> Iterator[bytes | None]:
        """Quicker than one at a time. None stands for a blob that the clone lacks."""
        for at in range(0, len(blobs), _READ_AT_ONCE):
            yield from (found and found[1] for found in self._objects(blobs[at : at + _READ_AT_ONCE]))

    def commit(self, revision: str) -> Commit | None:
        """The commit that a hash, a short hash, a tag or a branch names; None if there is not exactly one."""
        if not revision or re.search(r"[\s:\0]", revision):
            return None
        try:
            found, data = self._object(f"{revision}^{{commit}}")
        except MissingObjectError:
            return None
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

    def listing(self, tree: str) -> bytes:
        """What is directly in one tree, unread: only its `differences` from another are needed."""
        self._listings[tree] = found = self._listings.pop(tree, None) or self._object(tree)[1]
        if len(self._listings) > _LISTINGS_KEPT:
            del self._listings[next(iter(self._listings))]
        return found

    def files(self, commit: str) -> dict[str, str]:
        """Path to blob id, for every regular file of a commit."""
        listing = self._output("ls-tree", "-r", "-z", "--full-tree", commit)
        found = re.findall(rb"(\d+) \w+ (\w+)\t([^\0]*)\0", listing)
        return {decode(path): blob.decode() for mode, blob, path in found if mode in REGULAR_MODES}

    def changes(self, parent: str, commit: str) -> list[Change]:
        """The regular files that differ, following renames."""
        old, new = (self._object(f"{name}^{{tree}}")[0] for name in (parent, commit))
        changes = list(self._compare(old, new))
        # Starting git costs more than comparing the trees here, so it is asked only where a file may have moved.
        if all(change.old_path for change in changes) or all(change.new_path for change in changes):
            return changes
        return self._changes_by_git(parent, commit)

    def _compare(self, old_tree: str, new_tree: str) -> Iterator[Change]:
        pending: list[tuple[str, str | None, str | None]] = [("", old_tree, new_tree)]
        while pending:
            folder, *trees = pending.pop()
            old, new = (self.listing(tree) if tree else b"" for tree in trees)
            gone, come = differences(old, new, len(old_tree) // 2)
            for name, is_folder in gone | come:
                path, before, after = f"{folder}{name}", gone.get((name, is_folder)), come.get((name, is_folder))
                if is_folder:
                    pending.append((f"{path}/", before, after))
                else:
                    yield Change(before and path, before, after and path, after)

    def _changes_by_git(self, parent: str, commit: str) -> list[Change]:
        try:
            raw = self._output("diff-tree", "-r", "-z", "--no-abbrev", "-M", "-l0", parent, commit)
        except MissingObjectError:
            # Finding renames reads every added and deleted file, and the missing one may be of no interest.
            raw = self._output("diff-tree", "-r", "-z", "--no-abbrev", "--no-renames", parent, commit)
        changes = []
        fields = iter(raw.split(b"\0")[:-1])
        for record in fields:
            old_mode, new_mode, old_blob, new_blob, status = record[1:].split()
            old_path = decode(next(fields))
            new_path = decode(next(fields)) if status[:1] in b"RC" else old_path
            old = (old_path, old_blob.decode()) if old_mode in REGULAR_MODES else (None, None)
            new = (new_path, new_blob.decode()) if new_mode in REGULAR_MODES else (None, None)
            if old[0] or new[0]:
                changes.append(Change(*old, *new))
        return changes

    def search_messages(self, *patterns: str) -> Iterator[tuple[str, str]]:
        """(commit, message) on any branch or tag whose message matches an extended expression, oldest first."""
        greps = [f"--grep={pattern}" for pattern in patterns]
        head = ["HEAD"] if self.commit("HEAD") else []
        # Not --all: mirrors hold pull requests that were never accepted.
        listing = self._output(
            "rev-list",
            "--branches",
            "--tags",
            "--remotes",
            *head,
            "--reverse",
            "--date-order",
            "-i",
            "-E",
            *greps,
            "--",
        )
        for found in listing.decode().split():
            if commit := self.commit(found):
                yield commit.id, commit.message

    def tips(self) -> str:
        """Where every branch and tag stands. It changes when the history does."""
        head = self.commit("HEAD")
        listing = self._output("for-each-ref", "--format=%(objectname)", "refs/heads", "refs/tags", "refs/remotes")
        return listing.decode() + (head.id if head else "")
