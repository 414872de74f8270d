"""Tables about the dataset itself: its size, its parts, and what was left out."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from vuleval.report.document import Cell, Table
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_batches, read_rows

SYNTHETIC = "This dataset holds synthetic projects with made-up CVE ids. Its scores say nothing about real code."
_LABELS = (
    "A function is labelled vulnerable if a CVE fix changes its tokens or deletes it; the other functions of the "
    "touched files are labelled safe. These labels are heuristic: fixes also tidy code, and miss other faults."
)


def about_labels(shown: Mapping[str, Artifact]) -> str:
    if found := shown.get("import"):
        return f"Imported as '{found.summary['format']}'. {found.summary['labels']} The import changes no label."
    return _LABELS


def dependency_counts(dependencies: Artifact) -> tuple[Counter[str], Counter[str]]:
    """For each function, how many dependencies it has, and how many related ones."""
    every: Counter[str] = Counter()
    related: Counter[str] = Counter()
    for batch in read_batches(dependencies.path("dependencies"), ["function_id", "related"]):
        every.update(batch["function_id"].to_pylist())
        related.update(batch["function_id"].filter(batch["related"]).to_pylist())
    return every, related


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def split_table(summary: Mapping[str, Any], extra: Mapping[str, Mapping[str, int]] | None = None) -> Table:
    """Prevalence before and after copies are removed. `extra` maps further headings to their value in each part."""
    extra = extra or {}
    strict = summary["protocol"] == "strict"
    header = ["Part", "Fixes", "From", "To"]
    header += ["With copies", "Vulnerable", "%"] * strict + ["Functions", "Vulnerable", "%", *extra]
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


def _split_with_dependencies(split: Artifact, counts: tuple[Counter[str], Counter[str]] | None) -> Table:
    if counts is None:
        return split_table(split.summary)
    extra: dict[str, Counter[str]] = {"Dependencies": Counter(), "Related": Counter()}
    for batch in read_batches(split.path("split")):
        for function_id, part in zip(batch["function_id"].to_pylist(), batch["part"].to_pylist(), strict=True):
            extra["Dependencies"][part] += counts[0][function_id]
            extra["Related"][part] += counts[1][function_id]
    return split_table(split.summary, extra)


def _projects(shown: Mapping[str, Artifact], counts: tuple[Counter[str], Counter[str]] | None) -> Table:
    fixes = {fix["fix_id"]: fix for fix in read_rows(shown["collect"].path("fixes"))}
    # An import may say nothing of a function's fix.
    fixes[None] = dict.fromkeys(("repo", "commit", "cves", "cwes"))
    totals: dict[str, Counter[str]] = {}
    for batch in read_batches(shown["slice"].path("functions"), ["function_id", "fix_id", "label"]):
        for function_id, fix_id, label in zip(*batch.to_pydict().values(), strict=True):
            total = totals.get(fix_id) or totals.setdefault(fix_id, Counter())
            total["Functions"] += 1
            total["Vulnerable"] += label
            if counts:
                total["Dependencies"] += counts[0][function_id]
                total["Related"] += counts[1][function_id]
    columns = ["Functions", "Vulnerable", *(["Dependencies", "Related"] if counts else [])]

    def row(name: str, own: list[str]) -> list[Cell]:
        distinct = [len({item for key in own for item in fixes[key][column] or ()}) for column in ("cves", "cwes")]
        commits = sum(fixes[key]["commit"] is not None for key in own)
        return [name, commits, *distinct, *(sum(totals[key][column] for key in own) for column in columns)]

    by_repo: dict[str, list[str]] = {}
    for fix_id in totals:
        by_repo.setdefault(fixes[fix_id]["repo"] or "(not given)", []).append(fix_id)
    rows = [row(repo, own) for repo, own in sorted(by_repo.items(), key=lambda item: (-len(item[1]), item[0]))]
    rows += [row("All", list(totals))] if len(rows) > 1 else []
    notes = [] if counts else ["Dependencies are not built; 'vuleval deps' builds them."]
    caption = "Fixes that change a function, and their functions with all copies."
    if "import" in shown:
        notes = [] if counts else ["The import has no dependencies."]
        caption = "The imported functions with all copies, and the commits that they name."
    return Table("Projects", ["Repository", "Fixes", "CVEs", "CWEs", *columns], rows, caption, notes)


def dataset_tables(shown: Mapping[str, Artifact]) -> list[Table]:
    counts = dependency_counts(shown["deps"]) if "deps" in shown else None
    splits = [artifact for slot, artifact in sorted(shown.items()) if slot.startswith("split:")]
    return [_projects(shown, counts), *(_split_with_dependencies(split, counts) for split in splits)]


def skipped_table(skipped: Iterable[Row]) -> Table:
    groups: dict[tuple[str, str, str], list[str]] = {}
    for row in skipped:
        groups.setdefault((row["stage"], row["reason"], row["repo"] or ""), []).append(row["item"])
    stages = list(dict.fromkeys(stage for stage, _, _ in groups))
    rows: list[list[Cell]] = [
        [*key, len(groups[key]), _short(groups[key][0])]
        for key in sorted(groups, key=lambda key: (stages.index(key[0]), *key[1:]))
    ]
    caption = "An item is a commit, a file at a commit or blob, or an imported row. skipped.parquet lists each one."
    return Table("By reason and repository", ["Stage", "Reason", "Repository", "Items", "Example"], rows, caption)


def _short(item: str) -> str:
    head, colon, rest = item.partition(":")
    return (head[:12] if len(head) in (40, 64) and head.isalnum() else head) + colon + rest
