"""Surveys each version of each source file once, on all cores, and gives every worker the repository's concordance."""

import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from uuid import uuid4

import numpy as np
import pyarrow as pa

from vuleval.core.hashing import opaque_id
from vuleval.datasets.dependencies.walking import TreeWalker
from vuleval.datasets.functions.summarising import rare_collections
from vuleval.datasets.functions.summary_cache import SummaryCache, cache_folder
from vuleval.datasets.study import Study
from vuleval.languages.c.linking.concordance import BETWEEN, Concordance, entries_of
from vuleval.languages.c.linking.survey import VERSION, Survey
from vuleval.store.atomic import TEMPORARY, DamagedError, naming
from vuleval.store.schemas import TEXT, TEXTS, table
from vuleval.store.tables import read_batches, table_writer
from vuleval.system.git.repository import Repository
from vuleval.system.workers.pool import run_tasks

_MOST_BLOBS_PER_TASK = 400
_FEWEST_BLOBS_PER_TASK = 40
# One row for versions of a file that were surveyed together. Each one's includes are a line apiece.
_SURVEYS = table(blobs=TEXTS, includes=TEXTS, keys=pa.binary(), defines=TEXT)
# The blobs that each path has in some commits.
Blobs = dict[str, list[str]]


@dataclass(frozen=True)
class Codebase:
    """A repository and how to read it: all that a worker needs."""

    repo: str
    path: Path
    engine: str
    fingerprint: str
    cache_root: Path
    include_tests: bool
    # Tells one build from the next, between which the cache or the clone may have changed.
    build_id: str = field(default_factory=lambda: uuid4().hex[:12])

    def open_cache(self) -> SummaryCache:
        return SummaryCache(self.cache_root, self.fingerprint, self.repo)

    @property
    def surveys(self) -> Path:
        return cache_folder(self.cache_root, self.fingerprint, self.repo) / f"surveys-{VERSION}"

    @property
    def scratch(self) -> Path:
        """It lasts for one build, and is in the workspace, which a cluster shares."""
        return self.cache_root / f"{TEMPORARY}{opaque_id(self.build_id, self.repo)[:12]}"


def _list(codebase: Codebase, commits: Iterable[str]) -> Blobs:
    found: Blobs = {}
    with Repository(codebase.path) as repository:
        walker = TreeWalker(repository, codebase.include_tests)
        for commit in commits:
            for version in filter(None, walker.step(commit).values()):
                found.setdefault(version.path, []).append(version.blob)
    return found


def _listed(study: Study, commits: Mapping[Codebase, Sequence[str]], label: str) -> dict[Codebase, Blobs]:
    """The source files of these commits, by path."""
    # With fewer repositories than cores, each is listed in stretches.
    size = -(-sum(map(len, commits.values())) // study.jobs)
    stretches = [(one, some[at : at + size]) for one, some in commits.items() for at in range(0, len(some), size)]
    found: dict[Codebase, Blobs] = {codebase: {} for codebase in commits}
    with study.progress.task(f"{label}: listing", sum(map(len, commits.values()))) as advance:
        for position, more in run_tasks(_list, stretches, study.jobs, study.cluster):
            codebase, stretch = stretches[position]
            for path, blobs in more.items():
                found[codebase][path] = list(dict.fromkeys(found[codebase].get(path, []) + blobs))
            advance(len(stretch))
    return {codebase: dict(sorted(own.items())) for codebase, own in found.items()}


def batches(wanted: Mapping[Codebase, Blobs], jobs: int) -> Iterator[tuple[Codebase, Blobs]]:
    """All versions of a file go in one, as they have much in common."""
    total = sum(map(count_blobs, wanted.values()))
    size = max(_FEWEST_BLOBS_PER_TASK, min(_MOST_BLOBS_PER_TASK, total // (6 * jobs)))
    for codebase, files in wanted.items():
        batch, count = Blobs(), 0
        for path, blobs in filter(lambda item: item[1], files.items()):
            batch[path] = blobs
            if (count := count + len(blobs)) >= size:
                yield codebase, batch
                batch, count = Blobs(), 0
        yield from [(codebase, batch)] if batch else []


def count_blobs(files: Blobs) -> int:
    return sum(map(len, files.values()))


@rare_collections()
def _survey(codebase: Codebase, files: Blobs) -> None:
    rows = []
    with Repository(codebase.path) as repository:
        texts = repository.read_all([blob for blobs in files.values() for blob in blobs])
        for blobs in files.values():
            survey = Survey()
            found = {blob: "\n".join(survey.add(data)) for blob in blobs if (data := next(texts)) is not None}
            words = {"keys": survey.keys().tobytes(), "defines": BETWEEN.join(survey.defines)}
            rows += [{"blobs": list(found), "includes": list(found.values()), **words}] if found else []
    if rows:
        with table_writer(codebase.surveys / f"{uuid4().hex}.parquet", _SURVEYS) as writer:
            writer.add_rows(rows)


def _unsurveyed(codebase: Codebase, files: Blobs) -> Blobs:
    known: set[str] = set()
    for path in codebase.surveys.glob("[!.]*.parquet"):
        try:
            # All columns are read, so that damage shows while it can still be mended.
            known.update(*[batch["blobs"].flatten().to_pylist() for batch in read_batches(path)])
        except DamagedError:
            path.unlink(missing_ok=True)
    return {path: [blob for blob in blobs if blob not in known] for path, blobs in files.items()} if known else files


def _write(path: Path, **columns: pa.Array) -> None:
    with naming(path), pa.ipc.new_file(path, (batch := pa.record_batch(columns)).schema) as writer:
        writer.write(batch)


def _mapped(path: Path) -> pa.RecordBatch:
    """All workers on a machine share these bytes, and only those that are looked at are read."""
    return pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0)


def _merge(codebase: Codebase, files: Blobs) -> None:
    numbers: dict[str, list[int]] = {}
    for number, blobs in enumerate(files.values()):
        for blob in blobs:
            numbers.setdefault(blob, []).append(number)
    keys, includes, defines = [], dict[str, str](), [list[str]() for _ in files]
    for path in sorted(codebase.surveys.glob("[!.]*.parquet")):
        for row in (row for batch in read_batches(path) for row in batch.to_pylist()):
            own = {it: text for it, text in zip(row["blobs"], row["includes"], strict=True) if it in numbers}
            for number in {number for blob in own if blob not in includes for number in numbers[blob]}:
                keys.append((number, np.frombuffer(row["keys"], np.uint32)))
                defines[number].append(row["defines"])
            includes |= own
    (folder := codebase.scratch).mkdir(parents=True, exist_ok=True)
    _write(folder / "entries", entries=pa.array(entries_of(keys)))
    _write(
        folder / "files", paths=pa.array(files, TEXT), defines=pa.array(map(BETWEEN.join, defines), pa.large_string())
    )
    written = pa.array(includes.values(), TEXT).dictionary_encode()
    _write(folder / "blobs", blobs=pa.array(includes, TEXT), includes=written)


def open_survey(codebase: Codebase) -> tuple[Concordance, dict[str, tuple[str, ...]]]:
    """With the includes of each blob that the clone has."""
    entries, files, blobs = (_mapped(codebase.scratch / name) for name in ("entries", "files", "blobs"))
    defines = lru_cache(maxsize=512)(lambda number: files["defines"][number].as_py())
    written = [
        tuple(map(sys.intern, text.split("\n"))) if text else () for text in blobs["includes"].dictionary.to_pylist()
    ]
    includes = map(written.__getitem__, blobs["includes"].indices.to_pylist())
    concordance = Concordance(files["paths"].to_pylist(), entries["entries"].to_numpy(), defines)
    return concordance, dict(zip(blobs["blobs"].to_pylist(), includes, strict=True))


def _prepare(study: Study, commits: Mapping[Codebase, Sequence[str]], label: str) -> None:
    files = _listed(study, commits, label)
    wanted = {codebase: _unsurveyed(codebase, own) for codebase, own in files.items()}
    tasks = list(batches(wanted, study.jobs))
    with study.progress.task(f"{label}: surveying", sum(map(count_blobs, wanted.values()))) as advance:
        for position, _ in run_tasks(_survey, tasks, study.jobs, study.cluster):
            advance(count_blobs(tasks[position][1]))
    with study.progress.task(f"{label}: indexing", len(files)) as advance:
        for _ in run_tasks(_merge, list(files.items()), study.jobs, study.cluster):
            advance(1)


@contextmanager
def surveyed(study: Study, commits: Mapping[Codebase, Sequence[str]], label: str = "deps") -> Iterator[None]:
    """Within it, any worker can make snapshots of these commits."""
    try:
        _prepare(study, commits, label)
        yield
    finally:
        for codebase in commits:
            shutil.rmtree(codebase.scratch, ignore_errors=True)
