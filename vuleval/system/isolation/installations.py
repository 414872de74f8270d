"""Finds the files and folders that programs need in order to start: interpreters, libraries and the links to them."""

import json
import os
import re
import site
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/etc/resolv.conf", "/nix/store")
_BINS = ("bin", "sbin", "shims", "condabin")
# One of these makes a folder an installation, which is needed whole: a virtual environment, conda, pyenv or Homebrew.
_MARKERS = ("pyvenv.cfg", "conda-meta", "shims", "Cellar")
# Of any other folder with a `bin`, such as a home folder, only these are.
_BESIDE_BIN = ("lib", "lib64", "libexec", "share", "include")
# In the second form, pip starts an interpreter whose path is long or has a space.
_INTERPRETER = re.compile(rb"""#!/bin/sh\n'''exec' ["']?(/[^\n]*?)["']? "\$0"|#![ \t]*(/\S+)""")
_MOST_LINKS = 40


class Needs:
    """`paths` are real, and `links` lead to them. No folder is taken on a guess if it holds one of `private`."""

    def __init__(self, private: Collection[Path]) -> None:
        self.paths: set[Path] = set()
        self.links: dict[Path, str] = {}
        self._holders = {folder for path in (*private, Path.home().resolve()) for folder in (path, *path.parents)}
        self._seen: set[Path] = set()
        for name in _SYSTEM:
            self.add(Path(name))
        self._system = tuple(f"{path}/" for path in self.paths)
        self.add(Path(site.getuserbase(), "lib"))
        # A relative entry counts from the folder in which a call starts, which is the code under test.
        for variable, add in (("PATH", self._add_bin), ("LD_LIBRARY_PATH", self.add), ("PYENV_ROOT", self.add)):
            for folder in filter(Path.is_absolute, map(Path, os.environ.get(variable, "").split(os.pathsep))):
                add(folder)

    def add(self, path: Path) -> Path | None:
        """With each link on the way to it. Returns its real path, if it exists."""
        real, left, links = Path("/"), list(reversed(path.absolute().parts)), dict[Path, str]()
        if not os.path.exists(path):  # noqa: PTH110 (Path raises where a folder may not be entered)
            return None
        while left and len(links) < _MOST_LINKS:
            step = real.parent if (name := left.pop()) == ".." else real / name
            if step.is_symlink():
                links[step] = str(target := step.readlink())
                left += reversed(target.parts)
            else:
                real = step
        self.links |= links
        self.paths.add(real)
        return real

    def add_declared(self, path: Path) -> None:
        """A file with what runs it, or a folder with all that its links lead to."""
        if (real := self.add(path)) and real.is_file():
            self._add_program(path)
        elif real and real not in self._seen:
            self._seen.add(real)
            for parent, folders, files in os.walk(real):
                for link in filter(os.path.islink, (Path(parent, name) for name in (*folders, *files))):
                    self.add_declared(link)

    def _add_program(self, path: Path) -> None:
        if not (real := self.add(path)) or path in self._seen:
            return
        self._seen.add(path)
        for folder in (path.parent, real.parent):
            if folder.name in _BINS:
                self._add_bin(folder)
        with suppress(OSError):
            if real.is_file():
                with real.open("rb") as file:
                    if found := _INTERPRETER.match(file.read(1024)):
                        self._add_program(Path(os.fsdecode(found[1] or found[2])))

    def _add_bin(self, folder: Path) -> None:
        if not (real := self.add(folder)) or real / "*" in self._seen:
            return
        self._seen.add(real / "*")
        if real.name in _BINS:
            self._add_installation(real.parent)
        is_system = f"{real}/".startswith(self._system)
        with suppress(OSError), os.scandir(real) as entries:
            for entry in entries:
                if entry.is_symlink():
                    target = Path(os.path.realpath(entry.path))
                    if is_system and str(target).startswith(self._system):
                        continue
                    # A program that is linked into PATH, as from /opt, keeps its other files beside it.
                    if target.parent not in self._holders and os.path.isfile(target):  # noqa: PTH113
                        self.add(target.parent)
                elif is_system and real != Path("/usr/local/bin"):
                    continue
                if os.path.isfile(entry.path):  # noqa: PTH113
                    self._add_program(Path(entry.path))

    def _add_installation(self, top: Path) -> None:
        is_whole = top not in self._holders and any(os.path.lexists(top / name) for name in _MARKERS)
        for path in [top] if is_whole else (top / name for name in (*_BESIDE_BIN, *_MARKERS)):
            self.add(path)
        if is_whole:
            # pyenv's versions may be links to installations elsewhere.
            for version in top.glob("versions/*"):
                self.add(version)
        with suppress(OSError):
            if home := re.search(r"(?m)^home *= *(/.*)$", (top / "pyvenv.cfg").read_text(errors="replace")):
                self._add_bin(Path(home[1].strip()))
        # A package that was installed with `pip install -e` stays in its project's folder.
        for record in top.glob("lib/python3*/site-packages/*.dist-info/direct_url.json"):
            with suppress(OSError, ValueError, LookupError):
                origin = json.loads(record.read_bytes())
                if origin["dir_info"]["editable"] and not record.parent.name.startswith("vuleval-"):
                    self.add(Path(unquote(urlsplit(origin["url"]).path)))
