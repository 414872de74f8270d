"""The `export` command's work: which functions are written, and with what.

Without a split, a protocol or a part, every function is written. The two layouts that fill a folder always take a
split. Fixes that have no function are not carried, and an import does not read the tiers back. Without labels, rows go
in the order of hashed ids, dependencies are left out if having them would give the label away, and the file cannot be
imported.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from vuleval.core.errors import UsageError, VulevalError
from vuleval.datasets.formats import hugging_face
from vuleval.datasets.formats.exported import authors_name, export_schema, narrowed, write_authors_layout, write_table
from vuleval.datasets.stages.collect import collected
from vuleval.datasets.stages.deps import deps
from vuleval.datasets.stages.imported import imported, uneven_dependencies
from vuleval.datasets.stages.slice import sliced
from vuleval.datasets.stages.split import PART_NAMES, split
from vuleval.datasets.study import Study
from vuleval.store.artifacts import Artifact
from vuleval.store.atomic import atomic_file
from vuleval.store.publishing import published, published_artifact
from vuleval.store.tables import Row, read_rows

_ROWS_AT_ONCE = 8192
AUTHORS, HUGGING_FACE = "vuleval", "hf"

# The text of a dataset card, from the split and from the file of each part that was written.
Describe = Callable[[Study, Artifact, Mapping[str, Path]], str]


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


def _targets(study: Study, request: ExportRequest, name: str) -> list[Path]:
    """The files that may be written or replaced."""
    if request.path.resolve().is_relative_to(study.dataset.data_dir.resolve()):
        raise UsageError(f"{request.path} is among the dataset's own files. Export to another folder.")
    files = [request.path]
    if name in (AUTHORS, HUGGING_FACE):
        if request.path.is_file():
            raise VulevalError(f"{request.path} is a file, and --format {name} fills a folder. Name another path.")
        files = [request.path / authors_name(part) for part in ([request.part] if request.part else PART_NAMES)]
        files = files if name == AUTHORS else hugging_face.own_files(request.path)
    for file in files:
        if file.is_dir() or (file.exists() and not request.replace):
            raise VulevalError(f"{file} exists. Name another path" + ("." if file.is_dir() else ", or pass --replace."))
    return files


def _split(study: Study, request: ExportRequest) -> Artifact:
    settings = study.dataset.settings
    return split(study, request.split or settings["by"], request.protocol or settings["protocol"])


def _parts(study: Study, request: ExportRequest, name: str) -> tuple[dict[str, str], str | None]:
    """Each function's part, and the name of the split if only its functions are wanted."""
    found = imported(study)
    given = read_rows(found.path("parts")) if found else []
    if request.split or request.protocol or request.part or name == HUGGING_FACE or (name == AUTHORS and not given):
        made = _split(study, request)
        rows = read_rows(made.path("split"), where=("part", [request.part]) if request.part else None)
        return {row["function_id"]: row["part"] for row in rows}, made.summary["name"]
    return {row["function_id"]: row["part"] for row in given}, "published-paper" if name == AUTHORS else None


def _dependencies(study: Study, request: ExportRequest, name: str) -> Artifact | None:
    found = imported(study)
    if found and not request.labels and found.summary["dependencies"] and request.dependencies is not False:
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
    labels = published_artifact(study.dataset, "labels")
    tiers = {row["function_id"]: row for row in read_rows(labels.path("labels"))} if labels else {}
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
            yield fixes.get(rows[key]["fix_id"], {}) | rows[key] | tiers.get(key, {}) | own


def _by_part(
    study: Study, request: ExportRequest, ids: Sequence[str], parts: Mapping[str, str]
) -> dict[str, list[str]]:
    """Without the empty parts, as `datasets` refuses a folder that has one."""
    by_part = {part: own for part in PART_NAMES if (own := [key for key in ids if parts[key] == part])}
    if not request.part and (empty := [PART_NAMES[part] for part in PART_NAMES if part not in by_part]):
        study.progress.warn(f"this split has no {' or '.join(empty)} functions, so the folder has no such part.")
    return by_part


def export(study: Study, request: ExportRequest, describe: Describe) -> dict[str, Any]:
    name = request.format or request.path.suffix.lower().removeprefix(".")
    if not request.format and name not in ("jsonl", "csv", "parquet"):
        raise UsageError(f"end {request.path} in .jsonl, .csv or .parquet, or pass --format, such as --format hf.")
    files = _targets(study, request, name)
    study.only_read()
    with study.exclusively():
        every = [row["function_id"] for row in read_rows(sliced(study).path("functions"), ["function_id"])]
        parts, split_name = _parts(study, request, name)
        ids = [key for key in every if key in parts or not split_name]
        if not ids:
            raise VulevalError(f"the {split_name} split has nothing in that part. Pick another --part or --split.")
        # Only one part of a strict split is sure to hold no function twice.
        blind = split_name == "none" or (request.part and not (split_name or "").endswith("-paper"))
        if not (request.labels or blind or study.dataset.is_imported):
            study.progress.warn(
                "this export may have functions both before and after their fix, so comparing those of one name "
                "gives the labels away. For a blind test, pass --part test --protocol strict."
            )
        dependencies = _dependencies(study, request, name)
        schema = export_schema(request.labels, dependencies is not None, "labels" in published(study.dataset))
        # Ids are hashes, so their order says nothing, where a source's order may be by label.
        ids = ids if request.labels else sorted(ids)

        def rows(own: Sequence[str]) -> Iterator[Row]:
            return (narrowed(row, schema) for row in _rows(study, own, parts, dependencies))

        if name == HUGGING_FACE:
            by_part = {part: rows(own) for part, own in _by_part(study, request, ids, parts).items()}
            card = partial(describe, study, _split(study, request))
            written = hugging_face.write_folder(request.path, schema, by_part, card)
        elif name == AUTHORS:
            written = write_authors_layout(request.path, rows(ids))
        else:
            with atomic_file(request.path) as temporary:
                write_table(temporary, name, schema, rows(ids))
            written = files
            if not request.part and request.split != "none":
                study.progress.note(
                    "export: Hugging Face's datasets loads a single file as one 'train' split, test functions "
                    "included. To keep the parts apart there, export with --format hf."
                )
        for stale in set(files).difference(written):
            stale.unlink(missing_ok=True)
    return {
        "files": [str(file) for file in files if file in written],
        "format": name,
        "functions": len(ids),
        "left_out": len(every) - len(ids),
        "split": split_name,
        "labels": request.labels,
        "dependencies": dependencies is not None,
    }
