"""The `deps` stage."""

import gc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa

from vuleval.core.choices import engine_id, engine_named
from vuleval.core.errors import SetupError
from vuleval.core.hashing import digest
from vuleval.core.progress import counted
from vuleval.core.records import Skipped
from vuleval.datasets.dependencies.finding import DependencyFinder, Target
from vuleval.datasets.dependencies.snapshots import Snapshot
from vuleval.datasets.dependencies.surveying import Codebase, surveyed
from vuleval.datasets.dependencies.walking import TreeWalker, in_history_order, is_linked
from vuleval.datasets.functions.summarising import collect_now, engine_here, rare_collections
from vuleval.datasets.repositories import download_trees, locate
from vuleval.datasets.stages.collect import collected
from vuleval.datasets.stages.imported import imported, lacking
from vuleval.datasets.stages.runner import Shard, Stage, run_shards, runs_of_fixes
from vuleval.datasets.stages.slice import sliced
from vuleval.datasets.study import Study, count_reasons
from vuleval.languages.c.linking.linker import MOST_CALLERS
from vuleval.languages.c.paths import may_be_table
from vuleval.store import schemas
from vuleval.store.artifacts import Artifact, Key, Output
from vuleval.store.publishing import published_artifact
from vuleval.store.tables import Row, Where, read_batches, read_rows
from vuleval.system.git.repository import Repository

VERSION = 6
FILES = {"dependencies": "dependencies.parquet", "unresolved": "unresolved.parquet"}
# In a tree with more source files than this, one fix is work enough for a shard.
_LARGE_TREE = 15_000

# One function is the dependency of many, so a shard holds its code once, in `codes`, and `links` gives the row.
_CODE = schemas.FOUND_DEPENDENCIES.get_field_index("code")
_LINKS = schemas.FOUND_DEPENDENCIES.set(_CODE, pa.field("code", pa.int64()))
_CODES = pa.schema([("code", pa.string())], metadata=schemas.FOUND_DEPENDENCIES.metadata)


class _Fix(NamedTuple):
    fix_id: str
    parent: str
    # The digest of its functions. A worker reads them itself, as all of a dataset's would fill the command's memory.
    targets: str


_Commits = dict[Codebase, list[str]]
_Planned = tuple[Codebase, list[_Fix], Shard]
# A worker keeps the snapshot of its last whole shard, as the next one is usually a few files away.
_kept: dict[Codebase, Snapshot] = {}


def _targets(functions: Artifact, where: Where = None) -> Iterator[tuple[str, list[Target]]]:
    """By fix, whose rows stand together."""
    batches = read_batches(functions.path("functions"), ["fix_id", *Target._fields], where)
    rows = (row for batch in batches for row in zip(*batch.to_pydict().values(), strict=True))
    for fix_id, own in groupby(rows, itemgetter(0)):
        yield fix_id, [Target(*row[1:]) for row in own]


@rare_collections()
def _build_shard(functions: Artifact, codebase: Codebase, fixes: Sequence[_Fix], output: Output) -> dict[str, int]:
    snapshot = _kept.pop(codebase, None) or Snapshot(codebase)
    if _kept:
        _kept.clear()
        collect_now()
    snapshot.parsed = snapshot.bodies.saved = 0
    found, targets = DependencyFinder(snapshot), dict(_targets(functions, ("fix_id", [fix.fix_id for fix in fixes])))
    with snapshot.repository:
        for fix in fixes:
            found.add_fix(fix.parent, targets[fix.fix_id])
            # A fix's linker is full of cycles and holds old files. Once it counted as long-lived, it would stay.
            gc.collect(1)
    codes = {code: number for number, code in enumerate(dict.fromkeys(row["code"] for row in found.dependencies))}
    output.write("codes", _CODES, ({"code": code} for code in codes))
    output.write("links", _LINKS, (row | {"code": codes[row["code"]]} for row in found.dependencies))
    output.write("unresolved", schemas.UNRESOLVED, found.unresolved)
    skipped = (asdict(Skipped("deps", item, reason, codebase.repo, detail)) for item, reason, detail in found.faults)
    output.write("skipped", schemas.SKIPPED, _distinct(skipped))
    related = sum(row["related"] for row in found.dependencies)
    snapshot.save()
    totals = {"related": related, "limited": found.limited, "parsed": snapshot.parsed, "bodies": snapshot.bodies.saved}
    _kept[codebase] = snapshot
    return totals


def _distinct(skipped: Iterable[Row]) -> list[Row]:
    """One row for a file version, however many snapshots hold it."""
    rows = {(row["repo"], row["item"].partition(":")[::-1], row["reason"]): row for row in skipped}
    return [rows[key] for key in sorted(rows)]


def _runs(study: Study, key: Key, fixes: Artifact, functions: Artifact) -> Iterator[tuple[Codebase, list[_Fix]]]:
    targets = {fix_id: digest(own) for fix_id, own in _targets(functions)}
    engine = key.params["engine"]
    reading = engine, key.fingerprints[engine], study.dataset.shared_cache_dir, key.params["include_tests"]
    for repo, in_repo in groupby(read_rows(fixes.path("fixes"), where=("fix_id", targets)), itemgetter("repo")):
        codebase = Codebase(repo, locate(repo, network=study.network), *reading)
        with Repository(codebase.path) as repository:
            in_order = in_history_order(repository, list(in_repo))
        for run in runs_of_fixes(in_order):
            yield codebase, [_Fix(fix["fix_id"], fix["parent"], targets[fix["fix_id"]]) for fix in run]


def _shard(study: Study, key: Key, functions: Artifact, codebase: Codebase, run: list[_Fix]) -> Shard:
    own_key = replace(key, inputs={"fixes": digest([codebase.repo, run])})
    return Shard(study, own_key, partial(_build_shard, functions, codebase, run), len(run))


def _is_large(codebase: Codebase, commit: str) -> bool:
    with Repository(codebase.path) as repository:
        return len(TreeWalker(repository, codebase.include_tests).step(commit)) > _LARGE_TREE


def _unbuilt(planned: Iterable[_Planned]) -> _Commits:
    commits: _Commits = {}
    for codebase, run, shard in planned:
        if not shard.cached:
            commits.setdefault(codebase, []).extend(fix.parent for fix in run)
    return commits


def _shards(study: Study, key: Key, fixes: Artifact, functions: Artifact) -> tuple[list[Shard], _Commits]:
    """The shards, and the commits whose sources are read by those that are still to be built."""
    shard_of = partial(_shard, study, key, functions)
    whole = [(codebase, run, shard_of(codebase, run)) for codebase, run in _runs(study, key, fixes, functions)]
    wanted, is_source = _unbuilt(whole), partial(is_linked, include_tests=key.params["include_tests"])
    download_trees(study.network, {codebase.repo: own for codebase, own in wanted.items()}, is_source, may_be_table)
    large = {codebase for codebase, own in wanted.items() if _is_large(codebase, own[-1])}
    planned: list[_Planned] = []
    for codebase, run, shard in whole:
        if codebase in large and not shard.cached:
            planned += [(codebase, [fix], shard_of(codebase, [fix])) for fix in run]
        else:
            planned.append((codebase, run, shard))
    return [shard for *_, shard in planned], _unbuilt(planned)


def _join(study: Study, parts: Sequence[Artifact], fresh: Sequence[Artifact], output: Output) -> dict[str, Any]:
    with (
        output.writer("dependencies", schemas.FOUND_DEPENDENCIES) as writer,
        study.progress.task("deps: joining", sum(part.rows("links") for part in parts)) as advance,
    ):
        for part in filter(lambda part: part.rows("links"), parts):
            codes = pa.concat_arrays([batch["code"] for batch in read_batches(part.path("codes"))])
            for batch in read_batches(part.path("links")):
                writer.add_batch(batch.set_column(_CODE, "code", codes.take(batch["code"])))
                advance(batch.num_rows)
    output.join("unresolved", schemas.UNRESOLVED, parts)
    skipped = _distinct(row for part in parts for row in read_rows(part.path("skipped")))
    output.write("skipped", schemas.SKIPPED, skipped)
    return {
        **{table: output.tables[table]["rows"] for table in FILES},
        "related": sum(part.summary["related"] for part in parts),
        "limited": sum(part.summary["limited"] for part in parts),
        "parsed": sum(part.summary["parsed"] for part in fresh),
        "bodies": sum(part.summary["bodies"] for part in fresh),
        "skipped": count_reasons(skipped),
    }


def _fingerprints(study: Study, engine: str) -> Mapping[str, Any]:
    """Dependencies that an engine found can still be read on a machine that lacks it."""
    try:
        return {engine_id(engine): engine_here(engine).fingerprint()}
    except SetupError:
        stored = published_artifact(study.dataset, "deps")
        if not stored or engine_id(engine) not in stored.manifest["key"]["fingerprints"]:
            raise
        return stored.manifest["key"]["fingerprints"]


def deps(study: Study, engine: str | None = None) -> Artifact:
    """The callers and callees of the dataset's functions. It remembers the engine."""
    if found := imported(study):
        if engine or not found.summary["dependencies"]:
            what = "source trees for an engine to read" if engine else "dependencies, or source trees to find them in"
            raise lacking(study, what, "To have those, collect its commits into another dataset.")
        return found
    with study.exclusively():
        engine = engine_named(engine or study.dataset.settings["engine"])
        fingerprints = _fingerprints(study, engine)
        functions, fixes = sliced(study), collected(study)
        inputs = {"fixes": fixes.digest("fixes"), "functions": functions.digest("functions")}
        params = {"engine": engine_id(engine), "include_tests": study.dataset.settings["include_tests"]}
        key = Key("deps", VERSION, inputs, params, fingerprints)
        stage = Stage(study, key)
        if not (artifact := stage.cached):
            shards, commits = _shards(study, key, fixes, functions)
            try:
                with rare_collections(), surveyed(study, commits):
                    parts = run_shards(study, "deps", shards)
            finally:
                _kept.clear()
            fresh = [part for part, shard in zip(parts, shards, strict=True) if not shard.cached]
            artifact = stage.create(partial(_join, study, parts, fresh))
        totals = artifact.summary
        words = (
            f"{counted(totals['dependencies'], 'dependency', 'dependencies')} by {engine}, "
            f"{totals['related']:,} related, {counted(totals['unresolved'], 'unresolved call')}"
        )
        if limited := totals.get("limited"):
            words += f", {counted(limited, 'function')} cut to the nearest {MOST_CALLERS:,} callers"
        stage.show(artifact, FILES, words if stage.cached else f"{words}, parsed {counted(totals['parsed'], 'blob')}")
        study.dataset.remember(engine=engine)
    return artifact
