"""The `slice` stage."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.progress import counted
from vuleval.datasets.dependencies.parsing import rare_collections
from vuleval.datasets.functions.summarising import slicing_engine, summariser
from vuleval.datasets.repositories import locate
from vuleval.datasets.shards import Shard, run_shards, runs_of_fixes
from vuleval.datasets.stages.collect import collected
from vuleval.datasets.stages.imported import imported, lacking
from vuleval.datasets.study import Study, count_reasons, list_reasons, run_stage
from vuleval.store import schemas
from vuleval.store.artifacts import Artifact, Output
from vuleval.store.keys import Key
from vuleval.store.tables import Row, read_batches, read_rows
from vuleval.system.git.repository import Repository

VERSION = 2
_FIXES_PER_SHARD = 16
_ROWS_PER_BATCH = 1024


@dataclass(frozen=True)
class _Task:
    path: Path
    cache_dir: Path
    fixes: list[Row]
    include_tests: bool


def _build_shard(task: _Task, output: Output) -> dict[str, int]:
    from vuleval.datasets.functions.slicing import slice_fix

    totals = {"fixes": 0, "functions": 0, "vulnerable": 0}
    skipped = []
    rows: list[Row] = []
    with (
        rare_collections(),
        Repository(task.path) as repository,
        summariser(task.cache_dir, task.fixes[0]["repo"]) as summarise,
        output.writer("functions", schemas.FUNCTIONS) as writer,
    ):
        for fix in task.fixes:
            found = slice_fix(repository, summarise, fix, task.include_tests)
            rows += found.functions
            if len(rows) >= _ROWS_PER_BATCH or fix is task.fixes[-1]:
                writer.add_rows(rows)
                rows = []
            skipped += found.skipped
            totals["fixes"] += bool(found.functions)
            totals["functions"] += len(found.functions)
            totals["vulnerable"] += sum(function["label"] for function in found.functions)
    output.write("skipped", schemas.SKIPPED, map(asdict, skipped))
    return totals


def _build(study: Study, fixes: Artifact, key: Key, output: Output) -> dict[str, Any]:
    shards = []
    for run in runs_of_fixes(read_rows(fixes.path("fixes")), _FIXES_PER_SHARD):
        named = {"fixes": [[fix["repo"], fix["commit"], fix["cwes"]] for fix in run], **key.params}
        task = _Task(locate(run[0]["repo"]), study.dataset.shared_cache_dir, run, key.params["include_tests"])
        shards.append(Shard(Key(key.stage, key.version, {}, named, key.fingerprints), task, len(run)))
    parts = []
    with (
        closing(run_shards(study, "slice", _build_shard, shards)) as built,
        output.writer("functions", schemas.FUNCTIONS) as writer,
    ):
        for part, _ in built:
            parts.append(part)
            for batch in read_batches(part.path("functions")):
                writer.add_batch(batch)
            # Now, while the workers are busy, and not after the last of them.
            writer.flush()
    output.join("skipped", schemas.SKIPPED, parts)
    skipped = read_rows(output.folder / "skipped.parquet")
    return {
        **{name: sum(part.summary[name] for part in parts) for name in ("fixes", "functions", "vulnerable")},
        "skipped": count_reasons(row for row in skipped if ":" not in row["item"]),
        "skipped_files": count_reasons(row for row in skipped if ":" in row["item"]),
    }


def _describe(summary: Mapping[str, Any]) -> str:
    return (
        f"{counted(summary['functions'], 'function')}, {summary['vulnerable']:,} vulnerable, "
        f"from {counted(summary['fixes'], 'fix', 'fixes')}"
    )


def sliced(study: Study, include_tests: bool | None = None) -> Artifact:
    """The dataset's functions. It remembers `include_tests`."""
    if found := imported(study):
        if include_tests is not None:
            raise lacking(study, "source files to cut again", "Its functions are as published.")
        return found
    with study.exclusively():
        fixes = collected(study)
        params = {"include_tests": study.dataset.settings["include_tests"] if include_tests is None else include_tests}
        key = Key(
            "slice", VERSION, {"fixes": fixes.digest("fixes")}, params, {"engine": slicing_engine().fingerprint()}
        )
        artifact = run_stage(
            study, key, lambda output: _build(study, fixes, key, output), {"functions": "functions.parquet"}, _describe
        )
        study.dataset.remember(**params)
    if not artifact.summary["functions"]:
        raise VulevalError(
            f"no fix is left ({list_reasons(artifact.summary['skipped'])}). "
            f"{study.dataset.data_dir / 'skipped.parquet'} lists them; collect fixes that change C or C++ functions."
        )
    return artifact
