"""The dataset itself: its size, its parts, and what was left out."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from vuleval.core.progress import counted
from vuleval.documents.document import Block, Cell, Section, Table, folded
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_batches, read_rows

_ID = pa.field("function_id", pa.string())
_LABELS = (
    "A function is labelled vulnerable if a CVE fix changes its tokens or deletes it; the other functions of the "
    "touched files are labelled safe. These labels are heuristic: fixes also tidy code, and miss other faults."
)
_MOST_ROWS = 100
# A longer table of projects starts closed.
_MOST_OPEN = 12


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def split_table(summary: Mapping[str, Any], extra: Mapping[str, Mapping[str, int]] | None = None) -> Table:
    """Prevalence before and after copies are removed. `extra` maps further headings to their value in each part."""
    extra = extra or {}
    strict = summary["protocol"] == "strict"
    header = ["Part", "Fixes", "From", "To"]
    header += ["With copies", "Of them vulnerable", "Their %"] * strict + ["Functions", "Vulnerable", "%", *extra]
    rows: list[list[Cell]] = []
    for part in summary["parts"]:
        row = [part["part"], part["fixes"], part["first_date"] or "", part["last_date"] or ""]
        for suffix in ("_with_copies", "") if strict else ("",):
            functions, vulnerable = part[f"functions{suffix}"], part[f"vulnerable{suffix}"]
            row += [functions, vulnerable, _share(vulnerable, functions)]
        rows.append(row + [values.get(part["part"], 0) for values in extra.values()])
    caption = (
        "Each text is kept once, in the latest part that has it."
        if strict
        else "Copies are kept, within and across parts."
    )
    if summary["by"] == "published":
        caption += " The paper protocol keeps every published row." if strict else " This is exactly as published."
    seed = f", seed {summary['seed']}" if "seed" in summary else ""
    title = "No split" if summary["by"] == "none" else f"{summary['by'].capitalize()} split"
    title += f", {summary['protocol']} protocol{seed}{' (synthetic)' * summary['synthetic']}"
    return Table(title, header, rows, caption).without_empty_columns()


def _read(artifact: Artifact, table: str, fields: Sequence[pa.Field]) -> pa.Table:
    return pa.Table.from_batches(
        read_batches(artifact.path(table), [field.name for field in fields]), pa.schema(fields)
    )


def _runs_of(dependencies: Artifact) -> Iterable[pa.Table]:
    """For each batch, a row for each function in it. A function's dependencies stand together, so there are few."""
    for batch in read_batches(dependencies.path("dependencies"), ["function_id", "related"]):
        sums = [("function_id", "count"), ("related", "sum", pc.ScalarAggregateOptions(min_count=0))]
        yield pa.table(batch).group_by("function_id", use_threads=False).aggregate(sums)


class Counts:
    """Of functions and dependencies. It reads no code, and keeps the ids in Arrow."""

    def __init__(self, shown: Mapping[str, Artifact]) -> None:
        self._functions = shown["slice"]
        self.has_dependencies = "deps" in shown
        own = list(_runs_of(shown["deps"])) if self.has_dependencies else []
        self._dependencies = pa.concat_tables(own) if own else None

    def _dependencies_by(self, table: pa.Table, column: str) -> dict[str | None, Row]:
        if (own := self._dependencies) is None:
            return {}
        places = pc.index_in(own["function_id"], value_set=table["function_id"].combine_chunks())
        placed = own.append_column(column, table[column].take(places)).filter(places.is_valid())
        rows = placed.group_by(column).aggregate([("function_id_count", "sum"), ("related_sum", "sum")]).to_pylist()
        return {
            row[column]: {"Dependencies": row["function_id_count_sum"], "Related": row["related_sum_sum"]}
            for row in rows
        }

    def by_fix(self) -> dict[str | None, Row]:
        """`Functions`, `Vulnerable`, `Dependencies` and `Related`. None is the fix of functions that name none."""
        fields = [_ID, pa.field("fix_id", pa.string()), pa.field("label", pa.int64())]
        table = _read(self._functions, "functions", fields)
        linked, none = self._dependencies_by(table, "fix_id"), {"Dependencies": 0, "Related": 0}
        return {
            row["fix_id"]: {"Functions": row["label_count"], "Vulnerable": row["label_sum"]}
            | linked.get(row["fix_id"], none)
            for row in table.group_by("fix_id").aggregate([("label", "count"), ("label", "sum")]).to_pylist()
        }

    def by_part(self, split: Artifact) -> dict[str, dict[str, int]]:
        """`Dependencies` and `Related`, each by part. Nothing if dependencies are not built."""
        if not self.has_dependencies:
            return {}
        found = self._dependencies_by(_read(split, "split", [_ID, pa.field("part", pa.string())]), "part")
        return {name: {str(part): row[name] for part, row in found.items()} for name in ("Dependencies", "Related")}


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
