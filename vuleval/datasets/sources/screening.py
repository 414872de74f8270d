"""Rules claims out before their repository is cloned: those that are too old, and advisories' of other languages."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from vuleval.core.dates import date_text
from vuleval.datasets.claims import Claim
from vuleval.datasets.repositories import locate
from vuleval.datasets.sources.catalogue import commit_dates
from vuleval.datasets.sources.messages import is_announcement
from vuleval.languages.c.paths import is_auxiliary, language_of
from vuleval.store.tables import Row
from vuleval.system.git.clones import glance
from vuleval.system.git.downloads import Downloads
from vuleval.system.git.remotes import is_remote
from vuleval.system.git.repository import Commit, MissingFolder, NotDownloadedError, Repository
from vuleval.system.git.transfers import REFUSED, UNREACHABLE, Network, UnreachableError

OLD = "older than --since"
RELEASE = "release commit"
OTHER_FILES = "changes no C or C++ file"
OTHER_PROJECT = "project has no C or C++ code"
RULED_OUT = (OLD, RELEASE, OTHER_FILES, OTHER_PROJECT)

Stored = Mapping[tuple[str, str, bool], Row]


def _verdict(reason: str, detail: str | None, date: datetime | None = None) -> Row:
    """The columns of `claims.parquet` that say why a claim is no fix."""
    return {"commit": None, "parent": None, "date": date, "reason": reason, "detail": detail}


def _too_old(date: datetime) -> Row:
    return _verdict(OLD, f"It was committed on {date:%Y-%m-%d}", date)


def _may_change_c(repository: Repository, parent: Commit, commit: Commit) -> bool:
    return any(
        isinstance(change, MissingFolder) or language_of(change.old_path or change.new_path or "")
        for change in repository.differences(parent.tree, commit.tree)
    )


def _may_hold_c(repository: Repository) -> bool:
    head = repository.commit("HEAD")
    return not head or any(language_of(path) and not is_auxiliary(path) for path in repository.files(head.id))


@dataclass
class Screen:
    """For one `collect`. `stored` are the dataset's claims, whose verdicts need no second download."""

    since: datetime | None
    network: Network
    stored: Stored = field(default_factory=dict)

    @cached_property
    def _catalogued(self) -> dict[str, datetime]:
        return commit_dates()

    @cached_property
    def _held(self) -> set[str]:
        return {row["commit"] for row in self.stored.values() if row["commit"]}

    def is_old(self, date: datetime | None) -> bool:
        return bool(self.since and date and date < self.since)

    def presumed(self, claim: Claim) -> Row | None:
        """Its verdict, as far as that is known without the repository."""
        earlier = self.stored.get((claim.repo, claim.revision, False), {})
        if claim.advised and earlier.get("reason") in (RELEASE, OTHER_FILES, OTHER_PROJECT):
            return _verdict(earlier["reason"], earlier["detail"], earlier["date"])
        if self.since and (date := earlier.get("date") or self._catalogued.get(claim.revision)):
            return _too_old(date) if self.is_old(date) else None
        if claim.before and self.is_old(claim.before):
            return _verdict(OLD, f"Its advisory was last changed before {date_text(claim.before)}")
        return None

    def _seen(
        self, repository: Repository, claims: Iterable[Claim], downloads: Downloads | None = None
    ) -> dict[Claim, Row | None]:
        """The claims on which the repository can decide. None is the verdict of one that is wanted."""
        seen: dict[Claim, Row | None] = {}
        steps = {}
        for claim in claims:
            if not (commit := repository.commit(claim.revision)):
                continue
            if self.is_old(commit.date):
                seen[claim] = _too_old(commit.date)
            elif not claim.advised or not commit.parents:
                seen[claim] = None
            elif is_announcement(commit.message):
                seen[claim] = _verdict(RELEASE, commit.message.strip().partition("\n")[0])
            elif parent := repository.commit(commit.parents[0]):
                steps[claim] = parent, commit
        failure = None
        try:
            if downloads:
                downloads.changed_folders((parent.id, commit.id) for parent, commit in steps.values())
        except UnreachableError as error:
            failure = _verdict(error.reason, str(error))
        for claim, (parent, commit) in steps.items():
            try:
                wanted = _may_change_c(repository, parent, commit)
                seen[claim] = None if wanted else _verdict(OTHER_FILES, None, commit.date)
            except NotDownloadedError:
                seen[claim] = self.presumed(claim) or failure
        return seen

    def _glanced(self, repo: str, claims: Sequence[Claim]) -> dict[Claim, Row | None]:
        # One claim that is known to be wanted takes a clone anyway.
        if any(claim.revision in self._catalogued or not (claim.advised or self.since) for claim in claims):
            return {}
        try:
            with glance(repo, (claim.revision for claim in claims)) as repository:
                seen = self._seen(repository, claims)
                unseen = [claim for claim in claims if claim.advised and claim not in seen]
                if unseen and not _may_hold_c(repository):
                    seen |= dict.fromkeys(unseen, _verdict(OTHER_PROJECT, "Its newest commit has none outside tests"))
                return seen
        except UnreachableError as error:
            # Some servers give whole clones only.
            may_clone = error.reason in (REFUSED, UNREACHABLE)
            return {} if may_clone else dict.fromkeys(claims, _verdict(error.reason, str(error)))

    def ruled_out(self, repo: str, claims: Sequence[Claim], may_glance: bool = True) -> dict[Claim, Row]:
        """Those of one repository's claims that are no use, each with its verdict. It is not cloned."""
        if not claims or not (self.since or any(claim.advised for claim in claims)):
            return {}
        verdicts = {claim: self.presumed(claim) for claim in claims}
        try:
            with Repository(locate(repo, offline=True)) as repository:
                verdicts |= self._seen(repository, claims, Downloads(repository, repo, self.network))
        except UnreachableError:
            undecided = [claim for claim in claims if not verdicts[claim]]
            if undecided and may_glance and is_remote(repo) and not self.network.offline:
                verdicts |= self._glanced(repo, undecided)
        return {claim: verdict for claim, verdict in verdicts.items() if verdict}

    def recent(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows, with the old ones marked. An old one that the dataset has is left out, and so stays as it is."""
        for row in rows:
            if row["reason"] != OLD and not (row["commit"] and self.is_old(row["date"])):
                yield row
            elif (row["commit"] or row["revision"]) not in self._held:
                yield row | _too_old(row["date"]) if row["commit"] else row
