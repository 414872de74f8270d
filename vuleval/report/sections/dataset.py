"""The dataset itself: its size, its parts, what was left out, and what its audit finds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from vuleval.core.progress import counted
from vuleval.datasets.auditing.checks import LEAK
from vuleval.datasets.stages.audit import count_levels
from vuleval.documents.document import Block, Cell, Section, Table, folded
from vuleval.report.analysis.tables import split_title
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_batches, read_frame, read_rows
from vuleval.tasks.base.groups import project_names

_LABELS = (
    "A function is labelled vulnerable if a CVE fix changes its tokens or deletes it; the other functions of the "
    "touched files are labelled safe. These labels are heuristic: fixes also tidy code, and miss other faults."
)
_MOST_ROWS = 100
# A longer table of projects starts closed.
_MOST_OPEN = 12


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
            row += [functions, vulnerable, vulnerable / functions if functions else None]
        rows.append(row + [values.get(part["part"], 0) for values in extra.values()])
    caption = (
        "Each text is kept once, in the latest part that has it."
        if strict
        else "Copies are kept, within and across parts."
    )
    if versions := sum(part.get("other_versions", 0) for part in summary["parts"]):
        caption += f" A held-out part keeps one version of each function, which leaves out {versions:,} more."
    if summary["by"] == "published":
        caption += " The paper protocol keeps every published row." if strict else " This is exactly as published."
    seed = f", seed {summary['seed']}" if "seed" in summary else ""
    title = "No split" if summary["by"] == "none" else f"{summary['by'].capitalize()} split"
    title += f", {summary['protocol']} protocol{seed}{' (synthetic)' * summary['synthetic']}"
    return Table(title, header, rows, caption).without_empty_columns()


def _counts(shown: Mapping[str, Artifact]) -> Any:
    """A DataFrame with each function's `fix_id`, and what it adds to each column of the tables. It reads no code."""
    counts = read_frame(shown["slice"].path("functions"), ["function_id", "fix_id", "label"]).set_index("function_id")
    counts = counts.assign(fix_id=counts["fix_id"].fillna(""), Functions=1, Vulnerable=counts.pop("label"))
    if "deps" not in shown:
        return counts
    # Summed batch by batch, as the whole table would take too much memory. A function's dependencies stand together.
    sums = [("function_id", "count"), ("related", "sum")]
    batches = read_batches(shown["deps"].path("dependencies"), ["function_id", "related"])
    if not (own := [pa.table(batch).group_by("function_id", use_threads=False).aggregate(sums) for batch in batches]):
        return counts.assign(Dependencies=0, Related=0)
    linked = pa.concat_tables(own).to_pandas().groupby("function_id").sum().reindex(counts.index, fill_value=0)
    return counts.assign(Dependencies=linked["function_id_count"], Related=linked["related_sum"].astype(int))


def _projects(shown: Mapping[str, Artifact], counts: Any) -> Table:
    fixes = {fix["fix_id"]: fix for fix in read_rows(shown["collect"].path("fixes"))}
    # An import may say nothing of a function's fix.
    fixes[""] = dict.fromkeys(("repo", "commit", "cves", "cwes"))
    totals, linked = counts.groupby("fix_id").sum().to_dict("index"), "deps" in shown
    columns = counts.columns.drop("fix_id")

    def row(name: str, own: list[str]) -> list[Cell]:
        distinct = [len({item for key in own for item in fixes[key][column] or ()}) for column in ("cves", "cwes")]
        commits = sum(fixes[key]["commit"] is not None for key in own)
        return [name, commits, *distinct, *(sum(totals[key][column] for key in own) for column in columns)]

    by_repo: dict[str, list[str]] = {}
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
    header, names = ["Repository", "Fixes", "CVEs", "CWEs", *columns], project_names(by_repo)
    listed = [repo for repo, _ in ordered[:_MOST_ROWS]]
    named: list[list[Cell]] = [[names[repo], *own] for repo, own in zip(listed, rows, strict=False)]
    named += [[name, "", *sums] for name, *sums in rows[len(listed) :]]
    table = Table("Projects", header, rows, caption, notes, totals=len(rows) - len(listed))
    return replace(table.shown_as(["Project", *header], named), has_subtitles=True)


def dataset_section(shown: Mapping[str, Artifact]) -> Section:
    if "slice" not in shown:
        return Section(
            "Dataset", "Its fixes are not all cut into functions, which takes their clones. Run: vuleval slice"
        )
    counts, text = _counts(shown), _LABELS
    projects = _projects(shown, counts)
    blocks: list[Block] = [projects] if len(projects.rows) <= _MOST_OPEN else folded("Projects", [projects])
    for split in (shown[slot] for slot in sorted(shown) if slot.startswith("split:")):
        parts = read_frame(split.path("split"), ["function_id", "part"]).set_index("function_id")["part"]
        by_part = counts.filter(["Dependencies", "Related"]).groupby(parts).sum()
        blocks.append(split_table(split.summary, by_part.to_dict()))
    if tiers := shown.get("labels"):
        text += " Of the vulnerable labels, {trusted:,} are trusted and {doubtful:,} doubtful.".format(**tiers.summary)
    if found := shown.get("import"):
        text = f"Imported as '{found.summary['format']}'. {found.summary['labels']} The import changes no label."
    return Section("Dataset", text, blocks)


def _short(item: str) -> str:
    head, colon, rest = item.partition(":")
    return (head[:12] if len(head) in (40, 64) and head.isalnum() else head) + colon + rest


def skipped_section(shown: Mapping[str, Artifact], skipped: Path) -> Section:
    rows = read_frame(skipped, ["stage", "reason", "repo", "item"]).fillna("")
    stages = list(rows["stage"].unique())
    reasons, by_repo = (
        rows.groupby(["stage", "reason", *more], sort=False)["item"].agg(["size", "first"]) for more in ([], ["repo"])
    )

    def table(title: str, header: list[str], groups: Any) -> Table:
        largest = groups.sort_values("size", ascending=False, kind="stable").head(_MOST_ROWS)
        kept = sorted(largest.itertuples(name=None), key=lambda group: stages.index(group[0][0]))
        cells: list[list[Cell]] = [[*key, number, _short(example)] for key, number, example in kept]
        caption = f"The {_MOST_ROWS} most frequent of {len(groups):,}." * (len(groups) > _MOST_ROWS)
        return Table(title, ["Stage", "Reason", *header, "Items", "Example"], cells, caption).without_empty_columns()

    text = "An item is a commit, a file at a commit or blob, or an imported row. skipped.parquet lists each one."
    text = text if stages else "Nothing was skipped."
    if "import" not in shown and "deps" in shown and (calls := shown["deps"].summary["unresolved"]):
        text += f" Calls that fit no one definition, and so give no dependency: {calls:,}."
    blocks: list[Block] = [table("Skipped, or not parsed", [], reasons)] if stages else []
    if len(by_repo) > len(reasons):
        blocks += folded("By repository", [table("Skipped, by repository", ["Repository"], by_repo)])
    return Section("Skipped", text, blocks)


def audit_tables(audited: Sequence[Row]) -> Iterator[Table]:
    """For each split every check, and then the examples and the remedy of each leak and caution."""
    for name in dict.fromkeys(row["split"] for row in audited):
        rows = [row for row in audited if row["split"] == name]
        split = split_title(rows[0]["by"], rows[0]["protocol"])
        checks: list[list[Cell]] = [[row["level"], row["title"], row["words"]] for row in rows]
        leaks = any(row["level"] == LEAK for row in rows)
        caption = f"{count_levels(rows)}." + " Scores on this split may flatter a method." * leaks
        yield Table(f"Audit: {split}", ["Level", "Check", "Result"], checks, caption)
        remedies: list[list[list[Cell]]] = [
            [[row["check"], "", f"Remedy: {row['remedy']}"]]
            + [["", " ".join(example["ids"]), example["words"]] for example in row["examples"]]
            for row in rows
            if row["remedy"]
        ]
        if remedies:
            hint = "'vuleval show ID' prints a function."
            yield Table(f"Examples and remedies: {split}", ["Check", "Ids", "Detail"], [], hint).with_groups(remedies)
