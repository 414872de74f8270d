"""Writes a study's report from stored rows, unless it is up to date. It never runs a method."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vuleval.core.hashing import digest
from vuleval.core.progress import counted
from vuleval.core.version import __version__
from vuleval.datasets.stages.audit import audit_shown
from vuleval.datasets.stages.inspecting import refresh_offline
from vuleval.datasets.study import Study
from vuleval.report.analysis.leaks import MOST_AUDITED
from vuleval.report.analysis.tables import by_sample, sample_of
from vuleval.report.sections.options import Options
from vuleval.runs import score as scoring
from vuleval.store.artifacts import Artifact, mark_of, matches
from vuleval.store.atomic import DamagedError, atomic_file, read_manifest, write_manifest
from vuleval.store.run_names import run_names
from vuleval.store.runs import FAILED, stored_runs
from vuleval.store.tables import Row, read_rows
from vuleval.tasks.registry import task_named

VERSION = 7

_PAGE, _SCORES = "page", "scores.parquet"


@dataclass(frozen=True)
class Report:
    html: Path
    markdown: Path
    # The scores of the latest detection run, and of every run on the same sample.
    headline: list[Row]


class _Written:
    """The files of the page and of each exported format, with the key that they were written for."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._stamp = folder, folder / ".cache" / "report.json"
        self.parts: dict[str, dict[str, Any]] = {}
        with suppress(DamagedError):
            self.parts = read_manifest(self._stamp).get("parts", {})

    def is_current(self, part: str, key: str, only: Sequence[str]) -> bool:
        stored = self.parts.get(part, {"key": None})
        is_same = stored["key"] == key and (part == _PAGE or stored.get("only", []) == list(only))
        return is_same and all(matches(self._folder / name, mark) for name, mark in stored["files"].items())

    def write(self, part: str, key: str, files: Iterable[tuple[str, bytes]], **more: object) -> None:
        """A file of the last report that this one lacks is removed, unless it was edited or just not chosen."""
        marks, before = {}, self.parts.get(part, {})
        for name, content in files:
            with atomic_file(self._folder / name) as temporary:
                temporary.write_bytes(content)
            marks[name] = mark_of(self._folder / name)
        more["written"] = len(marks)
        for name, mark in before.get("files", {}).items():
            if name in marks or not matches(self._folder / name, mark):
                continue
            if more.get("only"):
                marks[name], key = mark, before["key"]
            else:
                (self._folder / name).unlink()
        self.parts[part] = {"key": key, "files": marks, **more}
        write_manifest(self._stamp, {"parts": self.parts})


def _headline(runs: Sequence[Artifact], scores: Sequence[Row]) -> list[str]:
    tables = by_sample(scores)
    scored = [dict(run.summary) for run in runs if run.summary["state"] != FAILED]
    scored = [facts for facts in scored if sample_of(facts) in tables]

    def interest(run: Row) -> tuple[bool, bool]:
        task = task_named(run["task"])
        # A baseline of a plain task may have run unasked, and so says nothing of what the user is after.
        return task.method_kind == "detector", task is not task.plain or run["method"] not in task.baselines

    scored.sort(key=interest)
    return [run.facts["run"] for run in tables[sample_of(scored[-1])]] if scored else []


def write_report(study: Study, options: Options | None = None) -> Report:
    folder, options = study.dataset.results_dir, options or Options()
    html, markdown = folder / "report.html", folder / "report.md"
    with study.exclusively():
        shown = refresh_offline(study)
        runs = stored_runs(study.dataset, study.progress.warn)
        is_small = "slice" in shown and shown["slice"].rows("functions") <= MOST_AUDITED
        audited = audit_shown(study, shown, build=is_small)
        manifests = [artifact.manifest for artifact in (*(shown[slot] for slot in sorted(shown)), *runs)]
        names = run_names(folder)
        by_name = {name: run for run, name in names.items()}
        options = replace(options, vote=[by_name.get(text, text) for text in options.vote])
        # The scores follow from the runs, so a hit need not read them.
        key = digest([VERSION, scoring.VERSION, __version__, manifests, audited, options.as_words(), names])
        written = _Written(folder)
        parts = dict.fromkeys([_PAGE, *options.export])
        stale = [part for part in parts if not written.is_current(part, key, options.only)]
        if _PAGE not in stale and (mark := written.parts[_PAGE]["scores"]) and not matches(folder / _SCORES, mark):
            stale.insert(0, _PAGE)
        if stale:
            from vuleval.documents.formats.exports import check_choice, exported
            from vuleval.documents.formats.markdown import to_markdown
            from vuleval.documents.formats.page import to_html
            from vuleval.report.sections.outline import compose

            scores = scoring.score(study) if any(run.summary["state"] != FAILED for run in runs) else []
            document, texts = compose(study.dataset, shown, runs, scores, audited, options)
            check_choice(document, options.export, options.only)
            for part in stale:
                if part == _PAGE:
                    texts |= {html.name: to_html(document), markdown.name: to_markdown(document)}
                    files = ((name, text.encode()) for name, text in texts.items())
                    mark = mark_of(folder / _SCORES) if scores else None
                    written.write(part, key, files, headline=_headline(runs, scores), scores=mark)
                else:
                    files = ((f"export/{name}", data) for name, data in exported(document, part, options.only))
                    written.write(part, key, files, only=list(options.only))
        study.progress.note(f"report: {'' if _PAGE in stale else 'cache hit, '}{html}")
        for part, stored in written.parts.items():
            if part in options.export:
                number = stored.get("written", len(stored["files"]))
                files_there = f"{counted(number, f'{part} file')} in {folder / 'export'}"
                study.progress.note(f"export: {'' if part in stale else 'cache hit, '}{files_there}")
            if stored["key"] != key and any((folder / name).exists() for name in stored["files"]):
                which, remedy = (
                    ("other ", "Leave out --only") if part in options.export else ("", f"Add --export {part}")
                )
                study.progress.warn(
                    f"the {which}{part} files in {folder / 'export'} are of an earlier report. {remedy}."
                )
        # Given the runs to filter by, pyarrow would import pandas, which takes as long as the rest of a cache hit.
        headline = written.parts[_PAGE]["headline"]
        scores = read_rows(folder / _SCORES) if headline else []
        return Report(html, markdown, [row for row in scores if row["run"] in headline])
