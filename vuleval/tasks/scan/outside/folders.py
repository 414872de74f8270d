"""A user's source folder as a tree. It is only read: a program that scans it gets a copy."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import opaque_id
from vuleval.languages.c.paths import language_of
from vuleval.system.files.decoding import decode


class FolderTree:
    """As in a commit, links and `.git` are left out. So are the folders `apart`. `path` may also be one file."""

    def __init__(self, path: Path, apart: Collection[Path] = ()) -> None:
        self.root = (path if path.is_dir() else path.absolute().parent).resolve()
        self.id = opaque_id("folder", str(self.root))
        # Why a file or a folder could not be read, by its path.
        self.unreadable: dict[str, str] = {}
        found = self._listed({each.resolve() for each in apart}) if path.is_dir() else [self.root / path.name]
        self._files = {self._name(file): file for file in sorted(found)}
        # One tree has no other to share files with, so a file's path may stand for its content.
        self._versions = {name: opaque_id(name) for name, file in self._files.items() if self._opens(name, file)}
        if not any(map(language_of, self._versions)):
            unread = f" that can be read ({min(self.unreadable.values())})" if self.unreadable else ""
            raise VulevalError(f"no C or C++ file in {path}{unread}. Give a folder of sources, or a checkout.")

    def _name(self, path: Path) -> str:
        return decode(os.fsencode(path.relative_to(self.root).as_posix()))

    def _listed(self, apart: Collection[Path]) -> Iterable[Path]:
        def note(error: OSError) -> None:
            self.unreadable[self._name(Path(error.filename))] = str(error.strerror)

        for folder, folders, names in os.walk(self.root, onerror=note):
            folders[:] = [name for name in folders if name != ".git" and Path(folder, name) not in apart]
            paths = (Path(folder, name) for name in names if name != ".git")
            # A pipe would never answer. What cannot even be looked at is kept, and is reported when it is opened.
            yield from (path for path in paths if not os.access(folder, os.X_OK) or _is_regular(path))

    def _opens(self, name: str, file: Path) -> bool:
        try:
            file.open("rb").close()
        except OSError as error:
            self.unreadable[name] = str(error.strerror)
        return name not in self.unreadable

    def on_disk(self, path: str) -> Path | None:
        return self._files.get(path)

    def versions(self) -> Mapping[str, str]:
        return self._versions

    def paths(self) -> Sequence[str]:
        return list(self._versions)

    def read(self, path: str) -> bytes:
        try:
            return self._files[path].read_bytes()
        except OSError as error:
            self.unreadable[path] = str(error.strerror)
        except KeyError:
            pass
        raise FileNotFoundError(path)

    def export(self, folder: Path, paths: Iterable[str] | None = None) -> None:
        for path in self.paths() if paths is None else paths:
            with suppress(FileNotFoundError):
                data = self.read(path)
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(data)


def _is_regular(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()
