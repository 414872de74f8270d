"""The `import` stage. Its tables are the dataset's own data, and need the source no more."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

from vuleval.core.errors import UsageError, VulevalError, unknown_name
from vuleval.core.hashing import digest
from vuleval.core.progress import counted
from vuleval.datasets.formats import cvefixes, d2a, flat, reposvul, table, vulbench
from vuleval.datasets.formats.records import Hints, Importer, Item
from vuleval.datasets.formats.writing import write_import
from vuleval.datasets.stages.split import split, with_defaults
from vuleval.datasets.study import Study, list_reasons
from vuleval.store.artifacts import MANIFEST, Artifact, Key, Output, create_artifact, mark_of, matches, open_artifact
from vuleval.store.atomic import DamagedError, read_manifest, write_manifest
from vuleval.system.files.archives import MOST_UNPACKED_BYTES, files_under, open_members

VERSION = 3
_NOTE_EVERY_S = 30
_IMPORTERS = {
    "vuleval": reposvul.VULEVAL,
    "reposvul": reposvul.REPOSVUL,
    "primevul": flat.PRIMEVUL,
    "bigvul": flat.BIGVUL,
    "devign": flat.DEVIGN,
    "diversevul": flat.DIVERSEVUL,
    "reveal": flat.REVEAL,
    "megavul": flat.MEGAVUL,
    "cvefixes": cvefixes.CVEFIXES,
    "d2a": d2a.D2A,
    "vulbench": vulbench.VULBENCH,
    "table": table.TABLE,
}


@dataclass(frozen=True)
class ImportRequest:
    format: str
    paths: Sequence[Path] = ()
    # The name in the file for a field of ours.
    columns: Mapping[str, str] = field(default_factory=dict)
    # Languages to keep beside C and C++, or `all`.
    languages: Sequence[str] = ()
    replace: bool = False
    most_unpacked_bytes: int = MOST_UNPACKED_BYTES
    # The labels that mean vulnerable, and the order of day, month and year, where the table leaves them open.
    vulnerable: Sequence[str] = ()
    date_order: str | None = None


def find_importer(name: str) -> Importer:
    if name not in _IMPORTERS:
        raise unknown_name("format", name, _IMPORTERS)
    return _IMPORTERS[name]


def _own_folders(study: Study) -> set[Path]:
    """A source folder may hold the workspace."""
    dataset = study.dataset
    datasets = [path.parent for path in dataset.data_dir.parent.glob("*/.lock")]
    return {path.resolve() for path in (*datasets, dataset.results_dir.parent)}


def _digest_of(study: Study, files: Sequence[tuple[str, Path]]) -> str:
    """Of names and contents. A file that has not been touched since the last import is not read again."""
    memory, known = study.dataset.cache_dir / "sources.json", {}
    with suppress(DamagedError, KeyError):
        known = read_manifest(memory)["files"]
    marks = {}
    for _, path in files:
        mark = known.get(str(path.absolute()))
        marks[str(path.absolute())] = mark if mark and matches(path, mark) else mark_of(path)
    if marks != known:
        write_manifest(memory, {"files": marks})
    return digest([[name, marks[str(path.absolute())]["sha256"]] for name, path in files])


def _check_replacing(study: Study, key: Key) -> None:
    """The same source may be read again, as after damage or an upgrade."""
    try:
        old = read_manifest(study.dataset.import_dir / MANIFEST)["key"]
    except (DamagedError, KeyError):
        return
    if (old["inputs"], old["params"]) != (key.inputs, key.params):
        raise VulevalError(
            f"the dataset '{study.dataset.name}' holds another import ({old['params']['format']}). "
            "Name a new one with -d, or pass --replace."
        )


def _reads_more(stored: Artifact) -> bool:
    """Whether an earlier release left out rows that may now be read. Any other import of its stays a cache hit."""
    reasons = stored.summary["skipped"]
    return "warnings" not in stored.summary and any(reason.startswith(("unreadable", "no ")) for reason in reasons)


def _reported(study: Study, items: Iterable[Item]) -> Iterator[Item]:
    """The number of rows is unknown until the end, so there is no bar."""
    due = monotonic() + _NOTE_EVERY_S
    for number, item in enumerate(items, 1):
        if monotonic() >= due:
            due = monotonic() + _NOTE_EVERY_S
            study.progress.note(f"import: {number:,} rows so far")
        yield item


def _build(study: Study, request: ImportRequest, paths: Sequence[Path], key: Key, output: Output) -> dict[str, Any]:
    importer = find_importer(request.format)
    with open_members(paths, request.most_unpacked_bytes, _own_folders(study)) as members:
        items = _reported(study, importer.read(members, Hints(request.columns, request.vulnerable, request.date_order)))
        totals = write_import(output, request.format, items, key.params["languages"])
    if not totals["functions"]:
        example = f" {totals['examples'][next(iter(totals['skipped']))].rstrip('.')}." if totals["skipped"] else ""
        raise VulevalError(
            f"nothing to import from {', '.join(map(str, paths))} ({list_reasons(totals['skipped']) or 'no rows'})."
            f"{example} Check the format's name" + (", or name columns with --column." if importer.fields else ".")
        )
    splits = ["published"] * ("test" in totals["parts"]) + ["time"] * (totals["dated"] == totals["functions"])
    return totals | {
        "format": request.format,
        "labels": importer.labels,
        # The first of these that the data supports is the default.
        "splits": [importer.split] if importer.split else [*splits, "random", "none"],
        "protocol": importer.protocol,
    }


def _announce(study: Study, totals: Mapping[str, Any], cached: bool) -> None:
    sizes = f"{counted(totals['functions'], 'function')}, {totals['vulnerable']:,} vulnerable"
    study.progress.note(f"import: {'cache hit, ' * cached}{sizes}")
    for reason, number in totals["skipped"].items():
        study.progress.warn(f"{number:,} skipped{', such as' * (number > 1)} {totals['examples'][reason]}")
    for warning in totals.get("warnings", ()):
        study.progress.warn(f"{warning}.")
    if totals["parts"] and "test" not in totals["parts"]:
        study.progress.warn("the published split has no test part, so it is not the default.")


def import_dataset(study: Study, request: ImportRequest) -> Artifact:
    importer, dataset = find_importer(request.format), study.dataset
    hints = {"--column": request.columns, "--vulnerable": request.vulnerable, "--date-order": request.date_order}
    for flag in (flag for flag, value in hints.items() if value and not importer.fields):
        raise UsageError(f"{flag} has no effect on the format {request.format}. Leave it out.")
    for name in request.columns:
        if name not in importer.fields:
            raise unknown_name("field", name, importer.fields)
    if dataset.exists and not dataset.is_imported and (dataset.data_dir / "claims.parquet").exists():
        raise VulevalError(f"the dataset '{dataset.name}' holds collected fixes. Name a new one with -d.")
    if not (paths := list({path.resolve(): path for path in request.paths}.values())):
        if not importer.fetch:
            raise UsageError(f"name the file, folder or archive to read: vuleval import {request.format} PATH")
        paths = [importer.fetch()]
    files = [item for path in paths for item in files_under(path, _own_folders(study)).items()]
    languages = sorted(set(map(table.language_named, request.languages)) - {"c", "c++"})
    params: dict[str, Any] = {"format": request.format, "columns": dict(request.columns), "languages": languages}
    params |= {"vulnerable": sorted(request.vulnerable)} if request.vulnerable else {}
    params |= {"date_order": request.date_order} if request.date_order else {}
    with study.exclusively():
        key = Key("import", VERSION, {"source": _digest_of(study, files)}, params, {"importer": importer.version})
        artifact = open_artifact(dataset.import_dir)
        cached = artifact is not None and artifact.manifest["key"] == key.as_json() and not _reads_more(artifact)
        if artifact is None or not cached:
            if not request.replace:
                _check_replacing(study, key)
            artifact = create_artifact(dataset.import_dir, key, partial(_build, study, request, paths, key))
        _announce(study, artifact.summary, cached)
        if dataset.settings.get("import") != key.digest:
            dataset.remember(dates=None)
            by, protocol = with_defaults(study, None, None)
            dataset.remember(by=by, protocol=protocol, **{"import": key.digest})
        split(study, dataset.settings["by"], dataset.settings["protocol"])
        if artifact.summary["parts"]:
            split(study, "published", "paper")
    return artifact
