"""Finds fixes by their commit messages. A message is weak evidence, so each must also change a function."""

from collections import Counter
from collections.abc import Iterator, Sequence

from vuleval.core.hashing import digest
from vuleval.datasets.claims import Claim
from vuleval.datasets.functions.slicing import Summarise, slice_fix
from vuleval.datasets.sources.merges import main_line, merges_backwards
from vuleval.datasets.sources.messages import fixed_cves, reverted_commits
from vuleval.languages.c.tokens import tokens
from vuleval.store.tables import Row
from vuleval.system.git.repository import Repository

REVERTED = "reverted later"
BACKPORT = "same change as an earlier fix"
MERGE = "merge of an earlier fix"


def _undone(repository: Repository) -> dict[str, str]:
    """Commit to the revert that undid it for good."""
    undone: dict[str, str] = {}
    # Newest first, so that a revert which was itself reverted is known to have no effect.
    for revert, message in reversed(list(repository.search_messages("reverts commit"))):
        for target in map(repository.commit, () if revert in undone else reverted_commits(message)):
            if target:
                undone[target.id] = revert
    return undone


def _edit(functions: Sequence[Row]) -> str:
    """What a fix takes out of and puts into each function, which a backport shares with its original."""
    edits = []
    for function in functions:
        if function["label"]:
            before, after = Counter(tokens(function["code"])), Counter(tokens(function["fixed_code"] or ""))
            edits.append(digest([function["name"], before - after, after - before]))
    return digest(sorted(edits))


def candidates(repository: Repository, repo: str) -> list[Claim]:
    """Commits whose message claims to fix a CVE, oldest first."""
    found = repository.search_messages("CVE[^0-9a-z]{0,3}[0-9]{4}")
    return [Claim(repo, commit, cves, mined=True) for commit, message in found if (cves := fixed_cves(message))]


def to_slice(repository: Repository, rows: Sequence[Row]) -> list[Row]:
    """The candidates whose files `judge` may read. A merge of the main branch into another changes very many."""
    merges = [it for row in rows if (it := repository.commit(row["revision"])) and len(it.parents) > 1]
    main = main_line(repository) if merges else set()
    backwards = {merge.id for merge in merges if merges_backwards(merge, rows[0]["repo"], main)}
    return [row for row in rows if row["reason"] is None and row["commit"] not in backwards]


def judge(repository: Repository, rows: list[Row], summarise: Summarise, include_tests: bool) -> Iterator[Row]:
    """Each candidate's row of `claims.parquet`, with the reason if it is no fix of its own."""
    undone, main = _undone(repository), main_line(repository)
    earlier: dict[tuple[str, str], str] = {}
    fixed: set[str] = set()
    for row in rows:
        commit, cves = repository.commit(row["revision"]), row["cves"]
        if commit and len(commit.parents) > 1 and merges_backwards(commit, row["repo"], main):
            # It is skipped with the dataset's other merges, and must not stand in for the merge that brings the fix.
            yield row
            continue
        if commit and len(commit.parents) > 1 and fixed.issuperset(cves):
            # It repeats the fix, along with whatever else was on the branch.
            row["reason"] = MERGE
        if row["reason"] is None and row["commit"] in undone:
            row |= {"reason": REVERTED, "detail": f"by {undone[row['commit']]}"}
        if row["reason"] is None:
            found = slice_fix(repository, summarise, row | {"fix_id": ""}, include_tests)
            edit = _edit(found.functions)
            if not found.functions:
                row["reason"] = found.skipped[-1].reason
            elif all((cve, edit) in earlier for cve in cves):
                row |= {"reason": BACKPORT, "detail": earlier[cves[0], edit]}
            else:
                earlier = {(cve, edit): row["commit"] for cve in cves} | earlier
                fixed.update(cves)
        yield row
