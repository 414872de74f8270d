"""Puts a study's report together from stored rows. It never runs a method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from vuleval import __version__
from vuleval.core.hashing import digest, file_digest
from vuleval.metrics.names import BASELINES
from vuleval.report.document import Cell, Document, Section, Table
from vuleval.report.formats.markdown import to_markdown
from vuleval.report.scored import TASK_TITLES, by_sample, sample_of
from vuleval.report.scores import sample_tables
from vuleval.report.statistics import SYNTHETIC, about_labels, dataset_tables, skipped_table
from vuleval.stages.building.refreshing import refresh
from vuleval.stages.runner import Study, list_reasons
from vuleval.stages.scoring.score import score
from vuleval.store.artifacts import Artifact
from vuleval.store.atomic import write_text
from vuleval.store.manifests import DamagedError, read_manifest, write_manifest
from vuleval.store.runs import FAILED, stored_runs
from vuleval.store.tables import Row, read_rows

VERSION = 1

_EARLIER = "on an earlier state of the dataset or its split"


@dataclass(frozen=True)
class Report:
    html: Path
    markdown: Path
    # The scores of the latest detection run, and of every run on the same sample.
    headline: list[Row]


def _outdated(runs: Sequence[Artifact], shown: Mapping[str, Artifact]) -> dict[tuple[str, str, str, str], str]:
    current = {artifact.digest(table) for artifact in shown.values() for table in artifact.manifest["tables"]}
    fresh = {sample_of(dict(run.summary)) for run in runs if current.issuperset(run.manifest["key"]["inputs"].values())}
    return {sample_of(dict(run.summary)): _EARLIER for run in runs if sample_of(dict(run.summary)) not in fresh}


def _runs_table(runs: Sequence[Artifact]) -> Table:
    rows: list[list[Cell]] = []
    for run in runs:
        facts = run.summary
        threshold = "" if facts.get("threshold") is None else f"{facts['threshold']:.4g}"
        trained, cut = facts.get("trained_on", 0), facts.get("truncated", 0)
        failures = list_reasons(facts["failures"])
        rows.append(
            [
                run.folder.name,
                facts["state"],
                facts["samples"],
                failures,
                cut,
                trained,
                threshold,
                round(facts["seconds"]),
            ]
        )
    header = ["Run", "State", "Samples", "Failures", "Truncated", "Trained on", "Threshold", "Seconds"]
    return Table("Runs", header, rows, "A failed run has too many failures to be scored.").without_empty_columns()


def _departures_table(runs: Sequence[Artifact]) -> Table:
    cards = {run.summary["method"]: run.summary["card"] for run in runs}
    rows: list[list[Cell]] = [[name, text] for name in sorted(cards) for text in cards[name]["departures"]]
    return Table("Departures from the papers", ["Method", "Departure"], rows, "From each method's card.")


def _document(study: Study, shown: Mapping[str, Artifact], runs: Sequence[Artifact], scores: Sequence[Row]) -> Document:
    outdated, samples = _outdated(runs, shown), by_sample(scores)
    sections = [
        Section(title, blocks=tables)
        for task, title in TASK_TITLES.items()
        if (
            tables := [
                table
                for key, own in samples.items()
                if key[0] == task
                for table in sample_tables(key, own, outdated.get(key, ""), True)
            ]
        )
    ] or [Section("Scores", "No method has been scored yet.")]
    skipped = read_rows(study.dataset.data_dir / "skipped.parquet")
    sections += [
        Section("Dataset", about_labels(shown), dataset_tables(shown)),
        Section("Skipped", "" if skipped else "Nothing was skipped.", [skipped_table(skipped)] if skipped else []),
    ]
    if runs:
        tables = [table for table in (_runs_table(runs), _departures_table(runs)) if table.rows]
        commands = list(dict.fromkeys(run.summary["command"] for run in runs))
        sections += [
            Section("Methods", blocks=tables),
            Section("Commands", f"With vuleval {__version__}:", [], commands),
        ]
    warnings = [SYNTHETIC] if shown["collect"].summary["synthetic"] else []
    if any(run.summary["stand_in"] for run in runs):
        warnings.append("Rows marked as a stand-in ran on other weights than the method's own, and are not its scores.")
    return Document(f"vuleval study: {study.dataset.name}", warnings, sections)


def _headline(runs: Sequence[Artifact], scores: Sequence[Row]) -> list[Row]:
    tables = by_sample(scores)
    scored = [dict(run.summary) for run in runs if run.summary["state"] != FAILED]
    scored = [facts for facts in scored if sample_of(facts) in tables]
    scored.sort(key=lambda facts: (facts["task"] != "dependency", facts["method"] not in BASELINES))
    shown = {run.facts["run"] for run in tables[sample_of(scored[-1])]} if scored else set()
    return [row for row in scores if row["run"] in shown]


def _is_current(stamp: Path, key: str, files: Sequence[Path]) -> bool:
    try:
        stored = read_manifest(stamp)
        return stored.get("key") == key and stored.get("files") == [file_digest(file) for file in files]
    except (DamagedError, FileNotFoundError):
        return False


def write_report(study: Study) -> Report:
    folder = study.dataset.results_dir
    html, markdown, stamp = folder / "report.html", folder / "report.md", folder / ".cache" / "report.json"
    with study.locked():
        shown = refresh(study)
        runs = stored_runs(study.dataset, lambda _: None)
        scores = score(study) if any(run.summary["state"] != FAILED for run in runs) else []
        artifacts = [shown[slot] for slot in sorted(shown)] + runs
        key = digest([VERSION, __version__, scores, [[item.manifest["key"], item.summary] for item in artifacts]])
        if _is_current(stamp, key, [html, markdown]):
            study.progress.note(f"report: cache hit, {html}")
        else:
            from vuleval.report.formats.page import to_html

            document = _document(study, shown, runs, scores)
            write_text(html, to_html(document))
            write_text(markdown, to_markdown(document))
            write_manifest(stamp, {"key": key, "files": [file_digest(html), file_digest(markdown)]})
            study.progress.note(f"report: {html}")
    return Report(html, markdown, _headline(runs, scores))
