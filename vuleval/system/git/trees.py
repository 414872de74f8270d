"""A commit's files for methods that want the whole project, with nothing that leads to its history."""

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from vuleval.core.hashing import opaque_id
from vuleval.system.git.repository import MissingObjectError, Repository


class Trees:
    """The open repositories behind source trees, which any thread may read. `locate` finds a repository's folder."""

    def __init__(self, locate: Callable[[str], Path]) -> None:
        self._locate = locate
        self._open: dict[str, Repository] = {}
        self._lock = threading.RLock()
        self.files = lru_cache(maxsize=32)(self._files)

    def close(self) -> None:
        with self._lock:
            for repository in self._open.values():
                repository.close()

    def _repository(self, repo: str) -> Repository:
        if repo not in self._open:
            self._open[repo] = Repository(self._locate(repo))
        return self._open[repo]

    def _files(self, repo: str, commit: str) -> dict[str, str]:
        with self._lock:
            files = self._repository(repo).files(commit)
        # Git stores names that it would refuse to check out.
        return {path: blob for path, blob in files.items() if not {"", ".", "..", ".git"} & {*path.lower().split("/")}}

    def read(self, repo: str, blob: str) -> bytes:
        with self._lock:
            return self._repository(repo).read(blob)


class GitTree:
    def __init__(self, trees: Trees, repo: str, commit: str) -> None:
        self._trees, self._repo, self._commit = trees, repo, commit
        self.id = opaque_id("tree", commit)

    def paths(self) -> Sequence[str]:
        return list(self._trees.files(self._repo, self._commit))

    def read(self, path: str) -> bytes:
        try:
            return self._trees.read(self._repo, self._trees.files(self._repo, self._commit)[path])
        except (KeyError, MissingObjectError):
            raise FileNotFoundError(path) from None

    def export(self, folder: Path, paths: Iterable[str] | None = None) -> None:
        for path in self.paths() if paths is None else paths:
            try:
                data = self.read(path)
            except FileNotFoundError:
                continue
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(data)
