"""Writes that are whole or absent, whenever the process ends."""

import errno
import itertools
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# The leading dot hides these from every listing of ours, and from pandas when it reads a folder.
TEMPORARY = ".tmp-"
REPLACED = ".old-"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _sibling(path: Path) -> Path:
    return path.with_name(TEMPORARY + uuid.uuid4().hex[:12])


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """A failed write does not say which file it was for, and the user needs to know which disk is full."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            # Of nested writes, the outermost has the name that the user knows.
            ours = error.filename is None or Path(error.filename).is_relative_to(path.parent)
            raise OSError(error.errno, os.strerror(error.errno), str(path) if ours else error.filename) from None
        raise


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """A path to write, which replaces `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = _sibling(path)
    try:
        with naming(path):
            yield temporary
            with temporary.open("rb") as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """An empty folder to fill, which replaces `path` if the block ends well."""
    # The old folder keeps its name, so that it can be put back after a kill between the two renames.
    temporary, old = _sibling(path), path.with_name(f"{REPLACED}{uuid.uuid4().hex[:12]}-{path.name}")
    try:
        with naming(path):
            temporary.mkdir(parents=True)
            yield temporary
        with suppress(FileNotFoundError):
            path.rename(old)
        try:
            temporary.rename(path)
        except OSError as error:
            # Another process has just finished the same work.
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        shutil.rmtree(temporary, ignore_errors=True)
        if old.exists():
            # Under its own name, a half-removed folder might be put back.
            shutil.rmtree(old.rename(_sibling(path)), ignore_errors=True)


def set_aside(path: Path) -> Path:
    """A file that is not as we wrote it may hold someone's work."""
    names = (path.with_name(f"{path.name}.changed-{number}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))


def copy_file(source: Path, path: Path) -> None:
    with atomic_file(path) as temporary:
        shutil.copyfile(source, temporary)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
