"""The table of a split's parts."""

from collections.abc import Mapping
from typing import Any

from vuleval.documents.document import Cell, Table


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
