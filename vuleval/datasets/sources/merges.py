"""Finds the collected merges that are no fix of their own. The answer does not depend on the order of collecting.

A merge that brings just one collected fix is skipped, and that fix gets its ids. One that brings a collected fix and
other commits is skipped too, so any other fix in it must be listed by its own commit. So is a merge of the main
branch into another branch, which is known by the main branch's history or by git's usual subject.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from vuleval.core.errors import VulevalError
from vuleval.datasets.repositories import locate
from vuleval.languages.c.paths import is_auxiliary, language_of
from vuleval.store.tables import Row
from vuleval.system.git.downloads import Downloads, Step
from vuleval.system.git.repository import Commit, MissingObjectError, Repository
from vuleval.system.git.transfers import Network

BACKWARDS = "merge of the main branch into another"
# Its detail is that fix's commit, which takes over the merge's CVEs and CWEs.
SAME = "merge of a collected fix"
OVERLAPPING = "merge of a collected fix and other changes"

_MAINS = ("main", "master", "trunk")
_TRUNKS = (*_MAINS, "develop", "development", "devel", "dev")
_TRUNK = f"(?P<source>{'|'.join(_TRUNKS)})"
_FROM_TRUNK = re.compile(
    rf"Merge (?:remote[- ]tracking |remote )?(?:branch )?'?(?P<remote>(?:origin|upstream)/)?{_TRUNK}'?"
    r"(?: of (?P<url>\S+))?(?: into '?(?P<target>[^\s']+)'?)?\s*"
)


class _Merge(NamedTuple):
    commit: Commit
    # The commits that it brings to its first parent, less merges and those that change no source file.
    brought: frozenset[str]
    is_backwards: bool


def _says_backwards(subject: str, repo: str) -> bool:
    if not (said := _FROM_TRUNK.fullmatch(subject)):
        return False
    if said["target"] and said["target"] not in (_MAINS if said["source"] in _MAINS else _TRUNKS):
        return True
    # After `git pull` the first parent is the puller's own work. A pull from a contributor's fork is an ordinary merge.
    own = "/".join(repo.lower().split("/")[-2:])
    return bool(said["remote"]) or (said["url"] or "").lower().removesuffix(".git").endswith(own)


def main_line(repository: Repository) -> set[str]:
    """The commits that the main branch has stood at. A work tree's HEAD may be any branch, and so comes last."""
    refs = [f"refs/{place}/{name}" for place in ("heads", "remotes/origin") for name in _TRUNKS]
    refs.append("refs/remotes/origin/HEAD")
    tips = list(filter(repository.commit, refs)) or list(filter(repository.commit, ["HEAD"]))
    return set(repository.history("--first-parent", *tips)) if tips else set()


def merges_backwards(commit: Commit, repo: str, main: set[str]) -> bool:
    """Whether it brings the `main_line` into another branch."""
    by_history = commit.id not in main and not main.isdisjoint(commit.parents[1:])
    return by_history or _says_backwards(commit.message.partition("\n")[0], repo)


def _step(repository: Repository, name: str) -> list[Step]:
    commit = repository.commit(name)
    return [(commit.parents[0], name)] if commit and commit.parents else []


def _changes_source(repository: Repository, name: str) -> bool:
    """A renamed file counts as a deleted one does, so no file need be read."""
    changes = (change for step in _step(repository, name) for change in repository.changes(*step, renames=False))
    return any(language_of(path) and not is_auxiliary(path) for path in filter(None, (c.old_path for c in changes)))


def _merges(repo: str, path: Path, commits: Collection[str], network: Network) -> Iterator[_Merge]:
    with Repository(path) as repository:
        merges = [commit for commit in map(repository.commit, commits) if commit and len(commit.parents) > 1]
        main = main_line(repository) if merges else set()
        forwards = (merge for merge in merges if not merges_backwards(merge, repo, main))
        brought = {it.id: repository.history("--no-merges", it.id, f"^{it.parents[0]}") for it in forwards}
        steps = (step for names in brought.values() for name in names for step in _step(repository, name))
        Downloads(repository, repo, network).changed_folders(steps)
        for merge in merges:
            own = frozenset(name for name in brought.get(merge.id, ()) if _changes_source(repository, name))
            yield _Merge(merge, own, merge.id not in brought)


def _verdicts(merges: Sequence[_Merge], plain: Collection[str]) -> Iterator[tuple[str, Row]]:
    """Smaller fixes go first, so a change belongs to the smallest fix that holds it."""
    fix_of = {commit: commit for commit in plain}
    brought_by = {commit: frozenset([commit]) for commit in plain}
    for commit, brought, is_backwards in sorted(merges, key=lambda m: (len(m.brought), m.commit.date, m.commit.id)):
        others = sorted({fix_of[name] for name in brought if name in fix_of})
        if is_backwards:
            remedy = f"List the fix's own commits, such as {commit.parents[0]}"
            yield commit.id, {"reason": BACKWARDS, "detail": f"Its changes are the main branch's. {remedy}"}
        elif len(others) == 1 and brought_by[others[0]] == brought:
            yield commit.id, {"reason": SAME, "detail": others[0]}
        elif others:
            remedy = "List any other fix that it holds by its own commit"
            yield commit.id, {"reason": OVERLAPPING, "detail": f"It overlaps {', '.join(others)}. {remedy}"}
        else:
            fix_of |= dict.fromkeys(brought, commit.id)
            brought_by[commit.id] = brought


def with_merges_judged(claims: Sequence[Row], network: Network) -> list[Row]:
    """All of a dataset's claims, in order of repository. Those of one that is not at hand stay as they are."""
    fixes = [claim for claim in claims if claim["reason"] in (None, BACKWARDS, SAME, OVERLAPPING)]
    merges: dict[str, _Merge] = {}
    for repo, own in groupby(fixes, lambda claim: claim["repo"]):
        try:
            path = locate(repo, offline=True)
        except VulevalError:
            continue
        # A download that fails is raised, or its merges would pass for fixes.
        with suppress(MissingObjectError):
            merges |= {it.commit.id: it for it in _merges(repo, path, {claim["commit"] for claim in own}, network)}
    plain = {claim["commit"] for claim in fixes if claim["reason"] is None} - merges.keys()
    verdicts = {commit: {"reason": None, "detail": None} for commit in merges}
    verdicts |= _verdicts(list(merges.values()), plain)
    judged = set(map(id, fixes))
    return [claim | verdicts.get(claim["commit"], {}) if id(claim) in judged else claim for claim in claims]
