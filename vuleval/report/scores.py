"""Tables of scores. One table never holds runs on different samples."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from vuleval.core.progress import counted
from vuleval.metrics.retrieval import CUTS
from vuleval.report.document import Cell, Table
from vuleval.store.tables import Row

TASK_TITLES = {"function": "Function level", "dependency": "Dependency retrieval", "repo": "Repository level"}

_DETECTION = {"precision": "Precision", "recall": "Recall", "f1": "F1", "mcc": "MCC", "coverage": "Coverage"}
_RETRIEVAL = [f"{name}@{k}" for name in ("pre", "pre_capped", "rec") for k in CUTS]
_ORACLE = (
    "Oracle context comes from the fix, so merely having any hints at the label. The has_context row scores that "
    "hint alone; no real detector could be given this context."
)


@dataclass(frozen=True)
class _Run:
    """One run's rows, by group and metric."""

    facts: Row
    cells: Mapping[tuple[str, str], Row]

    def value(self, metric: str, group: str = "all") -> float | None:
        return self.cells[group, metric]["value"]

    def described(self, show_seed: bool) -> list[Cell]:
        facts = self.facts
        context = f"{facts['retriever']}, k={facts['k']}" if facts["retriever"] else facts["context"] or ""
        notes = facts["notes"] + ([f"seed {facts['seed']}"] if show_seed else [])
        return [facts["method"], facts["checkpoint"] or "", context, "; ".join(notes)]


def sample_of(row: Row) -> tuple[str, str, str, str]:
    return row["task"], row["split"], row["protocol"], row["sample"]


def _runs(rows: Iterable[Row]) -> list[_Run]:
    cells: dict[str, dict[tuple[str, str], Row]] = {}
    for row in rows:
        cells.setdefault(row["run"], {})[row["group"], row["metric"]] = row
    return [_Run(own["all", "coverage"], own) for own in cells.values()]


def _table(
    runs: Sequence[_Run], title: str, caption: str, columns: Mapping[str, tuple[str, str]], notes: Sequence[str]
) -> Table:
    """`columns` maps each heading to its group and metric."""
    show_seed = len({run.facts["seed"] for run in runs}) > 1 or runs[0].facts["seed"] != 0
    rows = []
    for run in runs:
        method, checkpoint, context, remarks = run.described(show_seed)
        values = [run.cells[cell]["value"] if cell in run.cells else None for cell in columns.values()]
        rows.append([method, checkpoint, context, *values, remarks, run.facts["run"]])
    undefined: dict[str, dict[str, None]] = {}
    for name, cell in columns.items():
        for reason in filter(None, (run.cells[cell]["reason"] for run in runs if cell in run.cells)):
            undefined.setdefault(reason, {})[name] = None
    reasons = [f"n/a under {', '.join(names)}: {reason}." for reason, names in undefined.items()]
    header = ["Method", "Checkpoint", "Context", *columns, "Notes", "Run"]
    return Table(title, header, rows, caption, [*notes, *sorted(reasons)]).without_empty_columns()


def _best_first(metric: str) -> Callable[[_Run], tuple[bool, float, str]]:
    # Oracle rows stand apart, below the ones that could be real.
    return lambda run: (run.facts["context"] == "upper", -(run.value(metric) or 0), run.facts["run"])


def _detection_tables(runs: list[_Run], title: str) -> list[Table]:
    runs.sort(key=_best_first("mcc"))
    n, positives = runs[0].facts["n"], runs[0].facts["positives"]
    caption = f"{counted(n, 'test function')}, {positives:,} vulnerable ({positives / n:.1%}). Scores in percent."
    columns = {name: ("all", metric) for metric, name in _DETECTION.items()}
    notes = [_ORACLE] if any(run.facts["context"] == "upper" for run in runs) else []
    if any(run.value("coverage") != 1 for run in runs):
        columns["Worst MCC"] = "all", "mcc_worst"
        notes.append("A failed sample raises no alarm and earns no credit. Worst MCC counts every failure as wrong.")
    if any(("all", "unstable") in run.cells for run in runs):
        columns["Unstable"] = "all", "unstable"
        notes.append("Unstable is the share of functions whose trials gave both verdicts; n/a with one trial.")
    return [_table(runs, title, caption, columns, notes)]


def _retrieval_tables(runs: list[_Run], title: str) -> list[Table]:
    runs.sort(key=_best_first("pre@1"))
    facts = runs[0].facts
    related = counted(facts["positives"], "related dependency", "related dependencies")
    caption = f"{counted(facts['n'], 'query', 'queries')}, {related}. Scores in percent."
    columns = {metric: ("all", metric) for metric in _RETRIEVAL} | {"Coverage": ("all", "coverage")}
    hard = {metric: (f"candidates>{metric.partition('@')[2]}", metric) for metric in _RETRIEVAL}
    sizes = ", ".join(f"{runs[0].cells[hard[f'pre@{k}']]['n']:,} at K={k}" for k in CUTS)
    note = "pre@K is hits over K; pre_capped@K is hits over min(K, related), as VulEval's tables compute it."
    return [
        _table(runs, title, caption, columns, [note]),
        _table(runs, f"{title}: queries with more than K candidates", f"Queries: {sizes}.", hard, []),
    ]


def score_tables(rows: Iterable[Row], remarks: Mapping[tuple[str, str, str, str], str] | None = None) -> list[Table]:
    """By task and split. `remarks` has words to add to the title of a sample's table."""
    samples: dict[tuple[str, str, str, str], list[Row]] = {}
    for row in rows:
        samples.setdefault(sample_of(row), []).append(row)
    tables = []
    for key in sorted(
        samples, key=lambda key: (list(TASK_TITLES).index(key[0]), key[1] != "time", *key[1:3], -samples[key][0]["n"])
    ):
        task, split, protocol, _ = key
        title = f"{TASK_TITLES[task]}, {'no' if split == 'none' else split} split, {protocol} protocol"
        title += f" ({remarks[key]})" if remarks and key in remarks else ""
        tables += (_retrieval_tables if task == "dependency" else _detection_tables)(_runs(samples[key]), title)
    return tables
