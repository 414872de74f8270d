"""What the stages share: look the key up, build on a miss, perhaps shard by shard, and show the result."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from vuleval.core.dry_runs import about_to, is_dry
from vuleval.core.errors import VulevalError
from vuleval.core.hashing import uniform
from vuleval.core.records import MISSING_OBJECT
from vuleval.datasets.repositories import locate
from vuleval.datasets.study import OutdatedTables, Study, list_reasons
from vuleval.store.artifacts import Artifact, Build, Key, create_artifact, open_artifact
from vuleval.store.publishing import publish, published_artifact
from vuleval.store.tables import Row, read_rows
from vuleval.system.git.partial import promisor
from vuleval.system.git.repository import Repository
from vuleval.system.workers.pool import run_tasks

_FIXES_PER_SHARD = 16


def _open_unless_incomplete(study: Study, folder: Path) -> Artifact | None:
    """None if the artifact is absent or damaged, or if a clone has gained an object that it was built without.

    `slice` and `deps` themselves also try again where a partial clone could download one.
    """
    artifact = open_artifact(folder)
    if artifact is None or not artifact.has("skipped") or not artifact.rows("skipped"):
        return artifact
    missing: dict[str, set[str]] = {}
    for row in read_rows(artifact.path("skipped")):
        if row["reason"] == MISSING_OBJECT and row["stage"] in ("slice", "deps"):
            name = row["detail"] if row["stage"] == "slice" else row["item"].partition(":")[0]
            missing.setdefault(row["repo"], set()).update(filter(None, [name]))
    for repo, objects in missing.items():
        # Without its clone, the result is the best there is. Some clones lack objects for good.
        with suppress(VulevalError), Repository(locate(repo, offline=True)) as repository:
            may_download = study.outdated is OutdatedTables.REBUILD and not study.offline and study.network.supplements
            if (may_download and promisor(repository)) or any(map(repository.has, objects)):
                return None
    return artifact


def _missing_source(study: Study) -> str | None:
    """Why the tables could not be built again in full, if there is a reason."""
    fixes = published_artifact(study.dataset, "collect")
    rows = read_rows(fixes.path("fixes"), ["repo", "commit"]) if fixes else []
    for repo, own in groupby(rows, lambda fix: fix["repo"]):
        try:
            path = locate(repo, offline=study.outdated is not OutdatedTables.REBUILD, network=study.network)
            with Repository(path) as repository:
                if lost := next((fix["commit"] for fix in own if not repository.has(fix["commit"])), None):
                    return f"{repo} lacks {lost}"
        except VulevalError:
            return f"{repo} is not at hand"
    return None


def _stays_though_outdated(study: Study, stored: Artifact, key: Key) -> bool:
    """A table is outdated if it answers the same question as the key, with other code."""
    old, new = stored.manifest["key"], key.as_json()
    if old == new or any(old[part] != new[part] for part in ("stage", "inputs", "params")):
        return False
    if study.outdated is OutdatedTables.KEEP:
        why = f"'vuleval {'slice' if key.stage == 'labels' else key.stage}' builds it again"
    elif key.stage != "split" and (missing := _missing_source(study)):
        why = f"to build it again takes the clones, and {missing}"
    else:
        return False
    if key.digest not in study.announced:
        study.progress.note(f"{key.stage}: another release or parser built the stored table. It stays; {why}.")
    return True


class Stage:
    """One step of making a dataset: take what is `cached` or else `create` it, and then `show` it.

    Use it within `study.exclusively()`. `key.inputs` are digests of tables that other stages show.
    """

    def __init__(self, study: Study, key: Key, slot: str | None = None) -> None:
        self._study, self._key, self._slot = study, key, slot or key.stage
        stored = published_artifact(study.dataset, self._slot)
        stays = stored and _stays_though_outdated(study, stored, key)
        self.cached = stored if stays else _open_unless_incomplete(study, study.folder_of(key))
        if not self.cached:
            about_to(key.stage)

    def create(self, build: Build) -> Artifact:
        return create_artifact(self._study.folder_of(self._key), self._key, build)

    def show(self, artifact: Artifact, files: Mapping[str, str], words: str) -> None:
        """`files` maps its tables to their places under `data/NAME/`. A table named `skipped` joins the dataset's."""
        if is_dry():
            return
        publish(self._study.dataset, self._slot, artifact, files, self._study.progress.warn)
        if skipped := artifact.summary.get("skipped"):
            words += f" (skipped: {list_reasons(skipped)})"
        self._study.note_once(self._key.digest, f"{self._key.stage}: {'cache hit, ' if self.cached else ''}{words}")


class Shard:
    """A run of fixes whose result is saved apart, so that an interrupted or extended build resumes.

    `build` goes to another process. `size` is the shard's share of the progress bar.
    """

    def __init__(self, study: Study, key: Key, build: Build, size: int) -> None:
        self.key, self.build, self.size = key, build, size
        self.folder = study.dataset.cache_dir / "shards" / key.stage / key.digest[:24]
        self.cached = _open_unless_incomplete(study, self.folder)


def runs_of_fixes(fixes: Sequence[Row]) -> Iterator[list[Row]]:
    """Consecutive fixes of one repository. Ids decide where a run ends, so one more fix disturbs one run."""
    for _, in_repo in groupby(fixes, lambda fix: fix["repo"]):
        run: list[Row] = []
        for fix in in_repo:
            run.append(fix)
            if uniform("shard", fix["fix_id"]) < 1 / _FIXES_PER_SHARD or len(run) >= 3 * _FIXES_PER_SHARD:
                yield run
                run = []
        if run:
            yield run


def run_shards(study: Study, label: str, shards: Sequence[Shard]) -> list[Artifact]:
    """Each shard's artifact, in order. The stage's older shards are removed."""
    pending = [shard for shard in shards if not shard.cached]
    tasks = [(shard.folder, shard.key, shard.build) for shard in pending]
    built = {}
    with study.progress.task(label, sum(shard.size for shard in pending)) as advance:
        for position, artifact in run_tasks(create_artifact, tasks, study.jobs, study.cluster):
            built[pending[position]] = artifact
            advance(pending[position].size)
    for old in set(shards[0].folder.parent.iterdir()) - {shard.folder for shard in shards} if shards else ():
        shutil.rmtree(old, ignore_errors=True)
    return [shard.cached or built[shard] for shard in shards]
