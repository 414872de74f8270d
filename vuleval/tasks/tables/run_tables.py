"""A table with a row for each run, which every task's tables are made of."""

import re
from collections.abc import Mapping, Sequence

from vuleval.documents.document import Cell, Marked, Table
from vuleval.tasks.tables.scored import ScoredRun, mean_of, seed_groups, summary_cell

# Each maps a heading to its group and metric.
Columns = Mapping[str, tuple[str, str]]

UNITS = "In percent, with 95% intervals."
_OF_THE_SAMPLE = re.compile(
    r"synthetic data|(?:limit|view|scope|split seed|split at) \S+|\S+ without a known type left out"
)


def overall(metrics: Mapping[str, str]) -> Columns:
    return {heading: ("all", metric) for heading, metric in metrics.items()}


def sample_notes(runs: Sequence[ScoredRun]) -> list[str]:
    """What holds for the whole sample, and so is said once."""
    common = [note for note in runs[0].facts["notes"] if _OF_THE_SAMPLE.fullmatch(note)]
    return [note for note in common if all(note in run.facts["notes"] for run in runs)]


def run_table(runs: Sequence[ScoredRun], title: str, caption: str, columns: Columns, notes: Sequence[str]) -> Table:
    """One row per setting, the best in the first column first. Oracle rows stand below those that could be real."""
    group, metric = next(iter(columns.values()))
    settings = seed_groups(runs)
    settings.sort(key=lambda own: (own[0].is_oracle, -(mean_of(own, metric, group) or 0), own[0].facts["run"]))
    common = sample_notes(runs)
    title += f" ({'; '.join(common)})" if common else ""
    absent = "none" * any(run.facts["context"] for run in runs)
    # Runs that would read the same, such as one with --pairs and one without, share a row.
    names: dict[tuple[Cell, ...], list[str]] = {}
    for own in settings:
        facts, seeds = own[0].facts, [run.facts["seed"] for run in own]
        remarks = list(dict.fromkeys(note for run in own for note in run.notes if note not in common))
        remarks += [f"seed{'s' * (len(own) > 1)} {', '.join(map(str, seeds))}"] if seeds != [0] else []
        cells = [summary_cell(own, metric, group) for group, metric in columns.values()]
        method = Marked.of(facts["method"], own[0].marks, spelled=False)
        row = method, facts["checkpoint"] or "", own[0].context or absent, *cells, "; ".join(remarks)
        names.setdefault(row, []).extend(run.facts["run"] for run in own)
    rows = [[*row, " ".join(own)] for row, own in names.items()]
    undefined: dict[str, dict[str, None]] = {}
    for name, cell in columns.items():
        for reason in filter(None, (run.cells[cell]["reason"] for run in runs if cell in run.cells)):
            undefined.setdefault(reason, {})[name] = None
    reasons = sorted(f"n/a under {', '.join(own)}: {reason}." for reason, own in undefined.items())
    spread = ["A ± b is the mean and standard deviation over seeds."] * (len(settings) < len(runs))
    header = ["Method", "Checkpoint", "Context", *columns, "Notes", "Run"]
    return Table(title, header, rows, caption, [*notes, *spread, *reasons]).without_empty_columns()
