"""Runs a method that exists only in this process, through the same stages as any other."""

from vuleval.runs.planning import Plan


def with_command(plan: Plan, text: str) -> Plan:
    """The same plan, for a run that no `vuleval run` repeats."""

    class Retold(Plan):
        def command(self, dataset: str) -> str:
            return text

    return Retold(**vars(plan))
