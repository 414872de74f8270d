"""One repository's part of a scan: its pairs of trees, and what is known of them whatever the method."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, partial
from itertools import groupby

import pyarrow as pa

from vuleval.core.choices import BUILTIN
from vuleval.core.hashing import digest
from vuleval.core.progress import Progress
from vuleval.datasets.dependencies.snapshots import Snapshot, outline_all
from vuleval.datasets.dependencies.surveying import Codebase, surveyed
from vuleval.datasets.dependencies.walking import in_history_order
from vuleval.datasets.functions.summarising import rare_collections, slicing_engine, summariser
from vuleval.datasets.repositories import locate
from vuleval.datasets.study import Study
from vuleval.languages.c.linking.linker import MOST_CALLERS, Linker
from vuleval.languages.c.paths import language_of
from vuleval.store.artifacts import Key, Output, create_artifact, open_artifact
from vuleval.store.schemas import INT, TEXT, TEXTS, table
from vuleval.store.tables import Row, read_rows
from vuleval.system.git.repository import Repository
from vuleval.system.git.trees import GitTree, Trees
from vuleval.tasks.scan.options import BEFORE
from vuleval.tasks.scan.outlines import Outlines
from vuleval.tasks.scan.pairs import Pair, download_pairs, pair_of

# Raise it when the trees, or what is worked out from them, change.
VERSION = 1
_CVE = re.compile(rb"(?i)cve[-_ ]?(\d{4})[-_ ](\d{4,})")
_FACTS = table(tree_id=TEXT, lines=INT, hinted_lines=INT, naming_cve=TEXTS)
_NEIGHBOURS = table(fix_id=TEXT, path=TEXT, name=TEXT)


def _cves_in(data: bytes) -> frozenset[str]:
    found = _CVE.findall(data) if any(word in data for word in (b"CVE", b"cve", b"Cve")) else ()
    return frozenset(f"CVE-{year.decode()}-{number.decode()}" for year, number in found)


class _Reader:
    """Reads each version of a file once."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], tuple[int, frozenset[str]]] = {}

    def read(self, trees: Sequence[GitTree], progress: Progress, label: str) -> None:
        fresh: dict[tuple[str, str], GitTree] = {}
        for tree in trees:
            fresh |= dict.fromkeys(tree.versions().items() - fresh.keys(), tree)
        with progress.task(label, len(fresh)) as advance:
            for (path, version), tree in fresh.items():
                try:
                    data = tree.read(path)
                except FileNotFoundError:
                    data = b""
                lines = data.count(b"\n") + (data[-1:] not in b"\n") if language_of(path) else 0
                self._known[path, version] = lines, _cves_in(data) | _cves_in(path.encode(errors="replace"))
                advance(1)

    def facts(self, tree: GitTree, hinted: Collection[str], cves: Collection[str]) -> Row:
        versions, known = tree.versions(), self._known
        found = list(map(known.__getitem__, versions.items()))
        naming = (path for path, (_, named) in zip(versions, found, strict=True) if named and named & {*cves})
        return {
            "tree_id": tree.id,
            "lines": sum(lines for lines, _ in found),
            "hinted_lines": sum(known[path, versions[path]][0] for path in hinted),
            "naming_cve": sorted(naming),
        }


class Project:
    """It is valid while `stack` is open. `fixes` have their targets' ids under `targets`."""

    def __init__(self, study: Study, repo: str, fixes: Sequence[Row], stack: ExitStack) -> None:
        self.repo, self._study, self._stack = repo, study, stack
        self._path = locate(repo, network=study.network)
        download_pairs(study.network, fixes)
        trees = stack.enter_context(closing(Trees(locate)))
        with Repository(self._path) as repository:
            in_order = in_history_order(repository, fixes)
            pairs = [pair_of(trees, repository, fix, fix["targets"]) for fix in in_order]
        # A fix that moves its function among the tests leaves nothing to find in the second tree.
        self.pairs: list[Pair] = [pair for pair in pairs if pair.targets[BEFORE]]

    @property
    def name(self) -> str:
        return self.repo.rstrip("/").rpartition("/")[2]

    def _remembered(self, name: str, schema: pa.Schema, work_out: Callable[[], Iterator[Row]]) -> list[Row]:
        fixes = [[pair.fix["commit"], pair.fix["cves"], sorted(pair.fix["targets"])] for pair in self.pairs]
        key = Key(
            "trees", VERSION, {"fixes": digest(fixes)}, {"what": name}, {"engine": slicing_engine().fingerprint()}
        )
        folder = self._study.folder_of(key)
        if found := open_artifact(folder):
            return read_rows(found.path(name))
        rows = list(work_out())

        def store(output: Output) -> Row:
            output.write(name, schema, rows)
            return {}

        create_artifact(folder, key, store)
        return rows

    @cached_property
    def _codebase(self) -> Codebase:
        """Its caches are those that `deps` uses too."""
        cache, engine = self._study.dataset.shared_cache_dir, slicing_engine().fingerprint()
        return Codebase(self.repo, self._path, BUILTIN, engine, cache, True)

    @cached_property
    def outlines(self) -> Outlines:
        cache = self._codebase.open_cache()
        prepare = partial(outline_all, self._study, self._codebase, cache, self.name)
        return Outlines(self._stack.enter_context(summariser(self._codebase.cache_root, self.repo, cache)), prepare)

    @cached_property
    def facts(self) -> Mapping[str, Row]:
        """By tree: its lines of C and C++, and the files that name one of its fix's CVEs."""

        def work_out() -> Iterator[Row]:
            reader = _Reader()
            trees = [tree for pair in self.pairs for tree in pair.trees.values()]
            reader.read(trees, self._study.progress, f"{self.name}: counting lines")
            for pair in self.pairs:
                for side, tree in pair.trees.items():
                    yield reader.facts(tree, pair.changed[side], pair.fix["cves"])

        return {row["tree_id"]: row for row in self._remembered("facts", _FACTS, work_out)}

    def _linked(self) -> Iterator[Row]:
        with (
            surveyed(self._study, {self._codebase: [pair.fix["parent"] for pair in self.pairs]}, self.name),
            (snapshot := Snapshot(self._codebase)).repository,
            rare_collections(),
            self._study.progress.task(f"{self.name}: linking", len(self.pairs)) as advance,
        ):
            for pair in self.pairs:
                snapshot.move_to(pair.fix["parent"])
                places = {(target.path, target.span.first) for target in pair.targets[BEFORE]}
                files = filter(None, map(snapshot.index.files.get, {path for path, _ in places}))
                own = [
                    it for file in files for it in file.functions() if (file.path, it.definition.start_line) in places
                ]
                linker = Linker(snapshot.index)
                linked = {function: linker.links(function) for function in own}
                callers = linker.callers(linked.keys(), linked, MOST_CALLERS)
                found = {
                    (it.file.path, it.definition.name) for one in own for it in (*linked[one].callees, *callers[one])
                }
                yield from ({"fix_id": pair.fix["fix_id"], "path": path, "name": name} for path, name in sorted(found))
                advance(1)
        snapshot.save()

    @cached_property
    def neighbours(self) -> Mapping[str, list[tuple[str, str]]]:
        """By fix: the path and name of its targets' direct callers and callees."""
        rows = self._remembered("neighbours", _NEIGHBOURS, self._linked)
        by_fix = groupby(rows, lambda row: row["fix_id"])
        return {fix_id: [(row["path"], row["name"]) for row in own] for fix_id, own in by_fix}


@contextmanager
def opened(study: Study, fixes: Sequence[Row]) -> Iterator[Project]:
    """The fixes are of one repository."""
    with ExitStack() as stack:
        yield Project(study, fixes[0]["repo"], fixes, stack)


def by_project(fixes: Sequence[Row]) -> list[list[Row]]:
    ordered = sorted(fixes, key=lambda fix: (fix["repo"], fix["date"], fix["fix_id"]))
    return [list(own) for _, own in groupby(ordered, lambda fix: fix["repo"])]
