"""A workspace's datasets: where their files are, and the settings that each remembers."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from vuleval.core.engines import BUILTIN, engine_id, engine_named
from vuleval.core.errors import UsageError, VulevalError, unknown_name
from vuleval.store.manifests import DamagedError, read_manifest, write_manifest
from vuleval.store.spares import keep_spare, mend, spare_of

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


@contextmanager
def holding(lock: FileLock, on_wait: Callable[[], None]) -> Iterator[None]:
    Path(lock.lock_file).parent.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire(timeout=0.5)
    except Timeout:
        on_wait()
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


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
        self._settings_file = self.data_dir / _SETTINGS
        self.lock = FileLock(self.data_dir / ".lock")

    @property
    def exists(self) -> bool:
        return self._settings_file.is_file() or spare_of(self._settings_file).is_file()

    @property
    def is_imported(self) -> bool:
        return self.import_dir.is_dir() or "import" in self.settings

    @property
    def settings(self) -> dict[str, Any]:
        try:
            return _DEFAULTS | (_read_settings(self._settings_file) if self.exists else {})
        except DamagedError:
            with suppress(DamagedError):
                return _DEFAULTS | _read_settings(spare_of(self._settings_file))
            raise

    def mend_settings(self, warn: Callable[[str], None]) -> None:
        mend(self._settings_file, _read_settings, warn)

    def remember(self, **changes: Any) -> None:
        with holding(self.lock, lambda: None):
            settings = self.settings
            if settings | changes != settings or not self.exists:
                settings |= changes
                settings["engine"] = engine_id(settings["engine"])
                write_manifest(self._settings_file, {"settings": settings}, sealed=True)
                keep_spare(self._settings_file)


def dataset_names(workspace: Path) -> list[str]:
    folders = (workspace / "data").glob("*/")
    return sorted(path.name for path in folders if (path / _SETTINGS).exists() or spare_of(path / _SETTINGS).exists())


def find_dataset(workspace: Path, name: str | None) -> DatasetFolder:
    """The named dataset, or the only one. The demo's does not count once the user has one of their own."""
    names = dataset_names(workspace)
    if not names:
        raise VulevalError(
            f"no dataset in {workspace.absolute()}. Run 'vuleval collect' first, or 'vuleval import', or pass -w DIR."
        )
    if name is None:
        own = [found for found in names if found != DEMO_NAME] or names
        if len(own) > 1:
            raise UsageError(f"this workspace has several datasets. Pick one with -d: {', '.join(names)}.")
        name = own[0]
    if name not in names:
        raise unknown_name("dataset", name, names)
    return DatasetFolder(workspace, name)
