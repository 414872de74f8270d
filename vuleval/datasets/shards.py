"""Splits a stage into shards that are saved as they finish, so that an interrupted or extended build resumes."""

import shutil
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from vuleval.core.hashing import uniform
from vuleval.datasets.repairs import open_current
from vuleval.datasets.study import Study
from vuleval.store.artifacts import Artifact, Output, create_artifact
from vuleval.store.keys import Key
from vuleval.store.tables import Row
from vuleval.system.workers.pool import run_tasks


@dataclass(frozen=True)
class Shard:
    """`task` goes to another process. `size` is the shard's share of the progress bar."""

    key: Key
    task: Any
    size: int


def runs_of_fixes(fixes: Sequence[Row], mean_size: int) -> Iterator[list[Row]]:
    """Consecutive fixes of one repository. Ids decide where a run ends, so one more fix disturbs one run."""
    for _, in_repo in groupby(fixes, lambda fix: fix["repo"]):
        run: list[Row] = []
        for fix in in_repo:
            run.append(fix)
            if uniform("shard", fix["fix_id"]) < 1 / mean_size or len(run) >= 3 * mean_size:
                yield run
                run = []
        if run:
            yield run


def _build(build: Callable[[Any, Output], Mapping[str, Any]], shard: Shard, folder: Path) -> Artifact:
    return create_artifact(folder, shard.key, lambda output: build(shard.task, output))


def shard_folder(study: Study, group: str, shard: Shard) -> Path:
    return study.dataset.cache_dir / "shards" / group / shard.key.digest[:24]


def run_shards(
    study: Study, group: str, build: Callable[[Any, Output], Mapping[str, Any]], shards: Sequence[Shard]
) -> Generator[tuple[Artifact, bool], None, None]:
    """Each shard's artifact, in order, and whether it was built just now. Older shards of `group` are removed.

    Each comes as soon as those before it have, so that they can be joined while others are being built.
    """
    folders = [shard_folder(study, group, shard) for shard in shards]
    done = {index: (found, False) for index, folder in enumerate(folders) if (found := open_current(folder))}
    pending = [index for index in range(len(shards)) if index not in done]
    given = 0
    with study.progress.task(group, sum(shards[index].size for index in pending)) as advance:
        tasks = [(build, shards[index], folders[index]) for index in pending]
        for position, artifact in run_tasks(_build, tasks, study.jobs, study.cluster):
            done[pending[position]] = artifact, True
            advance(shards[pending[position]].size)
            while given in done:
                yield done[given]
                given += 1
    for old in set(folders[0].parent.iterdir()).difference(folders) if folders else ():
        shutil.rmtree(old, ignore_errors=True)
    yield from (done[index] for index in range(given, len(shards)))
