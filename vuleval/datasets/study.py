"""One command's hold on a dataset, which every stage is given."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

from vuleval.core.progress import Progress
from vuleval.store.artifacts import Key
from vuleval.store.dataset import DatasetFolder, holding
from vuleval.store.in_use import at_work
from vuleval.system.git.transfers import Network
from vuleval.system.workers.cluster import Cluster


def usable_cores() -> int:
    # On a cluster node the job may own only some of the cores.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class OutdatedTables(Enum):
    """What becomes of a table that another release or parser built.

    It is as good as it ever was, and stored runs rest on it. Building it again takes the clones.
    """

    KEEP = auto()
    REBUILD_OFFLINE = auto()
    REBUILD = auto()


@dataclass
class Study:
    dataset: DatasetFolder
    progress: Progress = field(default_factory=Progress)
    jobs: int = field(default_factory=usable_cores)
    # Keys that this command has already told the user about.
    announced: set[str] = field(default_factory=set)
    outdated: OutdatedTables = OutdatedTables.REBUILD_OFFLINE
    # Takes the shards of a build, in place of this machine's cores.
    cluster: Cluster | None = None
    # Whether this command must do with what the clones have now.
    offline: bool = False

    @property
    def network(self) -> Network:
        """After `collect --offline`, a user's own partial clone is read as it is. Ours are completed as ever."""
        return Network(self.progress, self.offline, supplements=not self.dataset.settings.get("offline"))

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
        self.outdated = OutdatedTables.KEEP

    @property
    def more_data(self) -> str:
        """The remedy for a dataset that is too small."""
        return "Import more functions" if self.dataset.is_imported else "Collect more fixes"


def count_reasons(rows: Iterable[Mapping[str, Any]]) -> dict[str, int]:
    return dict(Counter(row["reason"] for row in rows).most_common())


def list_reasons(reasons: Mapping[str, int]) -> str:
    return "; ".join(f"{number:,} {reason}" for reason, number in reasons.items())
