"""The `export` command's work: join a dataset's tables into one row a function, and write those."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.hashing import opaque_id
from vuleval.datasets.formats.exporters import WRITERS, authors_name, export_schema, narrowed, write_authors_layout
from vuleval.datasets.stages.collect import collected
from vuleval.datasets.stages.deps import deps
from vuleval.datasets.stages.imported import has_dependencies, imported, uneven_dependencies
from vuleval.datasets.stages.slice import sliced
from vuleval.datasets.stages.split import PART_NAMES, split
from vuleval.datasets.study import Study
from vuleval.store.artifacts import Artifact
from vuleval.store.atomic import atomic_file
from vuleval.store.publishing import published
from vuleval.store.tables import Row, read_rows

AUTHORS = "vuleval"
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class ExportRequest:
    """None leaves the choice to the path's suffix or to the dataset."""

    path: Path
    format: str | None = None
    labels: bool = True
    split: str | None = None
    protocol: str | None = None
    part: str | None = None
    dependencies: bool | None = None
    replace: bool = False


def _format(request: ExportRequest) -> str:
    name = request.format or request.path.suffix.lower().removeprefix(".")
    if not request.format and name not in WRITERS:
        raise UsageError(f"end {request.path} in .jsonl, .csv or .parquet, or pass --format.")
    return name


def _check_target(study: Study, request: ExportRequest, files: Sequence[Path]) -> None:
    if request.path.resolve().is_relative_to(study.dataset.data_dir.resolve()):
        raise UsageError(f"{request.path} is among the dataset's own files. Export to another folder.")
    for file in files:
        if file.is_dir() or (file.exists() and not request.replace):
            raise VulevalError(f"{file} exists. Name another path" + ("." if file.is_dir() else ", or pass --replace."))


def _parts(study: Study, request: ExportRequest, by_part: bool) -> tuple[dict[str, str], str | None]:
    """Each function's part, and the name of the split if only its functions are wanted."""
    found, settings = imported(study), study.dataset.settings
    given = read_rows(found.path("parts")) if found else []
    if request.split or request.protocol or request.part or (by_part and not given):
        made = split(study, request.split or settings["by"], request.protocol or settings["protocol"])
        rows = read_rows(made.path("split"), where=("part", [request.part]) if request.part else None)
        return {row["function_id"]: row["part"] for row in rows}, made.summary["name"]
    return {row["function_id"]: row["part"] for row in given}, "published-paper" if by_part else None


def _dependencies(study: Study, request: ExportRequest, name: str) -> Artifact | None:
    found = imported(study)
    if found and not request.labels and has_dependencies(found.summary) and request.dependencies is not False:
        problem = uneven_dependencies(found.summary)
        if problem and request.dependencies:
            raise VulevalError(f"{problem}, so they would give the labels away. Leave --dependencies out.")
        if problem:
            study.progress.warn(f"{problem}, so they are left out with the labels.")
            return None
    # Building them takes minutes, so only the layout that is made for them does it unasked.
    at_hand = "deps" in published(study.dataset) or (name == AUTHORS and not found)
    return deps(study) if (at_hand if request.dependencies is None else request.dependencies) else None


def _rows(study: Study, ids: Sequence[str], parts: Mapping[str, str], dependencies: Artifact | None) -> Iterator[Row]:
    functions, found = sliced(study), imported(study)
    fixes = {fix["fix_id"]: fix for fix in read_rows(collected(study).path("fixes"))}
    # Having no dependencies is not the same as nobody having looked for any.
    unknown = read_rows(found.path("origins"), ["function_id"], ("has_dependencies", [False])) if found else []
    unlinked = {row["function_id"] for row in unknown}
    for start in range(0, len(ids), _ROWS_AT_ONCE):
        wanted = ("function_id", ids[start : start + _ROWS_AT_ONCE])
        rows = {row["function_id"]: row for row in read_rows(functions.path("functions"), where=wanted)}
        owned = defaultdict(list)
        for row in read_rows(dependencies.path("dependencies"), where=wanted) if dependencies else ():
            owned[row["function_id"]].append(row)
        for key in wanted[1]:
            own = {"part": parts.get(key), "dependencies": None if key in unlinked else owned[key]}
            yield fixes.get(rows[key]["fix_id"], {}) | rows[key] | own


def _blind(row: Row) -> Row:
    """An import may list related dependencies first."""
    listed = row["dependencies"] or []
    return row | {"dependencies": sorted(listed, key=lambda item: opaque_id("export", item["dependency_id"]))}


def export(study: Study, request: ExportRequest) -> dict[str, Any]:
    name = _format(request)
    files = [request.path / authors_name(part) for part in PART_NAMES] if name == AUTHORS else [request.path]
    files = [request.path / authors_name(request.part)] if name == AUTHORS and request.part else files
    _check_target(study, request, files)
    study.only_read()
    with study.exclusively():
        every = [row["function_id"] for row in read_rows(sliced(study).path("functions"), ["function_id"])]
        parts, split_name = _parts(study, request, name == AUTHORS)
        ids = [key for key in every if key in parts or not split_name]
        if not ids:
            raise VulevalError(f"the {split_name} split has nothing in that part. Pick another --part or --split.")
        dependencies = _dependencies(study, request, name)
        schema = export_schema(request.labels, dependencies is not None)
        # Ids are hashes, so their order says nothing, where a source's order may be by label.
        joined = _rows(study, ids if request.labels else sorted(ids), parts, dependencies)
        rows = (narrowed(row if request.labels else _blind(row), schema) for row in joined)
        if name == AUTHORS:
            written = write_authors_layout(request.path, rows)
            for stale in set(files).difference(written):
                stale.unlink(missing_ok=True)
            files = [file for file in files if file in written]
        else:
            with atomic_file(request.path) as temporary:
                WRITERS[name](temporary, schema, rows)
    return {
        "files": list(map(str, files)),
        "format": name,
        "functions": len(ids),
        "left_out": len(every) - len(ids),
        "split": split_name,
        "labels": request.labels,
        "dependencies": dependencies is not None,
    }
