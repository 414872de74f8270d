"""A report's tables of the parts of a test sample that are scored alone: by CWE, project, length, label and cut-off."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from vuleval.core.cwe_names import cwe_name
from vuleval.core.display import some
from vuleval.documents.document import Cell, Table
from vuleval.tasks.base.task import Contender, Standings
from vuleval.tasks.tables.scored import UNITS, ScoredRun, summary_cell

_MOST_GROUPS, _FIRST_GROUPS = 40, 10


class Grouping(NamedTuple):
    prefix: str
    heading: str
    # The score, and what it is called.
    metric: str
    words: str
    # By heading, the columns of `scores.parquet` that give a group's size.
    sizes: Mapping[str, str]
    note: str


def left_out(names: Sequence[str], why: str = "for lack of room") -> str:
    """A sentence for a caption."""
    return f" Left out {why}: {some(names)}." * bool(names)


def group_name(row: Mapping[str, Any]) -> str:
    return row["group"].partition("=")[2]


def groups_of(run: ScoredRun, prefix: str) -> list[Mapping[str, Any]]:
    """A row of each group. The most vulnerable functions first, but lengths in their own order."""
    rows = [row for (group, name), row in run.cells.items() if group.startswith(f"{prefix}=") and name == "coverage"]
    if prefix == "lines":
        return sorted(rows, key=lambda row: int(group_name(row).partition("-")[0].rstrip("+")))
    return sorted(rows, key=lambda row: (-row["positives"], -row["n"], row["group"]))


def project_names(repos: Iterable[str]) -> dict[str, str]:
    """For each URL or path, the shortest end of it that no other has."""
    parts = {repo: repo.rstrip("/").removesuffix(".git").split("/") for repo in repos}
    ends = {repo: ["/".join(own[at:]) for at in reversed(range(len(own)))] for repo, own in parts.items()}
    uses = Counter(end for own in ends.values() for end in own)
    return {repo: next((end for end in own if end and uses[end] == 1), repo) for repo, own in ends.items()}


def group_table(standings: Standings, methods: Sequence[Contender], by: Grouping, omitted: str) -> list[Table]:
    """With a column for each of `methods`. `omitted` is the caption's sentence on the others."""
    if not methods or not (groups := groups_of(methods[0].scored[0], by.prefix)):
        return []
    listed = groups[:_MOST_GROUPS]
    rows: list[list[Cell]] = [
        [
            group_name(row),
            *(row[size] for size in by.sizes.values()),
            *(summary_cell(each.scored, by.metric, row["group"]) for each in methods),
        ]
        for row in listed
    ]
    more = f"Only the {_MOST_GROUPS} largest of {len(groups):,} are listed. scores.parquet has every group and method."
    header = [by.heading, *by.sizes, *(each.name for each in methods)]
    title = f"By {by.heading if by.heading.isupper() else by.heading.lower()}: {standings.title}"
    notes = [by.note, *[more] * (len(groups) > len(rows))]
    table = Table(title, header, rows, f"{by.words}. {UNITS}{omitted}", notes, first_rows=_FIRST_GROUPS)
    named = list(zip(map(group_name, listed), (row[1:] for row in rows), strict=True))
    if by.prefix == "project":
        short = project_names(map(group_name, groups))
        return [table.shown_as(header, [[short[name], *rest] for name, rest in named])]
    if by.prefix == "cwe" and any(cwe_name(name) for name, _ in named):
        spelled: list[list[Cell]] = [[name, cwe_name(name), *rest] for name, rest in named]
        return [replace(table.shown_as([by.heading, "Name", *header[1:]], spelled), has_subtitles=True)]
    return [table]


def cutoff_table(standings: Standings, side: str, sizes: Mapping[str, str], metrics: Mapping[str, str]) -> list[Table]:
    """`side` is the heading over "before" and "after". Both mappings are by heading."""
    groups: list[list[list[Cell]]] = [
        [
            [each.name, each.runs[0].summary["training_cutoff"], when, *(row[size] for size in sizes.values())]
            + [summary_cell(each.scored, metric, row["group"]) for metric in metrics.values()]
            for when in ("before", "after")
            if (row := each.scored[0].cells.get((f"cutoff={when}", "coverage")))
        ]
        for each in standings.contenders
    ]
    header = ["Method", "Cut-off", side, *sizes, *metrics]
    note = "A model may have read the fixes from before its cut-off. The two sides hold different fixes."
    table = Table(f"By training cut-off: {standings.title}", header, [], UNITS, [note]).with_groups(groups)
    return [table] * bool(table.rows)
