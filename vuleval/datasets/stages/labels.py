"""The part of `slice` that sorts the vulnerable labels into tiers. It is cached apart, as advisories change only it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import groupby
from typing import Any

from vuleval.core.choices import DOUBTFUL, TRUSTED
from vuleval.core.hashing import digest, file_digest
from vuleval.core.resources import configs_dir
from vuleval.datasets.repositories import locate
from vuleval.datasets.sources.catalogue import described_names
from vuleval.datasets.sources.resolving import DESCRIBED
from vuleval.datasets.stages.runner import Stage
from vuleval.datasets.study import Study
from vuleval.datasets.tiers.signs import FixStory
from vuleval.datasets.tiers.trust import rules, tiers_of
from vuleval.store import schemas
from vuleval.store.artifacts import Artifact, Key, Output
from vuleval.store.tables import Row, read_rows
from vuleval.system.git.repository import MissingObjectError, Repository
from vuleval.system.git.transfers import UnreachableError
from vuleval.system.workers.pool import run_tasks

VERSION = 1
_FIXES_PER_TASK = 32
_COLUMNS = ["function_id", "fix_id", "path", "name", "code", "fixed_code", "sole_change"]


def stories(study: Study, fixes: Artifact, functions: Artifact) -> Iterator[FixStory]:
    """Of each fix that changes a function. This reads its message from the clone."""
    changed = defaultdict(list)
    for row in read_rows(functions.path("functions"), _COLUMNS, ("label", [1])):
        changed[row["fix_id"]].append(row)
    named = defaultdict(list, described_names())
    for claim in study.dataset.read_claims():
        if claim["reason"] == DESCRIBED:
            named[claim["cves"][0]] += claim["detail"].split()
    listed = [fix for fix in read_rows(fixes.path("fixes")) if fix["fix_id"] in changed]
    commits_of = Counter(cve for fix in listed for cve in fix["cves"])
    for repo, own in groupby(listed, lambda fix: fix["repo"]):
        with Repository(locate(repo, offline=True)) as repository:
            for fix in own:
                if not (commit := repository.commit(fix["commit"])):
                    raise MissingObjectError(f"{repo} lacks {fix['commit']}.")
                names = {name for cve in fix["cves"] for name in named[cve]}
                commits = min((commits_of[cve] for cve in fix["cves"]), default=1)
                yield FixStory(changed[fix["fix_id"]], commit.message, len(commit.parents) > 1, names, commits)


def _tiers(some: list[FixStory]) -> list[Row]:
    return [row for story in some for row in tiers_of(story)]


def _build(study: Study, fixes: Artifact, functions: Artifact, output: Output) -> Mapping[str, Any]:
    told = list(stories(study, fixes, functions))
    tasks = [(told[at : at + _FIXES_PER_TASK],) for at in range(0, len(told), _FIXES_PER_TASK)]
    parts: dict[int, list[Row]] = {}
    with study.progress.task("labels", len(told)) as advance:
        for position, found in run_tasks(_tiers, tasks, study.jobs):
            parts[position] = found
            advance(len(tasks[position][0]))
    rows = [row for position in sorted(parts) for row in parts[position]]
    output.write("labels", schemas.TIERS, rows)
    return {tier: sum(row["tier"] == tier for row in rows) for tier in (TRUSTED, DOUBTFUL)}


def tiered(study: Study, fixes: Artifact, functions: Artifact) -> Artifact | None:
    """None if they are still to be worked out and a clone is not at hand. The caller holds the dataset."""
    inputs = {"fixes": fixes.digest("fixes"), "functions": functions.digest("functions")}
    built_in = {"rules": digest(rules()), "names": file_digest(configs_dir() / "catalogue" / "names.csv")}
    stage = Stage(study, Key("labels", VERSION, inputs, {"names": fixes.summary.get("names")}, built_in))
    try:
        artifact = stage.cached or stage.create(partial(_build, study, fixes, functions))
    except (UnreachableError, MissingObjectError) as error:
        study.note_once("no tiers", f"labels: no tiers, as they need the fixes' messages. {error}")
        return None
    words = ", ".join(f"{artifact.summary[tier]:,} {tier}" for tier in (TRUSTED, DOUBTFUL))
    stage.show(artifact, {"labels": "labels.parquet"}, words)
    return artifact
