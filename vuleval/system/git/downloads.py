"""Fetches what a partial clone lacks, in batches, before a step reads it. Git itself would ask for one at a time.

A batch is kept once it has arrived, so a transfer that is cut costs only the batch that was under way.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise

from vuleval.core.progress import counted
from vuleval.system.git import partial, transfers
from vuleval.system.git.clones import adding_to, full_copy
from vuleval.system.git.places import IN_PART, OURS, store_of
from vuleval.system.git.remotes import without_credentials
from vuleval.system.git.repository import Change, Repository, empty_tree
from vuleval.system.git.transfers import REFUSED, Network, UnreachableError
from vuleval.system.process import run_program

NOT_DOWNLOADED = "files not downloaded"
BATCH = 5000

# A fix's parent, and the fix.
Step = tuple[str, str]
# Says of a path whether its file is read.
Wanted = Callable[[str], bool]

_FOLDER_ALONE, _NO_FILES = "tree:0", "blob:none"
_AHEAD = "With 'collect --full-clones', no later step needs the network."


def blobs_of(changes: Iterable[Change]) -> dict[str, str]:
    """Blob id to path, for both sides."""
    sides = (side for it in changes for side in ((it.old_blob, it.old_path), (it.new_blob, it.new_path)))
    return {blob: path for blob, path in sides if blob and path}


def _compared_for_renames(changes: Sequence[Change]) -> list[Change]:
    """Git reads every deleted and every added file, of whatever kind, if there are both."""
    deleted, added = [it for it in changes if not it.new_blob], [it for it in changes if not it.old_blob]
    return deleted + added if deleted and added else []


class Downloads:
    """For one open repository, which the user knows as `repo`. Nothing is done unless it is a partial clone."""

    def __init__(self, repository: Repository, repo: str, network: Network) -> None:
        self.repository, self.repo, self._network = repository, repo, network
        self._store = store_of(repository.git_dir)
        self._is_ours = self._store == repository.git_dir
        remote = partial.promisor(repository)
        # The address that has what the clone lacks.
        self._source = remote.url if remote else ""
        self._label = f"downloading {repo.rstrip('/').rpartition('/')[2]}"
        # In bytes.
        self.received = 0

    @property
    def is_partial(self) -> bool:
        return bool(self._source)

    @property
    def goes_without(self) -> bool:
        """Whether it is a user's own clone that is read as it is, so that what it lacks is recorded as missing."""
        return self.is_partial and not self._is_ours and (self._network.offline or not self._network.supplements)

    def changed_folders(self, steps: Iterable[Step]) -> list[tuple[str, str]]:
        """Those that differ, a level at a time. Returns the top folders of each step whose commits are there."""
        commits = (tuple(map(self.repository.commit, step)) for step in (steps if self.is_partial else ()))
        tops = [(old.tree, new.tree) for old, new in commits if old and new]
        level = dict.fromkeys(tops)
        while level:
            trees = dict.fromkeys(tree for pair in level for tree in pair if tree != empty_tree(tree))
            self._get(trees, _FOLDER_ALONE, "folder")
            level = dict.fromkeys(inner for pair in level for inner in self.repository.changed_folders(*pair))
        return tops

    def changes(self, steps: Iterable[Step], wanted: Wanted) -> None:
        """What `Repository.changes` reads, and both versions of the wanted files, whatever they are renamed to."""
        blobs: dict[str, str] = {}
        for pair in self.changed_folders(steps):
            changes = [it for it in self.repository.differences(*pair) if isinstance(it, Change)]
            blobs |= blobs_of(it for it in changes if wanted(it.old_path or it.new_path or ""))
            blobs |= blobs_of(_compared_for_renames(changes))
        self.files(blobs)

    def trees(self, commits: Iterable[str], wanted: Wanted = bool, spare: Wanted | None = None) -> None:
        """Every folder of these commits, and the wanted files. It is quickest with the commits in order.

        If only `spare` ones are absent and the server cannot be reached, that is a warning.
        """
        found = list(filter(None, map(self.repository.commit, dict.fromkeys(commits) if self.is_partial else ())))
        if not found:
            return
        self._get(partial.absent_folders(self.repository, [commit.id for commit in found]), _NO_FILES, "folder")
        blobs = {}
        for pair in pairwise([empty_tree(found[0].id), *(commit.tree for commit in found)]):
            for it in self.repository.differences(*pair):
                if isinstance(it, Change) and it.new_blob and it.new_path and wanted(it.new_path):
                    blobs[it.new_blob] = it.new_path
        try:
            self.files(blobs)
        except UnreachableError as error:
            if not spare or not all(spare(blobs[blob]) for blob in partial.absent(self.repository, blobs)):
                raise
            lack = f"some files of {self.repo} could not be downloaded ({error.reason})"
            self._network.progress.warn(without_credentials(f"{lack}. They are left out until they can be."))

    def files(self, blobs: Mapping[str, str]) -> None:
        """By path, as the versions of a file that travel together are sent as differences."""
        self._get(sorted(blobs, key=blobs.__getitem__), _NO_FILES, "file")

    def everything(self) -> None:
        """From here on, a clone of ours is a full one."""
        if not self.is_partial:
            return
        if partial.is_complete(self.repository):
            self._mark_complete()
        elif self._may_download("files"):
            with self._writing():
                self._complete()

    def _may_download(self, what: str) -> bool:
        lack = without_credentials(f"the clone of {self.repo} lacks {what}")
        if self.goes_without:
            self._network.progress.warn(f"{lack}. They are left out, unless you collect again without --offline.")
            self._source = ""
        elif self._network.offline:
            remedy = f"With a network, collect again without --offline. {_AHEAD}"
            raise UnreachableError(NOT_DOWNLOADED, f"{lack} that this step reads, and it is to stay offline. {remedy}")
        return self.is_partial

    def _get(self, names: Collection[str], kind: str, noun: str) -> None:
        absent = partial.absent(self.repository, names) if names and self.is_partial else []
        if not absent or not self._may_download(counted(len(absent), noun)):
            return
        with self._writing():
            # Another process may have fetched them while we waited.
            absent = partial.absent(self.repository, absent)
            while absent and self._fetch(absent, kind):
                # A server leaves out a folder that lies inside another of the same batch.
                if (left := partial.absent(self.repository, absent)) == absent:
                    break
                absent = left
            if absent:
                self._complete()

    def _size(self) -> int:
        return sum(path.stat().st_size for path in self._store.glob("objects/pack/*.pack"))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with adding_to(self._store, self.repo):
                if not (self._store / OURS).exists():
                    self._make_store()
                before = self._size()
                yield
                self.received += self._size() - before
        except UnreachableError as error:
            more = _AHEAD if self._is_ours else "After 'collect --offline', what the clone lacks is left out."
            raise UnreachableError(error.reason, f"{error} What has been downloaded is kept. {more}") from None
        finally:
            # Git must be started again to see a store that was not there before.
            self.repository.close()

    def _make_store(self) -> None:
        hashes = f"--object-format={partial.settings_of(self.repository).get('extensions.objectformat', 'sha1')}"
        done = run_program(["git", "init", "--bare", "--template=", hashes], timeout_s=60, cwd=self._store)
        if done.returncode:
            raise OSError(0, " ".join(done.stderr.decode(errors="replace").split()))
        (self._store / OURS).touch()

    def _fetch(self, names: Sequence[str], kind: str) -> bool:
        """False if the server, or this git, does not hand out objects by their ids."""
        if not transfers.can_filter():
            return False
        # A store has no address of its own, as the user's may hold a password.
        address = [] if self._is_ours else ["-c", f"remote.origin.url={self._source}"]
        # If we told the server which commits we have, it would take us to have their files.
        command = [*address, "-c", "fetch.negotiationAlgorithm=noop", *transfers.FETCH, "--stdin", f"--filter={kind}"]
        command += ["--no-tags", "--no-write-fetch-head", "--progress", "origin"]
        with self._network.progress.task(self._label, len(names)) as advance:
            for batch in (names[at : at + BATCH] for at in range(0, len(names), BATCH)):
                try:
                    watch = transfers.Meter(advance, len(batch))
                    transfers.transfer(self.repo, command, self._store, self._clear, watch, "\n".join([*batch, ""]))
                except UnreachableError as error:
                    if error.reason == REFUSED:
                        return False
                    if "all necessary objects" not in str(error):
                        raise
        return True

    def _clear(self) -> None:
        transfers.clear_leftovers(self._store)

    def _complete(self) -> None:
        """Takes over the objects of a full clone. What is absent after that, the server does not have."""
        # Another process may have done so while we waited.
        if self.repository.is_in_part or not self._is_ours:
            self._network.progress.note(f"{self._label} in full")
            with full_copy(self._source, self._store, self.repository, self._network.progress) as copy:
                # Some servers' objects arrive loose. Git reads a pack once it has an index, so those go last.
                for path in sorted(copy.glob("objects/*/*"), key=lambda path: path.suffix == ".idx"):
                    (place := self._store / path.relative_to(copy)).parent.mkdir(exist_ok=True)
                    path.replace(place)
        self._mark_complete()

    def _mark_complete(self) -> None:
        (self._store / IN_PART).unlink(missing_ok=True)
        self._source = ""
