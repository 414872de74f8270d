"""A split's leaks stand with every table and figure of its scores, as each may be read or exported alone."""

from collections.abc import Sequence
from dataclasses import replace

from vuleval.core.progress import counted
from vuleval.datasets.auditing.checks import LEAK
from vuleval.documents.document import Block, Table, mapped
from vuleval.report.analysis.contests import Contest
from vuleval.report.analysis.tables import EARLIER
from vuleval.store.tables import Row


def leaks_in(audited: Sequence[Row], by: str, protocol: str) -> list[str]:
    titles = [row["title"] for row in audited if (row["by"], row["protocol"], row["level"]) == (by, protocol, LEAK)]
    return [title[0].lower() + title[1:] for title in titles]


def leak_warning(leaks: Sequence[str], is_earlier: bool = False) -> str:
    split = "this split as it now is" if is_earlier else "this split"
    return f"The audit finds {counted(len(leaks), 'leak')} in {split}, so scores may be too high: {'; '.join(leaks)}."


def with_leaks(contest: Contest, blocks: Sequence[Block]) -> list[Block]:
    """For the tables among them. A figure has the number of leaks in the contest's subtitle."""
    warnings = [leak_warning(contest.leaks, EARLIER in contest.notes)] * bool(contest.leaks)
    return mapped(blocks, lambda it: replace(it, warnings=[*warnings, *it.warnings]) if isinstance(it, Table) else it)
