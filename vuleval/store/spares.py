"""Second copies of the small files that a dataset cannot be built again without."""

import itertools
from collections.abc import Callable
from pathlib import Path

from vuleval.store.atomic import copy_file
from vuleval.store.manifests import DamagedError


def spare_of(path: Path) -> Path:
    return path.parent / ".cache" / "spares" / path.name


def keep_spare(path: Path) -> None:
    spare = spare_of(path)
    if not spare.exists() or spare.read_bytes() != path.read_bytes():
        copy_file(path, spare)


def set_aside(path: Path) -> Path:
    """A file that is not as we wrote it may hold someone's work."""
    names = (path.with_name(f"{path.name}.changed-{number}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))


def _is_whole(path: Path, read: Callable[[Path], object]) -> bool:
    try:
        read(path)
    except DamagedError:
        return False
    return True


def mend(path: Path, read: Callable[[Path], object], warn: Callable[[str], None]) -> None:
    """Whichever copy `read` finds whole replaces the other. The caller holds the dataset's lock."""
    spare = spare_of(path)
    if path.exists() and _is_whole(path, read):
        keep_spare(path)
    elif spare.exists() and _is_whole(spare, read):
        fault = f"was damaged, and is kept as {set_aside(path).name}" if path.exists() else "was missing"
        copy_file(spare, path)
        warn(f"{path} {fault}. Its spare copy is back in its place.")
