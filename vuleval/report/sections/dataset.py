"""The dataset itself: its size, its parts, and what was left out."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from vuleval.core.progress import counted
from vuleval.documents.document import Block, Cell, Section, Table, folded
from vuleval.report.analysis.counts import Counts
from vuleval.report.sections.parts import split_table
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_batches, read_rows

_LABELS = (
    "A function is labelled vulnerable if a CVE fix changes its tokens or deletes it; the other functions of the "
    "touched files are labelled safe. These labels are heuristic: fixes also tidy code, and miss other faults."
)
_MOST_ROWS = 100
# A longer table of projects starts closed.
_MOST_OPEN = 12


def _about_labels(shown: Mapping[str, Artifact]) -> str:
    if found := shown.get("import"):
        return f"Imported as '{found.summary['format']}'. {found.summary['labels']} The import changes no label."
    return _LABELS


def _projects(shown: Mapping[str, Artifact], counts: Counts) -> Table:
    fixes: dict[str | None, Row] = {fix["fix_id"]: fix for fix in read_rows(shown["collect"].path("fixes"))}
    # An import may say nothing of a function's fix.
    fixes[None] = dict.fromkeys(("repo", "commit", "cves", "cwes"))
    totals, linked = counts.by_fix(), counts.has_dependencies
    columns = ["Functions", "Vulnerable", *(["Dependencies", "Related"] if linked else [])]

    def row(name: str, own: list[str | None]) -> list[Cell]:
        distinct = [len({item for key in own for item in fixes[key][column] or ()}) for column in ("cves", "cwes")]
        commits = sum(fixes[key]["commit"] is not None for key in own)
        return [name, commits, *distinct, *(sum(totals[key][column] for key in own) for column in columns)]

    by_repo: dict[str, list[str | None]] = {}
    for fix_id in totals:
        by_repo.setdefault(fixes[fix_id]["repo"] or "(not given)", []).append(fix_id)
    ordered = sorted(by_repo.items(), key=lambda item: (-len(item[1]), item[0]))
    rows = [row(repo, own) for repo, own in ordered[:_MOST_ROWS]]
    if rest := ordered[_MOST_ROWS:]:
        rows.append(row(counted(len(rest), "other"), [key for _, own in rest for key in own]))
    rows += [row("All", list(totals))] if len(rows) > 1 else []
    notes = [] if linked else ["Dependencies are not built; 'vuleval deps' builds them."]
    caption = "Fixes that change a function, and their functions with all copies."
    if "import" in shown:
        notes = [] if linked else ["The import has no dependencies."]
        caption = "The imported functions with all copies, and the commits that they name."
    return Table("Projects", ["Repository", "Fixes", "CVEs", "CWEs", *columns], rows, caption, notes)


def dataset_section(shown: Mapping[str, Artifact]) -> Section:
    counts = Counts(shown)
    projects = _projects(shown, counts)
    splits = [artifact for slot, artifact in sorted(shown.items()) if slot.startswith("split:")]
    first: list[Block] = [projects] if len(projects.rows) <= _MOST_OPEN else folded("Projects", [projects])
    parts = [split_table(split.summary, counts.by_part(split)) for split in splits]
    return Section("Dataset", _about_labels(shown), [*first, *parts])


def _short(item: str) -> str:
    head, colon, rest = item.partition(":")
    return (head[:12] if len(head) in (40, 64) and head.isalnum() else head) + colon + rest


def skipped_section(shown: Mapping[str, Artifact], skipped: Path) -> Section:
    reasons: Counter[tuple[str, ...]] = Counter()
    by_repo: Counter[tuple[str, ...]] = Counter()
    examples: dict[tuple[str, ...], str] = {}
    for batch in read_batches(skipped, ["stage", "reason", "repo", "item"]):
        for stage, reason, repo, item in zip(*batch.to_pydict().values(), strict=True):
            for counter, key in ((reasons, (stage, reason)), (by_repo, (stage, reason, repo or ""))):
                counter[key] += 1
                examples.setdefault(key, item)
    stages = list(dict.fromkeys(stage for stage, _ in reasons))

    def table(title: str, header: list[str], counter: Counter[tuple[str, ...]]) -> Table:
        kept = sorted(counter.most_common(_MOST_ROWS), key=lambda item: stages.index(item[0][0]))
        rows: list[list[Cell]] = [[*key, number, _short(examples[key])] for key, number in kept]
        caption = f"The {_MOST_ROWS} most frequent of {len(counter):,}." * (len(counter) > _MOST_ROWS)
        return Table(title, ["Stage", "Reason", *header, "Items", "Example"], rows, caption).without_empty_columns()

    text = "An item is a commit, a file at a commit or blob, or an imported row. skipped.parquet lists each one."
    text = text if reasons else "Nothing was skipped."
    if "import" not in shown and "deps" in shown and (calls := shown["deps"].summary["unresolved"]):
        text += f" Calls that fit no one definition, and so give no dependency: {calls:,}."
    blocks: list[Block] = [table("Skipped, or not parsed", [], reasons)] if reasons else []
    if len(by_repo) > len(reasons):
        blocks += folded("By repository", [table("Skipped, by repository", ["Repository"], by_repo)])
    return Section("Skipped", text, blocks)
