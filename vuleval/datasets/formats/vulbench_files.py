"""VulBench's folders: read from a checkout or an archive, or fetched at the pinned commit."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from vuleval.core.errors import VulevalError
from vuleval.core.resources import user_cache_dir
from vuleval.store.atomic import atomic_folder
from vuleval.system.files.archives import Member
from vuleval.system.files.decoding import decode

REPOSITORY = "https://github.com/Hustcw/VulBench"
COMMIT = "85270f53a810829fba1800a9219fe228ab112bfb"

_WANTED = re.compile(r"((?:.*?/)??)((?:ctf|magma|big-vul|devign|d2a)/.+/[^/]+\.(?:c|json)|ctf-raw-binary/.+)")
_META = "meta_data.json"
_REMEDY = "Get a whole copy of VulBench."

Fact = TypeVar("Fact")


@dataclass
class Folder:
    """`path` counts from the benchmark's `data` folder, and `place` is for messages."""

    path: str
    place: str
    files: dict[str, bytes] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def has(self, name: str) -> bool:
        return name in self.files

    def inside(self, name: str) -> list["Folder"]:
        """The folders in the subfolder `name`, by their names."""
        found: dict[str, Folder] = {}
        for path, data in self.files.items():
            head, *rest = path.split("/", 2)
            if head == name and len(rest) == 2:
                own = f"{name}/{rest[0]}"
                found.setdefault(own, Folder(f"{self.path}/{own}", f"{self.place}/{own}")).files[rest[1]] = data
        return [found[own] for own in sorted(found)]

    def data(self, name: str) -> bytes:
        if name not in self.files:
            raise VulevalError(f"{self.place}/{name} is missing. {_REMEDY}")
        return self.files[name]

    def text(self, name: str) -> str:
        """A checkout on Windows gives the same text as any other."""
        return decode(self.data(name)).removeprefix("\ufeff").replace("\r\n", "\n")

    @cached_property
    def _facts(self) -> dict[str, Any]:
        try:
            facts = json.loads(self.text(_META))
        except ValueError as error:
            raise VulevalError(f"{self.place}/{_META} is not JSON ({error}). {_REMEDY}") from None
        return facts if isinstance(facts, dict) else {}

    def _bad(self, name: str, what: str) -> VulevalError:
        return VulevalError(f"{self.place}/{_META}: '{name}' is not {what}. {_REMEDY}")

    def fact(self, name: str, kind: type[Fact], default: Fact | None = None) -> Fact:
        value = self._facts.get(name, default)
        if not isinstance(value, kind):
            raise self._bad(name, f"a {kind.__name__}")
        return value

    def types(self) -> list[str]:
        """In the authors' order, which decides the class that a miss counts against."""
        types = self.fact("vulnerability_type", list)
        if not all(isinstance(name, str) for name in types):
            raise self._bad("vulnerability_type", "a list of names")
        return [name.strip() for name in types]

    def addresses(self) -> tuple[int, int]:
        """Of the function's first and last byte."""
        try:
            first, last = (int(text, 16) for text in self.fact("address_range", list))
        except (TypeError, ValueError):
            raise self._bad("address_range", "two hexadecimal addresses") from None
        return first, last


def read_tree(members: Sequence[Member]) -> Folder:
    """The `data` folder, at whatever depth it lies. All of it is a few megabytes."""
    top: Folder | None = None
    for member in members:
        if found := _WANTED.fullmatch(member.name):
            place = member.place.removesuffix(found[2]).rstrip("/")
            top = top or Folder("", place)
            if place != top.place:
                raise VulevalError(f"both {top.place} and {place} hold VulBench's data. Name one of them.")
            with member.open() as stream:
                top.files[found[2]] = stream.read()
    return top or Folder("", "")


def fetch(repository: str = REPOSITORY, commit: str = COMMIT) -> Path:
    """A folder in the user's cache with the commit's data, whatever the branches hold by now."""
    from vuleval.system.git.clones import ensure_clone, update_clone
    from vuleval.system.git.repository import Repository

    folder = user_cache_dir() / "vulbench" / commit
    if folder.is_dir():
        return folder
    clone = ensure_clone(repository, offline=False)
    with Repository(clone) as git:
        at_hand = git.commit(commit) is not None
    if not at_hand:
        update_clone(repository, [commit])
    with Repository(clone) as git, atomic_folder(folder) as unfinished:
        if git.commit(commit) is None:
            raise VulevalError(f"{repository} has no commit {commit}. Name a copy: vuleval import vulbench PATH")
        for path, blob in git.files(commit).items():
            # Git stores names that it would refuse to check out.
            if path.startswith("data/") and _WANTED.fullmatch(path) and ".." not in path.split("/"):
                (unfinished / path).parent.mkdir(parents=True, exist_ok=True)
                (unfinished / path).write_bytes(git.read(blob))
    return folder
