"""Frees space: what killed commands left, at the start of any command, and caches, when `clean` is asked to.

Only what is named here is ever removed.
"""

import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from vuleval.core.errors import VulevalError
from vuleval.core.resources import user_cache_dir
from vuleval.store.atomic import REPLACED, TEMPORARY
from vuleval.store.dataset import DatasetFolder, dataset_names, find_dataset
from vuleval.store.in_use import alone, has_been_used
from vuleval.store.publishing import published_folders
from vuleval.system.git.clones import own_clones, remove_clone
from vuleval.system.git.places import clones_root

# Where stages write. A walk of the whole workspace would also list each of a million stored replies.
_PLACES = (
    "data/*",
    "data/*/splits",
    "data/*/.cache",
    "data/*/.cache/*",
    "data/*/.cache/shards/*",
    "data/.cache/summaries-*/*/*",
    "data/.cache/summaries-*/*/*/*",
    "results/*",
    "results/*/runs",
    "results/*/.cache",
    "results/*/.cache/*",
)
_HASH = "[0-9a-f]" * 12
_STAGES = ("collect", "slice", "labels", "deps", "split")
# Only a flag of that name frees these, as they cost money, a GPU's days or a download.
COSTLY = ("unfinished", "models", "replies", "clones")
WORDS = {
    "leftovers": "Files of killed commands",
    "earlier": "Earlier versions of tables",
    "building": "Parsed files and shards",
    "derived": "Rankings, embeddings, scores, audits",
    "unfinished": "Outcomes of unfinished runs",
    "models": "Trained models",
    "replies": "Replies of language models and scanners",
    "clones": "Clones that vuleval made",
}


@dataclass(frozen=True)
class Space:
    kind: str
    bytes: int
    freed: bool


def _found(workspace: Path, pattern: str) -> list[Path]:
    return sorted(path for place in _PLACES for path in workspace.glob(f"{place}/{pattern}"))


def _origin(replaced: Path) -> Path:
    return replaced.with_name(replaced.name.split("-", 2)[2])


def _remove(path: Path) -> None:
    """A link is removed, and never followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _leftovers(workspace: Path) -> list[Path]:
    """While a command is at work, some of these are its own."""
    replaced = [path for path in _found(workspace, f"{REPLACED}{_HASH}-*") if _origin(path).exists()]
    return _found(workspace, TEMPORARY + _HASH) + replaced


def _put_back(workspace: Path) -> None:
    """Returns each folder that was moved aside for a successor that never came."""
    for path in _found(workspace, f"{REPLACED}{_HASH}-*"):
        if not _origin(path).exists():
            path.rename(_origin(path))


def tidy(workspace: Path) -> None:
    """Only if no command is at work. What cannot be cleared now harms nothing, and waits for the next time."""
    if not has_been_used(workspace):
        return
    with suppress(OSError), alone(workspace / "data") as free:
        if free:
            _put_back(workspace)
            for path in _leftovers(workspace):
                _remove(path)


def _size(path: Path) -> int:
    """Of the blocks that it takes. A running command may remove a file as we look."""
    try:
        own = path.lstat().st_blocks * 512
        return own + sum(map(_size, path.iterdir())) if path.is_dir() and not path.is_symlink() else own
    except FileNotFoundError:
        return 0


def _inside(folder: Path, *patterns: str) -> list[Path]:
    """What the user linked in is theirs."""
    found = [path for pattern in patterns for path in sorted(folder.glob(pattern))]
    return [path for path in found if path.resolve() == folder.resolve() / path.relative_to(folder)]


def _of_dataset(dataset: DatasetFolder) -> Iterator[tuple[str, Iterable[Path]]]:
    # Reading the settings refuses a dataset from a newer version, whose folders may mean something else.
    _ = dataset.settings
    if (shown := published_folders(dataset)) is not None:
        yield "earlier", set(_inside(dataset.cache_dir, *(f"{stage}/[!.]*" for stage in _STAGES))) - shown
    yield "building", _inside(dataset.cache_dir, "shards", "mine")
    yield "derived", _inside(dataset.cache_dir, "rank", "audit", "trees")
    yield "derived", _inside(dataset.results_dir / ".cache", "scores")
    yield "unfinished", _inside(dataset.results_dir / ".cache", "journals/*.jsonl", "journals/*.parquet")
    yield "models", _inside(dataset.cache_dir, "models")
    yield "replies", _inside(dataset.cache_dir, "scans")
    yield "replies", _inside(dataset.results_dir / ".cache", "validation")


def _shared(folder: Path) -> Iterator[tuple[str, Iterable[Path]]]:
    yield "building", _inside(folder, "summaries-1")
    yield "derived", _inside(folder, "embeddings")
    yield "models", _inside(folder, "graph-networks")
    yield "replies", _inside(folder, "replies")
    yield "clones", own_clones()


def _paths(workspace: Path, datasets: Sequence[DatasetFolder], shared: bool) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {kind: [] for kind in WORDS}
    for kind, paths in chain(*map(_of_dataset, datasets), _shared(workspace / "data" / ".cache") if shared else ()):
        found[kind] += paths
    holders = {*found["building"], *found["derived"]}
    found["leftovers"] = [path for path in _leftovers(workspace) if holders.isdisjoint(path.parents)]
    return found


def clean(workspace: Path, name: str | None, also: Collection[str], dry_run: bool) -> list[Space]:
    """With a dataset's name, what all datasets share is left alone."""
    workspace = workspace.absolute()
    names = [name] if name else dataset_names(workspace)
    datasets = [find_dataset(workspace, each) for each in names]
    # A first `collect` that was killed leaves no dataset.
    ours = bool(datasets) or has_been_used(workspace)
    if not ours and "clones" not in also:
        find_dataset(workspace, None)
    with ExitStack() as stack:
        held = {workspace / "data": workspace} if ours else {}
        held |= {user_cache_dir(): clones_root()} if "clones" in also else {}
        for folder, place in () if dry_run else held.items():
            if not stack.enter_context(alone(folder)):
                raise VulevalError(f"another command may be using {place}. Nothing was removed; clean once it ends.")
        if ours and not dry_run:
            _put_back(workspace)
        found = _paths(workspace, datasets, name is None) if ours else {"clones": own_clones()}
        spaces = []
        for kind, paths in found.items():
            spaces.append(Space(kind, sum(map(_size, paths)), kind not in COSTLY or kind in also))
            remove = remove_clone if kind == "clones" else _remove
            for path in paths if spaces[-1].freed and not dry_run else ():
                remove(path)
    return spaces
