"""Scores on parts of a test sample: by CWE, project, length, kind of label and training cut-off."""

from collections.abc import Sequence
from statistics import fmean

from vuleval.documents.charts import HeatMap
from vuleval.documents.document import Block, Cell, Figure, Section, Table, folded
from vuleval.report.analysis.contests import Contest, Entrant
from vuleval.store.tables import Row
from vuleval.tasks.tables.scored import UNITS

_MOST_GROUPS = 40
_MOST_CWES_DRAWN = 9
_SOLE = "sole_change keeps the safe functions, and the vulnerable ones that are all that their fix changes."
# A group's prefix, its heading, its score and what that is called, and a note.
_KINDS = (
    ("cwe", "CWE", "recall", "Recall", "A safe function has no CWE, so a method can buy recall with false alarms."),
    ("project", "Project", "mcc", "MCC", "n/a where a project's test functions all have one label."),
    ("lines", "Length in lines", "mcc", "MCC", "n/a where a group's functions all have one label."),
    ("labels", "Reliable labels", "mcc", "MCC", _SOLE),
)


def _groups(contest: Contest, prefix: str) -> list[Row]:
    """The most vulnerable functions first, but lengths in their own order."""
    cells = contest.entrants[0].scored[0].cells
    rows = [row for (group, metric), row in cells.items() if group.startswith(f"{prefix}=") and metric == "coverage"]
    if prefix == "lines":
        return sorted(rows, key=lambda row: int(_name(row).partition("-")[0].rstrip("+")))
    return sorted(rows, key=lambda row: (-row["positives"], -row["n"], row["group"]))


def _name(row: Row) -> str:
    return row["group"].partition("=")[2]


def _flagged(entrant: Entrant) -> float:
    """Of all functions, failed ones included, as they are in recall."""
    return fmean((run.value("alarm_rate") or 0) * (run.value("coverage") or 0) for run in entrant.scored)


def _heat_map(contest: Contest) -> list[Figure]:
    groups = _groups(contest, "cwe")
    if not contest.featured or all(_name(row) == "unknown" for row in groups):
        return []
    drawn = groups[:_MOST_CWES_DRAWN]
    rows = [
        (each.name, [*(each.value("recall", row["group"]) for row in drawn), _flagged(each)])
        for each in contest.featured
    ]
    columns = [f"{_name(row)[:24]} ({row['positives']:,})" for row in drawn]
    caption = "Percent found, of the number in brackets. A guess finds as much as it flags, which is the last column."
    caption += f" These are the {len(drawn)} most frequent of {len(groups)} CWEs." * (len(groups) > len(drawn))
    chart = HeatMap(rows, [*columns, "Flagged, of all"])
    return [Figure("Recall by CWE", contest.subtitle, chart, caption + contest.unfeatured)]


def _by(contest: Contest, prefix: str, heading: str, metric: str, words: str, note: str) -> list[Table]:
    groups, entrants = _groups(contest, prefix), contest.featured
    if not entrants or not groups:
        return []
    sizes = {"Vulnerable": "positives"} if prefix == "cwe" else {"Functions": "n", "Vulnerable": "positives"}
    rows: list[list[Cell]] = [
        [_name(row), *(row[size] for size in sizes.values()), *(each.cell(metric, row["group"]) for each in entrants)]
        for row in groups[:_MOST_GROUPS]
    ]
    caption = f"{words}. {UNITS}{contest.unfeatured}"
    notes = [note]
    if len(groups) > _MOST_GROUPS:
        notes.append(f"The {_MOST_GROUPS} largest of {len(groups):,}. scores.parquet has every group and method.")
    header = [heading, *sizes, *(each.name for each in entrants)]
    title = f"By {heading if heading.isupper() else heading.lower()}: {contest.title}"
    return [Table(title, header, rows, caption, notes)]


def _cutoffs(contest: Contest) -> list[Table]:
    rows: list[list[Cell]] = [
        [each.name, each.facts["training_cutoff"], side, row["n"], row["positives"]]
        + [each.cell(metric, row["group"]) for metric in ("mcc", "recall", "precision")]
        for each in contest.entrants
        for side in ("before", "after")
        if (row := each.scored[0].cells.get((f"cutoff={side}", "coverage")))
    ]
    header = ["Method", "Cut-off", "Fixes", "Functions", "Vulnerable", "MCC", "Recall", "Precision"]
    note = "A model may have read the fixes from before its cut-off. The two sides hold different functions."
    return [Table(f"By training cut-off: {contest.title}", header, rows, UNITS, [note])] if rows else []


def groups_section(contests: Sequence[Contest]) -> Section:
    blocks: list[Block] = [figure for contest in contests for figure in _heat_map(contest)]
    for contest in contests:
        tables = [table for kind in _KINDS for table in _by(contest, *kind)] + _cutoffs(contest)
        blocks += folded(f"By CWE, project, length and label: {contest.title}", tables)
    text = "Parts of each test sample, scored alone. Most are small: mind the intervals."
    return Section("Groups", text * bool(blocks), blocks)
