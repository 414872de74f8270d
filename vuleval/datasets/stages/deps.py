"""The `deps` stage."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import tee
from typing import Any

from vuleval.core.engines import engine_id, engine_named
from vuleval.core.hashing import digest
from vuleval.core.progress import counted
from vuleval.core.records import MISSING_OBJECT
from vuleval.datasets.dependencies.finding import FixDependencies, Target
from vuleval.datasets.dependencies.parsing import (
    Source,
    collect_now,
    parse_snapshots,
    rare_collections,
    summarise,
)
from vuleval.datasets.dependencies.shard_rows import join_dependencies, shard_writer
from vuleval.datasets.dependencies.snapshots import Snapshot, in_history_order
from vuleval.datasets.functions.summarising import engine_here
from vuleval.datasets.functions.summary_cache import Version
from vuleval.datasets.repairs import open_current
from vuleval.datasets.repositories import locate
from vuleval.datasets.shards import Shard, run_shards, runs_of_fixes, shard_folder
from vuleval.datasets.stages.collect import collected
from vuleval.datasets.stages.imported import has_dependencies, imported, lacking
from vuleval.datasets.stages.slice import sliced
from vuleval.datasets.study import Study, count_reasons, run_stage
from vuleval.datasets.upgrades import engine_fingerprints
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.summaries import FileSummary
from vuleval.store import schemas
from vuleval.store.artifacts import Artifact, Output
from vuleval.store.keys import Key
from vuleval.store.tables import Row, read_batches, read_rows
from vuleval.system.git.repository import Repository

VERSION = 2
_FIXES_PER_SHARD = 16
FILES = {"dependencies": "dependencies.parquet", "unresolved": "unresolved.parquet"}


@dataclass(frozen=True)
class _Task:
    source: Source
    # Tells one build from the next, between which the cache or the clone may have changed.
    build_id: str
    # Each fix's parent commit, with the functions that were cut from it.
    fixes: list[tuple[str, list[Target]]]


class _Bench:
    """A worker keeps its last snapshot from shard to shard, as the next one is usually a few files away."""

    current: "_Bench | None" = None

    def __init__(self, task: _Task) -> None:
        self._owner = task.source, task.build_id
        self._engine = engine_here(task.source.engine)
        self._cache = task.source.open_cache()
        self.repository = Repository(task.source.path)
        self.bodies = task.source.open_bodies()
        self.snapshot = Snapshot(self.repository, self._summary, Index(self.bodies.get), task.source.include_tests)
        self.parsed = 0

    @classmethod
    def take(cls, task: _Task) -> "_Bench":
        """The caller puts it back in `current` if all went well."""
        bench, cls.current = cls.current, None
        if bench and bench._owner != (task.source, task.build_id):
            bench = None
            collect_now()
        return bench or cls(task)

    def _summary(self, version: Version) -> FileSummary:
        if not (summary := self._cache.get(version)):
            # The cache was damaged after it was filled, or the clone lacks the blob.
            summary = summarise(self.repository, self._engine, version)
            self.parsed += summary.failure != MISSING_OBJECT
        return summary


def _build_shard(task: _Task, output: Output) -> dict[str, int]:
    bench = _Bench.take(task)
    bench.parsed = 0
    unresolved: list[Row] = []
    faults = set()
    with bench.repository, rare_collections(), shard_writer(output) as writer:
        for parent, targets in task.fixes:
            bench.snapshot.move_to(parent)
            found = FixDependencies(bench.snapshot, targets)
            for rows in found.rows():
                writer.add(rows)
            unresolved += found.unresolved
            faults |= found.faults
    output.write("unresolved", schemas.UNRESOLVED, unresolved)
    skipped = [
        {"stage": "deps", "item": item, "reason": reason, "repo": task.source.repo, "detail": detail}
        for item, reason, detail in faults
    ]
    output.write("skipped", schemas.SKIPPED, _distinct(skipped))
    totals = {"related": writer.related, "parsed": bench.parsed, "bodies": bench.bodies.save()}
    _Bench.current = bench
    return totals


def _distinct(skipped: Iterable[Row]) -> list[Row]:
    """One row for a file version, however many snapshots hold it."""
    rows = {(row["repo"], row["item"].partition(":")[::-1], row["reason"]): row for row in skipped}
    return [rows[key] for key in sorted(rows)]


def _targets_by_fix(functions: Artifact) -> dict[str, list[Target]]:
    targets: dict[str, list[Target]] = {}
    for batch in read_batches(functions.path("functions"), ["fix_id", *Target._fields]):
        columns = batch.to_pydict()
        for fix_id, *fields in zip(*(columns[name] for name in ("fix_id", *Target._fields)), strict=True):
            targets.setdefault(fix_id, []).append(Target(*fields))
    return targets


def _shards(study: Study, fixes: Artifact, functions: Artifact, key: Key) -> list[Shard]:
    targets = _targets_by_fix(functions)
    by_repo: dict[str, list[Row]] = {}
    for fix in read_rows(fixes.path("fixes")):
        if fix["fix_id"] in targets:
            by_repo.setdefault(fix["repo"], []).append(fix)
    engine, build_id = key.params["engine"], uuid.uuid4().hex
    reading = engine, key.fingerprints[engine], study.dataset.shared_cache_dir, key.params["include_tests"]
    shards = []
    for repo in sorted(by_repo):
        source = Source(repo, locate(repo), *reading)
        with Repository(source.path) as repository:
            in_order = in_history_order(repository, by_repo[repo])
        for run in runs_of_fixes(in_order, _FIXES_PER_SHARD):
            task = _Task(source, build_id, [(fix["parent"], targets[fix["fix_id"]]) for fix in run])
            inputs = {"fixes": digest([repo, task.fixes])}
            shards.append(Shard(Key(key.stage, key.version, inputs, key.params, key.fingerprints), task, len(run)))
    return shards


def _build(study: Study, shards: Sequence[Shard], output: Output) -> dict[str, Any]:
    commits: dict[Source, list[str]] = {}
    for shard in shards:
        if not open_current(shard_folder(study, "deps", shard)):
            commits.setdefault(shard.task.source, []).extend(parent for parent, _ in shard.task.fixes)
    parsed = parse_snapshots(commits, study.jobs, study.cluster, study.progress)
    try:
        with closing(run_shards(study, "deps", _build_shard, shards)) as running:
            coming, kept = tee(running)
            join_dependencies(output, (part for part, _ in coming))
    finally:
        _Bench.current = None
    built = list(kept)
    parts = [part for part, _ in built]
    output.join("unresolved", schemas.UNRESOLVED, parts)
    skipped = _distinct(row for part in parts for row in read_rows(part.path("skipped")))
    output.write("skipped", schemas.SKIPPED, skipped)
    return {
        **{table: output.tables[table]["rows"] for table in FILES},
        "related": sum(part.summary["related"] for part in parts),
        "parsed": parsed + sum(part.summary["parsed"] for part, fresh in built if fresh),
        "bodies": sum(part.summary["bodies"] for part, fresh in built if fresh),
        "skipped": count_reasons(skipped),
    }


def deps(study: Study, engine: str | None = None) -> Artifact:
    """The callers and callees of the dataset's functions. It remembers the engine."""
    if found := imported(study):
        if engine or not has_dependencies(found.summary):
            what = "source trees for an engine to read" if engine else "dependencies, or source trees to find them in"
            raise lacking(study, what, "To have those, collect its commits into another dataset.")
        return found
    with study.exclusively():
        engine = engine_named(engine or study.dataset.settings["engine"])
        fingerprints = engine_fingerprints(study.dataset, engine_id(engine), lambda: engine_here(engine).fingerprint())
        functions, fixes = sliced(study), collected(study)
        inputs = {"fixes": fixes.digest("fixes"), "functions": functions.digest("functions")}
        params = {"engine": engine_id(engine), "include_tests": study.dataset.settings["include_tests"]}
        key = Key("deps", VERSION, inputs, params, fingerprints)
        built = False

        def build(output: Output) -> dict[str, Any]:
            nonlocal built
            built = True
            return _build(study, _shards(study, fixes, functions, key), output)

        def describe(summary: Mapping[str, Any]) -> str:
            return (
                f"{counted(summary['dependencies'], 'dependency', 'dependencies')} by {engine}, "
                f"{summary['related']:,} related, {counted(summary['unresolved'], 'unresolved call')}"
                + (f", parsed {counted(summary['parsed'], 'blob')}" if built else "")
            )

        artifact = run_stage(study, key, build, FILES, describe)
        study.dataset.remember(engine=engine)
    return artifact
