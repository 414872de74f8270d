"""What every dataset stage shares: look the key up, build on a miss, and show the result."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vuleval.core.dry_runs import about_to, is_dry
from vuleval.core.progress import Progress
from vuleval.datasets.repairs import open_current
from vuleval.datasets.upgrades import Renewing, built_otherwise, missing_source
from vuleval.store.artifacts import Artifact, Build, create_artifact
from vuleval.store.dataset import DatasetFolder, holding
from vuleval.store.in_use import at_work
from vuleval.store.keys import Key
from vuleval.store.publishing import publish, published_artifact
from vuleval.system.workers.cluster import Cluster


def usable_cores() -> int:
    # On a cluster node the job may own only some of the cores.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass
class Study:
    """One command's hold on a dataset."""

    dataset: DatasetFolder
    progress: Progress = field(default_factory=Progress)
    jobs: int = field(default_factory=usable_cores)
    # Keys that this command has already told the user about.
    announced: set[str] = field(default_factory=set)
    # When a table that another release built is built again.
    renewing: Renewing = Renewing.WITH_CLONES_AT_HAND
    # Takes the shards of a build, in place of this machine's cores.
    cluster: Cluster | None = None

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Other commands on the dataset wait until the block ends. Blocks may nest."""
        waiting = "Waiting for another command on this dataset."
        with at_work(self.dataset.workspace), holding(self.dataset.lock, lambda: self.progress.note(waiting)):
            if (mended := f"mended {self.dataset.name}") not in self.announced:
                self.dataset.mend(self.progress.warn)
                self.announced.add(mended)
            yield

    def note_once(self, topic: str, text: str) -> None:
        if topic not in self.announced:
            self.announced.add(topic)
            self.progress.note(text)

    def folder_of(self, key: Key) -> Path:
        """Where the dataset's cache keeps the artifact with this key."""
        return self.dataset.cache_dir / key.stage / key.digest[:24]

    def only_read(self) -> None:
        """From here on, an upgrade of vuleval changes no stored table."""
        self.renewing = Renewing.NEVER

    @property
    def more_data(self) -> str:
        """The remedy for a dataset that is too small."""
        return "Import more functions" if self.dataset.is_imported else "Collect more fixes"


def count_reasons(rows: Iterable[Mapping[str, Any]]) -> dict[str, int]:
    return dict(Counter(row["reason"] for row in rows).most_common())


def list_reasons(reasons: Mapping[str, int]) -> str:
    return "; ".join(f"{number:,} {reason}" for reason, number in reasons.items())


def _stays(study: Study, stored: Artifact, key: Key) -> bool:
    if not built_otherwise(stored, key):
        return False
    if study.renewing is Renewing.NEVER:
        why = f"'vuleval {key.stage}' builds it again"
    elif key.stage != "split" and (missing := missing_source(study.dataset, study.renewing)):
        why = f"to build it again takes the clones, and {missing}"
    else:
        return False
    if key.digest not in study.announced:
        study.progress.note(f"{key.stage}: another release or parser built the stored table. It stays; {why}.")
    return True


def run_stage(
    study: Study,
    key: Key,
    build: Build,
    files: Mapping[str, str],
    describe: Callable[[Mapping[str, Any]], str],
    slot: str | None = None,
) -> Artifact:
    """The stage's artifact, built only if the cache lacks it.

    `files` maps its tables to their places under `data/NAME/`. A table named `skipped` joins the dataset's, and a
    summary's `skipped` (reason to count) is shown. `key.inputs` are digests of tables that other stages show.
    """
    folder = study.folder_of(key)
    with study.exclusively():
        stored = published_artifact(study.dataset, slot or key.stage)
        cached = stored if stored and _stays(study, stored, key) else open_current(folder)
        if cached and is_dry():
            return cached
        about_to(key.stage)
        artifact = cached or create_artifact(folder, key, build)
        publish(study.dataset, slot or key.stage, artifact, files, study.progress.warn)
    if key.digest not in study.announced:
        study.announced.add(key.digest)
        skipped = artifact.summary.get("skipped")
        study.progress.note(
            f"{key.stage}: {'cache hit, ' if cached else ''}{describe(artifact.summary)}"
            + (f" (skipped: {list_reasons(skipped)})" if skipped else "")
        )
    return artifact
