"""Downloads the few files that cutting some fixes reads, where a partial clone lacks them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from vuleval.datasets.functions.slicing import Summarise, is_cut
from vuleval.datasets.functions.summarising import rare_collections, summariser
from vuleval.datasets.functions.summary_cache import Version
from vuleval.datasets.repositories import download
from vuleval.datasets.study import Study
from vuleval.languages.c.paths import language_of
from vuleval.store.tables import Row
from vuleval.system.git.downloads import Downloads, blobs_of
from vuleval.system.git.partial import absent
from vuleval.system.git.repository import Change, MissingObjectError, Repository
from vuleval.system.git.transfers import Network
from vuleval.system.workers.pool import run_tasks

_FIXES_PER_TASK = 24

# A fix's changes to files that are cut, and the versions of its other files by blob id.
_Mixed = tuple[list[Change], dict[str, str]]


def _with_others_absent(repository: Repository, fixes: Sequence[Row], include_tests: bool) -> list[_Mixed]:
    mixed = []
    for fix in fixes:
        try:
            changes = repository.changes(fix["parent"], fix["commit"])
        except MissingObjectError:
            # `slice` records it.
            continue
        cut = dict.fromkeys(it for it in changes if is_cut(it.old_path or it.new_path or "", include_tests))
        mixed.append((list(cut), blobs_of(it for it in changes if it.new_blob and it not in cut)))
    lacking = set(absent(repository, (blob for _, others in mixed for blob in others)))
    return [(cut, others) for cut, others in mixed if not lacking.isdisjoint(others)]


def _loses_a_name(repository: Repository, summarise: Summarise, change: Change) -> bool:
    """Only then can a function be taken for deleted."""
    if not (change.old_path and change.old_blob and (language := language_of(change.old_path))):
        return False

    def names(blob: str | None, language: str) -> Counter[str]:
        found = summarise(Version(change.old_path or "", blob, language), repository.read(blob)) if blob else None
        return Counter(definition.name for definition in found.definitions) if found else Counter()

    try:
        after = names(change.new_blob, language_of(change.new_path or "") or language)
        return bool(names(change.old_blob, language) - after)
    except MissingObjectError:
        return False


def _searched(cache_dir: Path, repo: str, clone: Path, fixes: Sequence[_Mixed]) -> dict[str, str]:
    """The files in which a deleted function will be looked for. What is parsed here, `slice` need not parse again."""
    with rare_collections(), Repository(clone) as repository, summariser(cache_dir, repo) as summarise:
        losing = [others for cut, others in fixes if any(_loses_a_name(repository, summarise, it) for it in cut)]
    return {blob: path for others in losing for blob, path in others.items()}


def download_fixes(study: Study, network: Network, fixes: Iterable[Row], include_tests: bool) -> None:
    """A fix's other files, such as the input that crashed the program, are large and seldom read."""
    by_repo = defaultdict(list)
    for fix in fixes:
        by_repo[fix["repo"]].append(fix)
    tasks: list[tuple[Path, str, Path, list[_Mixed]]] = []

    def get(downloads: Downloads) -> None:
        own, repository = by_repo[downloads.repo], downloads.repository
        downloads.changes([(fix["parent"], fix["commit"]) for fix in own], partial(is_cut, include_tests=include_tests))
        mixed = _with_others_absent(repository, own, include_tests) if downloads.is_partial else []
        place = study.dataset.shared_cache_dir, downloads.repo, repository.path
        tasks.extend((*place, mixed[at : at + _FIXES_PER_TASK]) for at in range(0, len(mixed), _FIXES_PER_TASK))

    download(network, by_repo, "the fixes' files", get)
    more: dict[str, dict[str, str]] = defaultdict(dict)
    with study.progress.task("looking for deleted functions", len(tasks)) as advance:
        for position, blobs in run_tasks(_searched, tasks, study.jobs, study.cluster):
            more[tasks[position][1]] |= blobs
            advance(1)
    repos = [repo for repo in more if more[repo]]
    download(network, repos, "files to which functions may have moved", lambda it: it.files(more[it.repo]))
