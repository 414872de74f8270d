"""What a source says about a fix, before any repository has been asked."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path

from vuleval.core.records import Skipped
from vuleval.languages.c.mentions import names_in


@dataclass(frozen=True)
class Claim:
    """`repo` is normalised. `revision` is a hash, a short hash or a tag. A `mined` claim rests on a message alone."""

    repo: str
    revision: str
    cves: tuple[str, ...] = ()
    cwes: tuple[str, ...] = ()
    mined: bool = False
    # An advisory links to the commit, perhaps only as the release that holds the fix.
    advised: bool = False
    # The commit is older than this, as the advisory already linked to it.
    before: datetime | None = None


@dataclass(frozen=True)
class Description:
    """What an advisory says of a CVE, whichever commit fixed it."""

    cve: str
    cwes: tuple[str, ...]
    prose: str
    # The functions and files that are listed as affected.
    places: frozenset[str]

    @cached_property
    def names(self) -> frozenset[str]:
        """Of functions and files. Finding them is slow, and most of a database is about other projects."""
        return self.places | names_in(self.prose)


@dataclass
class SourceClaims:
    """Commits that sources name as fixes, and repositories whose messages are to be mined for more."""

    claims: list[Claim] = field(default_factory=list)
    to_mine: list[str] = field(default_factory=list)
    # Records of a source that name no commit to look for.
    skipped: list[Skipped] = field(default_factory=list)
    descriptions: list[Description] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # All that each source says by itself, under its path if it is a file or a folder.
    by_source: dict[str | Path, "SourceClaims"] = field(default_factory=dict)

    @property
    def repos(self) -> list[str]:
        return list(dict.fromkeys([*(claim.repo for claim in self.claims), *self.to_mine]))

    def by_repo(self) -> dict[str, list[Claim]]:
        grouped: dict[str, list[Claim]] = {}
        for claim in self.claims:
            grouped.setdefault(claim.repo, []).append(claim)
        return grouped
