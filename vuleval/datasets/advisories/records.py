"""What one advisory says, whatever its format."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from vuleval.system.git.remotes import split_commit_url

_INTRODUCED = re.compile(
    r"(?i)\b(?:introduced|regressed|regression)\s+(?:\w+\s+){0,2}?(?:in|by|with|since)\s+(?:commit\s+)?"
    r"(?:https?://\S*?[/=])?([0-9a-f]{7,64})\b"
)


@dataclass
class Advisory:
    id: str
    cves: tuple[str, ...] = ()
    cwes: tuple[str, ...] = ()
    withdrawn: bool = False
    # (repository, revision) of each commit that may be the fix.
    commits: list[tuple[str, str]] = field(default_factory=list)
    # Hashes that the advisory names as the cause, however it also links to them.
    introducing: set[str] = field(default_factory=set)

    @property
    def fixes(self) -> list[tuple[str, str]]:
        """Each once, by its longest hash."""
        named = sorted(set(self.commits))
        return [
            (repo, revision)
            for repo, revision in named
            if not any(_same_commit(revision, cause) for cause in self.introducing)
            and not any(repo == other and longer != revision and longer.startswith(revision) for other, longer in named)
        ]


def _same_commit(first: str, second: str) -> bool:
    return min(len(first), len(second)) >= 7 and (first.startswith(second) or second.startswith(first))


def dig(value: Any, *path: str) -> list[Any]:
    """Every value at a path of keys, through lists at any depth. Advisories leave out, null and mask fields freely."""
    if isinstance(value, list):
        return [found for item in value for found in dig(item, *path)]
    if not path:
        return [] if value is None else [value]
    return dig(value.get(path[0]), *path[1:]) if isinstance(value, dict) else []


def texts(value: Any, *path: str) -> list[str]:
    return [found for found in dig(value, *path) if isinstance(found, str)]


def cves_in(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({found.upper() for name in names for found in re.findall(r"(?i)CVE-\d{4}-\d{4,}", name)}))


def cwes_in(names: Iterable[str]) -> tuple[str, ...]:
    numbers = {int(found) for name in names for found in re.findall(r"(?i)\bCWE-(\d{1,9})\b", name)}
    return tuple(f"CWE-{number}" for number in sorted(numbers))


def commits_in(urls: Iterable[str]) -> list[tuple[str, str]]:
    """Links are often cut out of prose, punctuation and all. One to a tag or a branch names a release, not a fix."""
    links = (split_commit_url(url.strip().rstrip(".,;:)]>'\"")) for url in urls)
    return [link for link in links if link and re.fullmatch(r"[0-9a-f]{6,64}", link[1])]


def introduced_in(descriptions: Iterable[str]) -> set[str]:
    return {found.lower() for text in descriptions for found in _INTRODUCED.findall(text)}
