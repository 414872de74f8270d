"""A folder that shows one tree after another, each made by changing the last."""

import errno
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from vuleval.core.scans import VersionedTree

# Every file that a call is given dates from the first day of 2000.
FILE_TIME = 946_684_800
PREFIX, _TOP = "vuleval-work-", "tree"


def _mark(found: os.stat_result) -> tuple[int, ...]:
    """A folder's size and times change with its entries, which are checked themselves."""
    own = (found.st_mode, found.st_ino, found.st_uid, found.st_gid)
    return own if stat.S_ISDIR(found.st_mode) else (*own, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def _remove(path: str) -> None:
    """Whatever stands there, whatever its rights, and never what a link leads to."""
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        Path(path).unlink()
        return
    Path(path).chmod(0o700)
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                folder.chmod(0o700)
    shutil.rmtree(path)


def _folders_of(paths: Iterable[str]) -> set[str]:
    found = {""}
    for folder in {path.rpartition("/")[0] for path in paths}:
        while folder not in found:
            found.add(folder)
            folder = folder.rpartition("/")[0]
    return found


class WorkFolder:
    """`writable` says that a call may have changed it, so that it is checked before the next.

    Paths are plain strings here, as each step is taken for every file of every tree.
    """

    def __init__(self, writable: bool) -> None:
        self._writable = writable
        self._base = ""
        self._reset()

    def _reset(self) -> None:
        self.close()
        # The tree has a folder around it, so that what a call leaves beside the tree is found too.
        self._base = os.path.realpath(tempfile.mkdtemp(prefix=PREFIX))
        self.path = Path(self._base, _TOP)
        self._top = f"{self.path}/"
        # By path in the tree, whose top is the empty one. A file has its version.
        self.files: dict[str, str] = {}
        self._folders: set[str] = set()
        self._marks: dict[str, tuple[int, ...]] = {}
        self._base_mark = _mark(os.lstat(self._base))

    def close(self) -> None:
        with suppress(OSError):
            if self._base:
                _remove(self._base)

    def show(self, tree: VersionedTree) -> list[str]:
        """Makes `path` hold this tree and nothing else. Returns the files that could not be had or written."""
        if self._writable:
            self._repair()
        lacking = sorted(self._change_to(tree, tree.versions()))
        self._level()
        return lacking

    def _repair(self) -> None:
        """Removes and forgets all that is not as it was left."""
        if not os.path.lexists(self._base) or _mark(os.lstat(self._base)) != self._base_mark:
            self._reset()
        whole, pending = set(), [self._base]
        while pending:
            with os.scandir(pending.pop()) as listing:
                entries = list(listing)
            for entry in entries:
                name = entry.path[len(self._top) :] if f"{entry.path}/".startswith(self._top) else None
                if name is None or _mark(entry.stat(follow_symlinks=False)) != self._marks.get(name):
                    _remove(entry.path)
                    continue
                whole.add(name)
                if name in self._folders:
                    pending.append(entry.path)
        for name in self._marks.keys() - whole:
            self.files.pop(name, None)
            self._folders.discard(name)

    def _change_to(self, tree: VersionedTree, wanted: Mapping[str, str]) -> Iterator[str]:
        folders = _folders_of(wanted)
        for name in self.files.keys() - wanted.keys():
            Path(self._top + name).unlink()
            del self.files[name]
        for name in sorted(self._folders - folders, reverse=True):
            Path(self._top + name).rmdir()
            self._folders.remove(name)
        changed = [name for name, version in wanted.items() if self.files.get(name) != version]
        for name in sorted([*(folders - self._folders), *changed]):
            try:
                if name in folders:
                    Path(self._top + name).mkdir()
                    self._folders.add(name)
                else:
                    self._write(name, tree.read(name))
                    self.files[name] = wanted[name]
            except OSError as error:
                if not isinstance(error, FileNotFoundError) and error.errno != errno.ENAMETOOLONG:
                    raise
                if self.files.pop(name, None):
                    Path(self._top + name).unlink()
                if name in wanted:
                    yield name

    def _write(self, name: str, data: bytes) -> None:
        """In place, so that the file keeps its inode and its time of birth."""
        with open(self._top + name, "r+b" if name in self.files else "wb") as file:  # noqa: PTH123
            file.write(data)
            file.truncate()

    def _level(self) -> None:
        """Setting a time sets the time of change too, which so follows the order of the names and nothing else."""
        names, times = sorted([*self._folders, *self.files]), (FILE_TIME, FILE_TIME)
        top = os.open(self._top, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in names:
                os.utime(name or ".", times, dir_fd=top)
            os.utime(self._base, times)
            if self._writable:
                last = os.lstat(self._base).st_ctime_ns
                self._marks = {name: _mark(os.lstat(name or ".", dir_fd=top)) for name in names}
                self._let_pass(last)
        finally:
            os.close(top)

    def _let_pass(self, moment: int) -> None:
        """A file system's clock moves in steps, and a change within the same step would leave no trace."""
        for _ in range(2000):
            os.utime(self._base, (FILE_TIME, FILE_TIME))
            if os.lstat(self._base).st_ctime_ns != moment:
                return
            time.sleep(0.001)
