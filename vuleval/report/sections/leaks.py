"""A split's leaks stand with every table and figure of its scores, as each may be read or exported alone."""

from collections.abc import Sequence
from dataclasses import replace

from vuleval.documents.document import Block, Table, mapped
from vuleval.report.analysis.contests import Contest
from vuleval.report.analysis.leaks import leak_warning
from vuleval.report.analysis.tables import EARLIER


def with_leaks(contest: Contest, blocks: Sequence[Block]) -> list[Block]:
    """For the tables among them. A figure has the number of leaks in the contest's subtitle."""
    warnings = [leak_warning(contest.leaks, EARLIER in contest.notes)] * bool(contest.leaks)
    return mapped(blocks, lambda it: replace(it, warnings=[*warnings, *it.warnings]) if isinstance(it, Table) else it)
