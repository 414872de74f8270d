"""A report's tables of single fixes. They need a run's targets and scans, and never its findings, which are many."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from vuleval.core.progress import counted
from vuleval.documents.document import Block, Cell, Marked, Table, folded, joined
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_rows
from vuleval.tasks.base.task import Standings
from vuleval.tasks.scan.figures import MOST_METHODS, own_methods, without_column
from vuleval.tasks.scan.options import AFTER, BEFORE, BUDGET
from vuleval.tasks.scan.rows import OK

_MOST_FIXES, _MOST_FAILURES, _MOST_FILES = 1000, 20, 5
_FIRST_FIXES = 25
_LONGEST_DETAIL = 200
# From the best for the method.
_ENDS = CLEARED, SINKS, STAYS, FAILED, LATE, MISSED = "cleared", "sinks", "stays", "failed", "only once fixed", "missed"
_LEGEND = (
    "A cell has the method's first finding in a function that the fix changes. Once the fix is made, the alarm is "
    "cleared, or it sinks past the budget, or it stays. Only the first two count as found. 'Missed' with a rank is a "
    "finding past the budget, and an empty cell is no finding."
)


class _End(NamedTuple):
    kind: str
    text: str


def _place(target: Row) -> str:
    return f"{target['name']}, {target['path']}:{target['line']}, rank {target['rank']:,}"


def _end(scans: Mapping[str, Row], firsts: Mapping[str, Row], budget: int) -> _End:
    """Of one trial. Both mappings are by side."""
    hits = {side: target for side, target in firsts.items() if target["lines_read"] < budget}
    if BEFORE not in hits and scans[BEFORE]["status"] != OK:
        return _End(FAILED, f"{FAILED} ({scans[BEFORE]['status']})")
    if AFTER not in hits and scans[AFTER]["status"] != OK:
        place = _place(hits[BEFORE]) if hits else ""
        return _End(FAILED, joined(": ", f"{FAILED} once fixed ({scans[AFTER]['status']})", place))
    if BEFORE in hits:
        kind = STAYS if AFTER in hits else SINKS if AFTER in firsts else CLEARED
        return _End(kind, f"{kind}: {_place(hits[BEFORE])}")
    if AFTER in hits:
        return _End(LATE, f"{LATE}: {_place(hits[AFTER])}")
    return _End(MISSED, f"{MISSED}: rank {firsts[BEFORE]['rank']:,}" if BEFORE in firsts else "")


def _ends(run: Artifact) -> dict[str, _End]:
    """By fix, that of its best trial."""
    scans: dict[tuple[str, int], dict[str, Row]] = defaultdict(dict)
    firsts: dict[tuple[str, int], dict[str, Row]] = defaultdict(dict)
    for row in read_rows(run.path("scans"), ["fix_id", "trial", "side", "status"]):
        scans[row["fix_id"], row["trial"]][row["side"]] = row
    for row in sorted((row for row in read_rows(run.path("targets")) if row["rank"]), key=lambda row: row["rank"]):
        firsts[row["fix_id"], row["trial"]].setdefault(row["side"], row)
    trials = defaultdict(list)
    for (fix_id, trial), own in scans.items():
        trials[fix_id].append(_end(own, firsts[fix_id, trial], BUDGET.of(run.summary)))
    ends = {}
    for fix_id, each in trials.items():
        kind, text = min(each, key=lambda end: _ENDS.index(end.kind))
        alike = sum(end.kind == kind for end in each)
        ends[fix_id] = _End(kind, text + f" ({alike} of {len(each)} trials)" * (len(each) > 1 and kind != MISSED))
    return ends


def _named(fix: Row) -> list[Cell]:
    cves = " ".join(fix["cves"][:2]) + f" and {len(fix['cves']) - 2} more" * (len(fix["cves"]) > 2)
    return [cves or fix["commit"][:12], fix["repo"].rstrip("/").rpartition("/")[2], fix["commit"][:12]]


def _finders(standings: Standings, fixes: Mapping[str, Row], methods: Sequence[tuple[Marked, Artifact]]) -> Table:
    ends = [_ends(run) for _, run in methods]
    kinds = {key: Counter(own[key].kind for own in ends) for key in fixes}
    found = {key: own[CLEARED] + own[SINKS] for key, own in kinds.items()}
    order = sorted(fixes, key=lambda key: (-found[key], -kinds[key][STAYS], fixes[key]["repo"], fixes[key]["date"]))
    rows = [[*_named(fixes[key]), found[key], *(own[key].text for own in ends)] for key in order[:_MOST_FIXES]]
    caption = (
        f"These methods together found {sum(map(bool, found.values())):,} of {counted(len(fixes), 'fix', 'fixes')}."
    )
    caption += f" The first {len(rows):,} are listed." * (len(rows) < len(fixes)) + without_column(standings)
    header = ["Fix", "Project", "Commit", "Found by", *(name for name, _ in methods)]
    return Table(f"Who found each fix: {standings.title}", header, rows, caption, [_LEGEND], first_rows=_FIRST_FIXES)


def _failures(
    standings: Standings, fixes: Mapping[str, Row], methods: Sequence[tuple[Marked, Artifact]]
) -> list[Block]:
    rows: list[list[Cell]] = []
    total = 0
    for name, run in methods:
        scans = read_rows(run.path("scans"), ["fix_id", "side", "status", "detail"])
        failed = [row for row in scans if row["status"] != OK]
        total += len(failed)
        rows += [
            [name, *_named(fixes[row["fix_id"]]), row["side"], row["status"], (row["detail"] or "")[:_LONGEST_DETAIL]]
            for row in failed[:_MOST_FAILURES]
        ]
    header = ["Method", "Fix", "Project", "Commit", "Tree", "Failure", "Detail"]
    caption = "The scan gave no answer, or none on a function that the fix changes. That earns nothing."
    caption += f" Up to {_MOST_FAILURES} of each run are listed; its scans.parquet has all." * (len(rows) < total)
    table = Table(f"Failed scans: {standings.title}", header, rows, caption)
    return folded(counted(total, "failed scan"), [table] * bool(rows))


def _naming(standings: Standings, fixes: Mapping[str, Row]) -> list[Block]:
    files: dict[str, set[str]] = defaultdict(set)
    for row in read_rows(standings.contenders[0].runs[0].path("scans"), ["fix_id", "naming_cve"]):
        files[row["fix_id"]].update(row["naming_cve"] or ())
    rows = [
        [*_named(fixes[key]), ", ".join(sorted(own)[:_MOST_FILES]) + f" and {more:,} more" * (more > 0)]
        for key, own in files.items()
        for more in [len(own) - _MOST_FILES] * bool(own)
    ]
    caption = "A scanner that reads these files may learn what is wrong without finding it."
    table = Table(f"Trees that name their CVE: {standings.title}", ["Fix", "Project", "Commit", "Files"], rows, caption)
    return folded(f"Files that name the CVE, for {counted(len(rows), 'fix', 'fixes')}", [table] * bool(rows))


def fix_blocks(standings: Standings) -> list[Block]:
    """A method with several seeds is shown by its first."""
    methods = [
        (
            Marked.of(it.name.bare + f", seed {it.runs[0].summary['seed']}" * (len(it.runs) > 1), it.name.marks),
            it.runs[0],
        )
        for it in own_methods(standings)
    ]
    fixes = {fix["fix_id"]: fix for fix in read_rows(methods[0][1].path("fixes"))}
    return [
        *folded("Who found each fix, and where", [_finders(standings, fixes, methods[:MOST_METHODS])]),
        *_failures(standings, fixes, methods),
        *_naming(standings, fixes),
    ]
