"""The scan task's options, baselines and tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from vuleval.core.interfaces import Setup
from vuleval.core.progress import counted
from vuleval.documents.document import Block, Table, folded
from vuleval.methods.cards.card import Card
from vuleval.metrics.names import TRUSTED_GROUP
from vuleval.tasks.base.options import JUDGING, SEED, SPLITTING
from vuleval.tasks.base.task import Headline, JobClass, Measures, Standings, StoredRun, Task
from vuleval.tasks.detection.task import TASK as FUNCTION_TASK
from vuleval.tasks.scan.options import BUDGET, BUDGETS, FILTERS, SCOPE
from vuleval.tasks.tables.scored import (
    LOOKING_UP,
    NAMING_CVE,
    ScoredRun,
    coverage_warnings,
    doubts,
    few_warning,
    overall,
    run_table,
    sample_notes,
)

_FIXES = "fix", "fixes"
_MEANING = (
    "Recall is the share of fixes with a finding in a function that the fix changes, within the budget of lines. "
    "'Once fixed' is the same on the fixed tree, and net recall is the difference. A method that cannot tell the two "
    "trees apart nets about 0. A kloc is a thousand lines of C and C++."
)
# The end of a title, the columns, and what they mean.
_TRIALS = (
    "trials",
    {"Net recall": "net_recall", "Recall": "recall", "In any trial": "recall_any", "In all trials": "recall_all"}
    | {"Net, any": "net_recall_any", "Net, all": "net_recall_all"},
    "The first two are means over the trials.",
)
_FURTHER = (
    (
        "outcomes",
        {"Before only": "before_only", "Both": "both", "After only": "after_only", "Neither": "neither"},
        "In which of a fix's two trees a changed function was flagged.",
    ),
    (
        "how close",
        {"Net recall": "net_recall", "Net, line": "net_recall_line", "Net, near": "net_recall_near"}
        | {"Recall": "recall", "Line": "recall_line", "Near": "recall_near"},
        "'Line' asks for a finding within five lines of the change. 'Near' also takes a finding in a direct caller "
        "or callee, or one whose trace passes through a changed function.",
    ),
    (
        "recall by lines read",
        {f"{budget:,}": f"recall@{budget}" for budget in BUDGETS} | {"All": "recall@all", "All, net": "net_recall@all"},
        "Recall if a reader stops after so many lines.",
    ),
)


def _main_table(runs: Sequence[ScoredRun], title: str, caption: str) -> Table:
    columns, notes = {"Net recall": ("all", "net_recall")}, [_MEANING]
    trusted = TRUSTED_GROUP, "net_recall"
    if (sizes := {run.cells[trusted]["n"] for run in runs if trusted in run.cells}) and (
        "trusted labels" not in sample_notes(runs)
    ):
        columns["Trusted"] = trusted
        notes.append(
            f"'Trusted' is net recall on the functions with a trusted label, in {counted(max(sizes), *_FIXES)}."
        )
    metrics = {"Recall": "recall", "Once fixed": "recall_fixed", "Findings/kloc": "findings_per_kloc"}
    if any(("all", "cost_per_fix") in run.cells for run in runs):
        metrics["Dollars per fix found"] = "cost_per_fix"
        notes.append("A fix is found if it is hit before, and not after.")
    return run_table(runs, title, caption, {**columns, **overall(metrics | {"Coverage": "coverage"})}, notes)


class ScanTask(Task):
    name = "scan"
    summary = "scan each fix's whole tree, before and after it"
    title = "Paired scan"
    qualifier = "paired scan, "
    place = 5
    options = (*SPLITTING, SEED, SCOPE, BUDGET, *FILTERS, *JUDGING)
    baselines = ("always", "length", "coin")
    headline = Headline(
        "net_recall",
        "net recall",
        needs_proof=True,
        meaning="Net recall is the share of flaws that a scan flags, less the share that it still flags once fixed.",
    )
    tabled = ("net_recall", "recall", "recall_fixed", "findings_per_kloc")
    compared = ("net_recall", "recall", "recall_fixed", "findings_per_kloc", "cost_per_fix", "coverage")

    def adapted(self, card: Card) -> Card:
        """A whole tree takes a program more time, and to read the longest functions first takes no training."""
        if card.entry != "vuleval.detectors.linear:Length":
            return card.for_scans()
        summary = "Flags every function, the longest first."
        return replace(card, entry="vuleval.detectors.baselines:Longest", summary=summary, learns=False, params={})

    def admits(self, card: Card) -> bool:
        return not card.executable and (super().admits(card) or FUNCTION_TASK.admits(card))

    def told(self, setup: Setup) -> Setup:
        return replace(setup, scans_trees=True)

    def job(self) -> JobClass:
        from vuleval.tasks.scan.job import ScanJob

        return ScanJob

    def measure(self, run: StoredRun, groups: bool = True) -> Measures:
        from vuleval.tasks.scan.measures import measure_scans

        return measure_scans(run, groups)

    def tables(self, runs: Sequence[ScoredRun], title: str, in_full: bool) -> list[Table]:
        caption = (
            f"{self.size(runs[0].facts)}, each scanned before and after. Shares are in percent, with 95% intervals."
        )
        warnings = few_warning(runs[0].facts["n"], *_FIXES) + coverage_warnings(runs, "an answer on")
        warnings += doubts(runs)
        if open_runs := [f"{run.facts['run']} ({run.openings[0]})" for run in runs if run.openings]:
            warnings.append(f"{', '.join(open_runs)} {LOOKING_UP}.")
        main = _main_table(runs, title, caption)
        tables = [replace(main, notes=[*main.notes, *self.cautions(sample_notes(runs))], warnings=warnings)]
        for words, metrics, meaning in (_TRIALS, *(_FURTHER if in_full else ())):
            if having := [run for run in runs if all(("all", metric) in run.cells for metric in metrics.values())]:
                tables.append(run_table(having, f"{title}: {words}", caption, overall(metrics), [meaning]))
        return tables

    def blocks(self, standings: Standings) -> list[Block]:
        from vuleval.tasks.scan.each_fix import fix_blocks
        from vuleval.tasks.scan.figures import group_tables, recall_figure

        groups = folded("Net recall by group", group_tables(standings))
        return [recall_figure(standings), *groups, *fix_blocks(standings)]

    def cautions(self, notes: Sequence[str]) -> list[str]:
        counts = (note.removesuffix(NAMING_CVE).strip() for note in notes if note.endswith(NAMING_CVE))
        return [f"For {fixes}, a file of the tree names the CVE, which may give the flaw away." for fixes in counts]

    def size(self, scores: Mapping[str, Any]) -> str:
        return counted(scores["n"], *_FIXES)

    def evidence(self, scores: Mapping[str, Any]) -> tuple[int, Sequence[str]]:
        return scores["n"], _FIXES


TASK = ScanTask()
