"""One commit's sources at a time, of which a file is outlined when it is first needed."""

from collections.abc import Iterator, Sequence, Set

from cachetools import LRUCache

from vuleval.core.choices import BUILTIN
from vuleval.core.records import MISSING_OBJECT
from vuleval.datasets.dependencies.surveying import Blobs, Codebase, batches, count_blobs, open_survey
from vuleval.datasets.dependencies.walking import TreeWalker
from vuleval.datasets.functions.slicing import UNPARSED
from vuleval.datasets.functions.summarising import engine_here, rare_collections, slicing_engine, summarise_blobs
from vuleval.datasets.functions.summary_cache import BodyCache, SummaryCache, Version
from vuleval.datasets.functions.texts import Texts
from vuleval.datasets.study import Study
from vuleval.languages.c.engines.cflow import TIMED_OUT
from vuleval.languages.c.linking.files import IndexedFunction
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.linker import MOST_CALLERS
from vuleval.languages.c.linking.survey import REFUSED, Kind, Survey, key_of
from vuleval.languages.c.paths import language_of, may_be_table
from vuleval.languages.c.summaries import FileSummary
from vuleval.system.git.repository import Repository
from vuleval.system.workers.pool import run_tasks

# Not worth keeping: a missing blob may be fetched, and the machine may be less busy.
_MAY_PASS = (MISSING_OBJECT, TIMED_OUT)
_MOST_UNSAVED = 300
_TEXT_BYTES = 64 * 2**20
_MOST_KEYS = 500_000
# (`OBJECT:PATH`, reason, detail) of a file or a folder that could not be read in full.
Fault = tuple[str, str, str | None]


def fault_of(summary: FileSummary, path: str = "") -> tuple[str, str | None] | None:
    """(a fixed phrase, detail) if some of the file's functions or calls may be missing."""
    if summary.failure:
        return summary.failure, None
    if summary.unparsed and not may_be_table(path):
        return UNPARSED, "lines " + ", ".join(f"{first}-{last}" for first, last in summary.unparsed)
    return None


def _parse(codebase: Codebase, files: Blobs) -> None:
    versions = [Version(path, blob, language_of(path) or "c") for path, blobs in files.items() for blob in blobs]
    with Repository(codebase.path) as repository, rare_collections():
        parsed = zip(versions, summarise_blobs(repository, engine_here(codebase.engine), versions), strict=True)
        codebase.open_cache().store((it, summary) for it, summary in parsed if summary.failure not in _MAY_PASS)


def outline_all(study: Study, codebase: Codebase, cache: SummaryCache, label: str, versions: Sequence[Version]) -> None:
    """Brings them into the cache on all cores, unless they are so few that whoever wants them may as well."""
    files: Blobs = {}
    for version in sorted(version for version in versions if version not in cache):
        files.setdefault(version.path, []).append(version.blob)
    if len(tasks := list(batches({codebase: files}, study.jobs))) > 1:
        with study.progress.task(f"{label}: parsing", count_blobs(files)) as advance:
            for position, _ in run_tasks(_parse, tasks, study.jobs, study.cluster):
                advance(count_blobs(tasks[position][1]))
        cache.refresh()


class Snapshot:
    """The index of one commit's sources at a time, with the caches that it is read from. The commit is `surveyed`."""

    def __init__(self, codebase: Codebase) -> None:
        self._engine, self._cache = engine_here(codebase.engine), codebase.open_cache()
        self.repository = Repository(codebase.path)
        self.bodies = BodyCache(codebase.cache_root, codebase.fingerprint, codebase.repo, slicing_engine().read)
        concordance, self._includes = open_survey(codebase)
        self.index = Index(concordance, self._outline, self.bodies.get)
        self.parsed, self._is_builtin = 0, codebase.engine == BUILTIN
        self._walker = TreeWalker(self.repository, codebase.include_tests)
        self._versions: dict[str, Version] = {}
        self._missing: set[str] = set()
        self._unsaved: dict[Version, FileSummary] = {}
        # Of the files that have been outlined, which may be no longer in memory.
        self._faults: dict[str, tuple[str, str | None] | None] = {}
        self._texts: LRUCache[Version, Texts] = LRUCache(_TEXT_BYTES, lambda texts: 2 * len(texts.data) + 500)
        self._keys: LRUCache[str, set[int]] = LRUCache(_MOST_KEYS, lambda keys: min(len(keys) + 1, _MOST_KEYS))

    def move_to(self, commit: str) -> None:
        for path, version in self._walker.step(commit).items():
            self._faults.pop(path, None)
            self._missing.discard(path)
            if not version:
                self._versions.pop(path, None)
                self.index.put(path, None)
                continue
            self._versions[path] = version
            if (includes := self._includes.get(version.blob)) is None:
                self._missing.add(path)
            self.index.put(path, includes or ())

    def _outline(self, path: str) -> FileSummary:
        version = self._versions[path]
        if not (summary := self._unsaved.get(version) or self._cache.get(version)):
            (summary,) = summarise_blobs(self.repository, self._engine, [version])
            self.parsed += summary.failure != MISSING_OBJECT
            if summary.failure not in _MAY_PASS:
                self._unsaved[version] = summary
            if len(self._unsaved) >= _MOST_UNSAVED:
                self.save()
        self._faults[path] = fault_of(summary, path)
        return summary

    def save(self) -> None:
        """Stores what had to be parsed. What other processes have stored comes into view."""
        if self._unsaved:
            self._cache.store(sorted(self._unsaved.items(), key=lambda item: item[0].path))
            self._unsaved.clear()
        self._cache.refresh()
        self.bodies.save()

    def _fault(self, path: str) -> tuple[str, str | None] | None:
        if path in self._versions and path not in self._faults:
            self.index.files.get(path)
        return self._faults.get(path)

    def _uses(self, path: str, kind: Kind, name: str) -> bool:
        """The concordance speaks for all versions of a file, and which those are differs from build to build."""
        if (keys := self._keys.get(blob := self._versions[path].blob)) is None:
            survey = Survey()
            survey.add(next(self.repository.read_all([blob])) or b"")
            keys = self._keys[blob] = set(survey.keys().tolist())
        return key_of(kind, name) in keys

    def faults(self, paths: Set[str], called: Set[str], calling: Set[str]) -> Iterator[Fault]:
        """Of these paths, of what could not be read at all, and of files that may define or call such names."""
        concordance, doubtful = self.index.concordance, set(paths)
        for folder, tree in self._walker.missing.items():
            yield f"{tree}:{folder}", MISSING_OBJECT, None
        for path in self._missing:
            yield self.item(path), MISSING_OBJECT, None
        # The search for callers does not outline all the files that write a very common name, so neither does this.
        calling = {name for name in calling if len(self._versions.keys() & concordance.writers(name)) <= MOST_CALLERS}
        for kind, names in ((Kind.FUNCTION, called), (Kind.IN_BODY, calling), (Kind.OUTSIDE, calling)):
            for name in names:
                faulty = filter(self._fault, concordance.paths(kind, name))
                doubtful.update([path for path in faulty if path not in doubtful and self._uses(path, kind, name)])
        refused = filter(self._fault, concordance.paths(Kind.TRAIT, REFUSED))
        for path in doubtful.union(path for path in refused if self.index.files[path].summary.failure):
            if fault := self._fault(path):
                yield self.item(path), *fault

    def item(self, path: str) -> str:
        return f"{self._versions[path].blob if path in self._versions else ''}:{path}"

    def code(self, function: IndexedFunction) -> str:
        version = self._versions[function.file.path]
        if not (texts := self._texts.get(version)):
            data, definitions = self.repository.read(version.blob), function.file.summary.definitions
            if not self._is_builtin and self._fault(version.path):
                # A function that another engine has missed may still share a line with this one.
                definitions = slicing_engine().summarise(data, version.language).definitions
            texts = self._texts[version] = Texts(data, definitions)
        return texts.of(function.definition)
