"""What a partial clone lacks, and who has it. Nothing here makes git try the network."""

import os
import re
import subprocess
from collections.abc import Iterable
from typing import NamedTuple

from vuleval.system.git.places import store_of
from vuleval.system.git.repository import Repository


class Remote(NamedTuple):
    name: str
    url: str


def settings_of(repository: Repository) -> dict[str, str]:
    entries = os.fsdecode(repository.output("config", "--list", "-z")).split("\0")
    return dict(entry.partition("\n")[::2] for entry in entries)


def promisor(repository: Repository) -> Remote | None:
    """The remote that has what a partial clone lacks. None for any other repository."""
    if store_of(repository.git_dir) == repository.git_dir and not repository.is_in_part:
        return None
    settings = settings_of(repository)
    promising = (re.fullmatch(r"remote\.(.+)\.promisor", key) for key, value in settings.items() if value != "false")
    for name in (*(found[1] for found in promising if found), settings.get("extensions.partialclone")):
        if name and (url := settings.get(f"remote.{name}.url")):
            return Remote(name, url if ":" in url else str(repository.path.absolute() / url))
    return None


def absent(repository: Repository, names: Iterable[str]) -> list[str]:
    """Of these ids, in their order. Asked about one that a partial clone lacks, git searches all it has and dies."""
    left = dict.fromkeys(f"{name}\n".encode() for name in names)
    listing = "cat-file", "--batch-all-objects", "--unordered", "--buffer", "--batch-check=%(objectname)"
    with repository.start(*listing, stderr=subprocess.DEVNULL) as git:
        for line in git.stdout or ():
            left.pop(line, None)
    return [line.decode().strip() for line in left]


def _absent_under(repository: Repository, *options: str, given: Iterable[str] = ()) -> list[str]:
    listing = repository.output("rev-list", "--objects", "--quiet", "--missing=print", *options, given=given)
    return re.findall(r"\?(\w+)", listing.decode())


def absent_folders(repository: Repository, commits: Iterable[str]) -> list[str]:
    """The topmost that the trees of these commits lack."""
    return _absent_under(repository, "--filter=blob:none", "--no-walk", "--stdin", given=commits)


def is_complete(repository: Repository) -> bool:
    return not _absent_under(repository, "--all")
