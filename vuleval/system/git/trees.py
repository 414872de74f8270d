"""A commit's files for methods that want the whole project, with nothing that leads to its history."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from vuleval.core.hashing import opaque_id
from vuleval.system.git.repository import MissingFolder, MissingObjectError, Repository, empty_tree


def _can_check_out(path: str) -> bool:
    """Git stores names that it would refuse to."""
    return {"", ".", "..", ".git"}.isdisjoint(path.lower().split("/"))


class Trees:
    """The open repositories behind source trees, which any thread may read. `locate` finds a repository's folder."""

    def __init__(self, locate: Callable[[str], Path]) -> None:
        self._locate = locate
        self._open: dict[str, Repository] = {}
        self._last: dict[str, tuple[str, dict[str, str]]] = {}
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
        """From the repository's last listing and what differs, as the next tree is usually a few files away."""
        with self._lock:
            repository = self._repository(repo)
            tree = found.tree if (found := repository.commit(commit)) else "0" * len(commit)
            last_tree, last = self._last.get(repo) or (empty_tree(commit), {})
            files, made = dict(last), {}
            for change in repository.differences(last_tree, tree):
                if isinstance(change, MissingFolder):
                    raise MissingObjectError(f"{repo} lacks part of {commit}. Fetch its full history.", change.tree)
                if change.new_path and change.new_blob and _can_check_out(change.new_path):
                    made[change.new_path] = change.new_blob
                elif change.old_path:
                    files.pop(change.old_path, None)
            files = files | made if made.keys() <= files.keys() else dict(sorted((files | made).items()))
            self._last[repo] = tree, files
            return files

    def read(self, repo: str, blob: str) -> bytes:
        with self._lock:
            return self._repository(repo).read(blob)


class GitTree:
    """`patch` has the files that differ from the commit's, and None for those that are gone."""

    def __init__(
        self, trees: Trees, repo: str, commit: str, patch: Mapping[str, bytes | None] | None = None, name: str = ""
    ) -> None:
        self._trees, self._repo, self._commit = trees, repo, commit
        self._patch = {path: data for path, data in (patch or {}).items() if _can_check_out(path)}
        # As git would name them, since a later commit often has the same file.
        self._named = {
            path: hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()
            for path, data in self._patch.items()
            if data is not None
        }
        self.id = name or opaque_id("tree", commit)

    def versions(self) -> Mapping[str, str]:
        files = self._trees.files(self._repo, self._commit)
        if self._patch:
            files = files | self._named
            for path in self._patch.keys() - self._named.keys():
                files.pop(path, None)
        return files

    def paths(self) -> Sequence[str]:
        return list(self.versions())

    def read(self, path: str) -> bytes:
        if (patched := self._patch.get(path)) is not None:
            return patched
        with suppress(KeyError, MissingObjectError):
            if path not in self._patch:
                return self._trees.read(self._repo, self._trees.files(self._repo, self._commit)[path])
        raise FileNotFoundError(path)

    def export(self, folder: Path, paths: Iterable[str] | None = None) -> None:
        for path in self.paths() if paths is None else paths:
            try:
                data = self.read(path)
            except FileNotFoundError:
                continue
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(data)
