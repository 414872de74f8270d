"""The scan task's own options."""

from vuleval.core.choices import COUNTS
from vuleval.core.scans import LEVELS
from vuleval.tasks.base.options import Option

BEFORE, AFTER = SIDES = ("before", "after")
FILES = "files"
# Scores are also given at these budgets.
BUDGETS = (500, 1000, 2000, 5000, 10_000)

SCOPE = Option(
    "scope",
    ("tree", FILES),
    "tree",
    "For --task scan: 'files' names the changed files as a hint.  [default: tree]",
    picks_sample=True,
)
BUDGET = Option(
    "budget_lines",
    COUNTS,
    2000,
    "How many lines of the functions that a scan names are read, best first.  [default: 2000]",
    "N",
    picks_sample=True,
)
RULES = Option("rule", str, "", "Count only findings of these rules. * stands for any text.", "RULE[,RULE...]", "rules")
SKIPPED_RULES = Option("skip_rule", str, "", "Count no findings of these rules.", "RULE[,RULE...]", "skip_rules")
LEVEL = Option("level", LEVELS, LEVELS[0], "Count only findings of this level or a graver one.  [default: note]")
FILTERS = (RULES, SKIPPED_RULES, LEVEL)
