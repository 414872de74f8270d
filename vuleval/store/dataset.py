"""A workspace's datasets: where their files are, and those that the rest is built from.

These are the remembered settings, every commit that a source has claimed for a fix, and which source claimed it.
None can be built again, so each has a spare copy.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from vuleval.core.choices import BUILTIN, engine_id, engine_named
from vuleval.core.errors import UsageError, VulevalError, unknown_name
from vuleval.core.hashing import file_digest
from vuleval.store import schemas
from vuleval.store.atomic import DamagedError, copy_file, read_manifest, set_aside, write_manifest
from vuleval.store.tables import Row, read_rows, read_table, replace_rows

DEFAULT_NAME = "default"
DEMO_NAME = "demo"

_SETTINGS = "dataset.json"
_DEFAULTS: dict[str, Any] = {
    "include_tests": False,
    "engine": BUILTIN,
    "by": "time",
    "protocol": "strict",
    "seed": 0,
    "dates": None,
}


def holding(lock: FileLock, on_wait: Callable[[], None]) -> AbstractContextManager[object]:
    try:
        return lock.acquire(timeout=0.5)
    except Timeout:
        on_wait()
        return lock.acquire()


def _spare_of(path: Path) -> Path:
    return path.parent / ".cache" / "spares" / path.name


def _keep_spare(path: Path) -> None:
    spare = _spare_of(path)
    if not spare.exists() or spare.read_bytes() != path.read_bytes():
        copy_file(path, spare)


def _is_whole(path: Path, read: Callable[[Path], object]) -> bool:
    try:
        read(path)
    except DamagedError:
        return False
    return True


def _mend(path: Path, read: Callable[[Path], object], warn: Callable[[str], None]) -> None:
    """Whichever copy `read` finds whole replaces the other."""
    spare = _spare_of(path)
    if path.exists() and _is_whole(path, read):
        _keep_spare(path)
    elif spare.exists() and _is_whole(spare, read):
        fault = f"was damaged, and is kept as {set_aside(path).name}" if path.exists() else "was missing"
        copy_file(spare, path)
        warn(f"{path} {fault}. Its spare copy is back in its place.")


def _read_settings(path: Path) -> dict[str, Any]:
    if not isinstance(settings := read_manifest(path).get("settings"), dict):
        raise DamagedError(f"{path} is damaged. Restore it, or remove it and run the command again.")
    return settings | {"engine": engine_named(settings.get("engine", BUILTIN))}


class DatasetFolder:
    def __init__(self, workspace: Path, name: str) -> None:
        if not re.fullmatch(r"\w[\w.+-]{0,99}", name):
            raise UsageError(f"'{name}' cannot name a dataset. Use letters, digits, '_', '.', '+' and '-'.")
        self.workspace = workspace.absolute()
        self.name = name
        self.data_dir = self.workspace / "data" / name
        self.results_dir = self.workspace / "results" / name
        # An import's own tables, which nothing can build again once the source is gone.
        self.import_dir = self.data_dir / "import"
        # All that is in these two can be built again.
        self.cache_dir = self.data_dir / ".cache"
        self.shared_cache_dir = self.workspace / "data" / ".cache"
        # No cache: without it, an edit to a file that a user's method reads would go unnoticed.
        self.reads_dir = self.workspace / "data" / ".reads"
        self._settings_file = self.data_dir / _SETTINGS
        self._claims_file = self.data_dir / "claims.parquet"
        self._sources_file = self.data_dir / "sources.json"
        self.lock = FileLock(self.data_dir / ".lock")

    @property
    def exists(self) -> bool:
        return self._settings_file.is_file() or _spare_of(self._settings_file).is_file()

    @property
    def is_imported(self) -> bool:
        return self.import_dir.is_dir() or "import" in self.settings

    @property
    def settings(self) -> dict[str, Any]:
        try:
            return _DEFAULTS | (_read_settings(self._settings_file) if self.exists else {})
        except DamagedError:
            with suppress(DamagedError):
                return _DEFAULTS | _read_settings(_spare_of(self._settings_file))
            raise

    def remember(self, **changes: Any) -> None:
        with self.lock:
            settings = self.settings
            if settings | changes != settings or not self.exists:
                settings |= changes
                settings["engine"] = engine_id(settings["engine"])
                write_manifest(self._settings_file, {"settings": settings})
                _keep_spare(self._settings_file)

    def read_claims(self) -> list[Row]:
        try:
            return read_rows(self._claims_file) if self._claims_file.exists() else []
        except DamagedError:
            remedy = "Remove it and collect the same sources again."
            raise DamagedError(f"{self._claims_file} is damaged. {remedy}") from None

    def write_claims(self, rows: Sequence[Row]) -> None:
        replace_rows(self._claims_file, schemas.CLAIMS, rows)
        _keep_spare(self._claims_file)

    def read_sources(self, warn: Callable[[str], None]) -> list[Row]:
        """What each source said of each claim. It is mended only when needed. The caller holds the lock."""
        _mend(self._sources_file, read_manifest, warn)
        return read_manifest(self._sources_file)["claims"] if self._sources_file.exists() else []

    def write_sources(self, rows: Sequence[Row]) -> None:
        if not self._sources_file.exists() or read_manifest(self._sources_file)["claims"] != rows:
            write_manifest(self._sources_file, {"claims": rows})
            _keep_spare(self._sources_file)

    def claims_digest(self) -> str:
        """Of the file's bytes. That is enough here, as later keys rest on the fixes and not on this."""
        if not self._claims_file.exists():
            raise DamagedError(f"{self._claims_file} is missing. Collect the same sources again.")
        return file_digest(self._claims_file)

    def mend(self, warn: Callable[[str], None]) -> None:
        """Restores the settings and the claims from their spare copies, if need be. The caller holds the lock."""
        _mend(self._settings_file, _read_settings, warn)
        _mend(self._claims_file, partial(read_table, columns=schemas.CLAIMS.names), warn)


def dataset_names(workspace: Path) -> list[str]:
    folders = (workspace / "data").glob("*/")
    return sorted(path.name for path in folders if (path / _SETTINGS).exists() or _spare_of(path / _SETTINGS).exists())


def repositories(workspace: Path) -> set[str]:
    """Those that any of its datasets was collected from."""
    found = set()
    for name in dataset_names(workspace):
        with suppress(DamagedError):
            found |= {row["repo"] for row in DatasetFolder(workspace, name).read_claims() if row["repo"]}
    return found


def find_dataset(workspace: Path, name: str | None) -> DatasetFolder:
    """The named dataset, or `default`, or the only one. The demo's does not count beside one of the user's own."""
    names = dataset_names(workspace)
    if not names:
        raise VulevalError(
            f"no dataset in {workspace.absolute()}. Run 'vuleval collect' first, or 'vuleval import', or pass -w DIR."
        )
    if name is None and DEFAULT_NAME in names:
        name = DEFAULT_NAME
    if name is None:
        own = [found for found in names if found != DEMO_NAME] or names
        if len(own) > 1:
            raise UsageError(f"this workspace has several datasets. Pick one with -d: {', '.join(names)}.")
        name = own[0]
    if name not in names:
        raise unknown_name("dataset", name, names)
    return DatasetFolder(workspace, name)
