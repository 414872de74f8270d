"""Writes that are whole or absent, whenever the process ends, and JSON manifests that show if they still are."""

import errno
import itertools
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import digest
from vuleval.store.schemas import FORMAT_VERSION

# The leading dot hides these from every listing of ours, and from pandas when it reads a folder.
TEMPORARY = ".tmp-"
REPLACED = ".old-"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SEAL = "checksum"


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


def remove_folder(path: Path) -> None:
    """A kill leaves nothing under its name. A link is removed, and never followed."""
    if path.is_symlink():
        path.unlink()
    else:
        shutil.rmtree(path.rename(_sibling(path)))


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


class DamagedError(VulevalError):
    """A stored file is missing or unreadable. A cache answers this by building it again."""


class NewerVersionError(VulevalError):
    """Never taken for damage, so that nothing a later release stored is replaced."""


def check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise NewerVersionError(
            f"{path} has format version {version}, and this vuleval reads up to {FORMAT_VERSION}. Upgrade vuleval."
        )


def write_manifest(path: Path, content: Mapping[str, Any]) -> None:
    """The file holds its own checksum, as a changed digit would leave it valid JSON."""
    plain = json.loads(json.dumps({**content, "format_version": FORMAT_VERSION}, allow_nan=False))
    write_text(path, json.dumps(plain | {_SEAL: digest(plain)[:16]}, indent=1) + "\n")


def read_manifest(path: Path) -> dict[str, Any]:
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        content = json.loads(path.read_bytes())
        check_version(path, int(content["format_version"]))
        if content.pop(_SEAL, None) in (None, digest(content)[:16]):
            return content
    raise DamagedError(f"{path} is missing or damaged. Restore it, or remove it and run the command again.")
