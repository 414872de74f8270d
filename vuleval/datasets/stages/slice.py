"""The `slice` stage."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.progress import counted
from vuleval.datasets.functions.downloading import download_fixes
from vuleval.datasets.functions.slicing import slice_fix
from vuleval.datasets.functions.summarising import rare_collections, slicing_engine, summariser
from vuleval.datasets.repositories import locate
from vuleval.datasets.stages.collect import collected
from vuleval.datasets.stages.imported import imported, lacking
from vuleval.datasets.stages.labels import tiered
from vuleval.datasets.stages.runner import Shard, Stage, run_shards, runs_of_fixes
from vuleval.datasets.study import Study, count_reasons, list_reasons
from vuleval.store import schemas
from vuleval.store.artifacts import Artifact, Key, Output
from vuleval.store.tables import Row, read_rows
from vuleval.system.git.repository import Repository

VERSION = 4
# Each batch has a fixed cost, which one batch a fix would make a tenth of the stage's time.
_ROWS_PER_BATCH = 1024


def _build_shard(cache_dir: Path, fixes: list[Row], include_tests: bool, clone: Path, output: Output) -> dict[str, int]:
    totals = {"fixes": 0, "functions": 0, "vulnerable": 0}
    skipped = []
    rows: list[Row] = []
    with (
        rare_collections(),
        Repository(clone) as repository,
        summariser(cache_dir, fixes[0]["repo"]) as summarise,
        output.writer("functions", schemas.FUNCTIONS) as writer,
    ):
        for fix in fixes:
            found = slice_fix(repository, summarise, fix, include_tests)
            rows += found.functions
            if len(rows) >= _ROWS_PER_BATCH or fix is fixes[-1]:
                writer.add_rows(rows)
                rows = []
            skipped += found.skipped
            totals["fixes"] += bool(found.functions)
            totals["functions"] += len(found.functions)
            totals["vulnerable"] += sum(function["label"] for function in found.functions)
    output.write("skipped", schemas.SKIPPED, map(asdict, skipped))
    return totals


def _shard(study: Study, key: Key, fixes: list[Row]) -> Shard:
    params = {"fixes": [[fix["repo"], fix["commit"], fix["cwes"]] for fix in fixes], **key.params}
    build = partial(_build_shard, study.dataset.shared_cache_dir, fixes, key.params["include_tests"])
    shard = Shard(study, replace(key, inputs={}, params=params), partial(build, Path()), len(fixes))
    # What was cut before needs no clone.
    if not shard.cached:
        shard.build = partial(build, locate(fixes[0]["repo"], network=study.network))
    return shard


def _join(parts: Sequence[Artifact], output: Output) -> dict[str, Any]:
    output.join("functions", schemas.FUNCTIONS, parts)
    output.join("skipped", schemas.SKIPPED, parts)
    skipped = read_rows(output.folder / "skipped.parquet")
    return {
        **{name: sum(part.summary[name] for part in parts) for name in ("fixes", "functions", "vulnerable")},
        "skipped": count_reasons(row for row in skipped if ":" not in row["item"]),
        "skipped_files": count_reasons(row for row in skipped if ":" in row["item"]),
    }


def sliced(study: Study, include_tests: bool | None = None) -> Artifact:
    """The dataset's functions. It remembers `include_tests`."""
    if found := imported(study):
        if include_tests is not None:
            raise lacking(study, "source files to cut again", "Its functions are as published.")
        return found
    with study.exclusively():
        fixes = collected(study)
        params = {"include_tests": study.dataset.settings["include_tests"] if include_tests is None else include_tests}
        fingerprints = {"engine": slicing_engine().fingerprint()}
        key = Key("slice", VERSION, {"fixes": fixes.digest("fixes")}, params, fingerprints)
        stage = Stage(study, key)
        if not (artifact := stage.cached):
            runs = list(runs_of_fixes(read_rows(fixes.path("fixes"))))
            shards = [_shard(study, key, run) for run in runs]
            pending = (fix for run, shard in zip(runs, shards, strict=True) if not shard.cached for fix in run)
            download_fixes(study, study.network, pending, params["include_tests"])
            parts = run_shards(study, "slice", shards)
            artifact = stage.create(partial(_join, parts))
        totals = artifact.summary
        words = f"{counted(totals['functions'], 'function')}, {totals['vulnerable']:,} vulnerable"
        words += f", from {counted(totals['fixes'], 'fix', 'fixes')}"
        stage.show(artifact, {"functions": "functions.parquet"}, words)
        study.dataset.remember(**params)
        if totals["functions"]:
            tiered(study, fixes, artifact)
    if not totals["functions"]:
        raise VulevalError(
            f"no fix is left ({list_reasons(totals['skipped'])}). "
            f"{study.dataset.data_dir / 'skipped.parquet'} lists them; collect fixes that change C or C++ functions."
        )
    return artifact


def required_tiers(study: Study) -> Artifact:
    if imported(study):
        raise lacking(study, "label tiers, which come from the fixes' commits", "Only a collected dataset has them.")
    with study.exclusively():
        if tiers := tiered(study, collected(study), sliced(study)):
            return tiers
    raise VulevalError("label tiers need the fixes' clones. Collect the same sources again.")
