"""The papers' figures beside ours. They were measured on other data, and every table says so."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from vuleval.core.resources import configs_dir
from vuleval.documents.document import Block, Cell, Marked, Section, Table, folded
from vuleval.metrics.names import RETRIEVAL_CUTS
from vuleval.report.analysis.contests import DETECTION, RETRIEVAL, TYPES, Contest, Entrant
from vuleval.tasks.base.tables import UNITS

_CARDS = {"jaccard similarity": "jaccard", "edit similarity": "edit", "bm25+": "bm25plus"}
_CARDS |= {"codellama-34b-instruct": "codellama-34b"}
_VERDICTS = {"MCC": "mcc", "F1": "f1", "Precision": "precision", "Recall": "recall"}
# VulEval computes its precision at k as pre_capped.
_RANKS = {f"{name}@{k}": f"{name}@{k}" for name in ("pre_capped", "rec") for k in RETRIEVAL_CUTS}
_GROUPS = {"ctf": "mean=ctf", "real_world": "mean=real_world"}
_VIEWS = {
    "ctf": {"raw_decompiled": "ctf_ida", "binary_file": "ctf_ida", "reversed_decompiled": "ctf_reversed"},
    "magma": {"raw_decompiled": "magma_bin", "binary_file": "magma_bin", "source": "magma_src"},
}


@dataclass(frozen=True)
class Published:
    """One row of a paper's table, and what a run must be to stand beside it."""

    method: str
    setting: str
    # As fractions, by our name for the metric.
    values: Mapping[str, float]
    group: str = "all"
    context: str | None = None
    shots: int | None = None

    def fits(self, entrant: Entrant) -> bool:
        shots = entrant.runs[0].manifest["key"]["fingerprints"]["method"]["params"].get("shots")
        return (
            (entrant.facts["method"], entrant.facts["context"]) == (card_of(self.method), self.context)
            and self.shots in (None, shots)
            and (self.group, "coverage") in entrant.scored[0].cells
        )


@dataclass(frozen=True)
class Paper:
    title: str
    caption: str
    metrics: Mapping[str, str]
    rows: Sequence[Published]


def card_of(name: str) -> str:
    return _CARDS.get(name.lower()) or re.sub(r"-hf$|-v\d\.\d", "", name.lower())


def _read(name: str, *keys: str, **wanted: str) -> dict[tuple[str, ...], dict[str, float]]:
    """The metrics of each combination of `keys`, among the rows that have the wanted values."""
    found: dict[tuple[str, ...], dict[str, float]] = {}
    with (configs_dir() / "published" / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if all(row[column] == value for column, value in wanted.items()):
                metric = row["metric"]
                if "k" in row:
                    metric = f"{'pre_capped' if metric == 'precision' else 'rec'}@{row['k']}"
                value = float(row["value"]) if "value" in row else float(row["value_percent"]) / 100
                found.setdefault(tuple(row[key] for key in keys), {})[metric] = value
    return found


def vuleval_paper(kind: str, split: str) -> Paper:
    size = _read("vuleval_dataset", split=split, part="test")[()]["functions"]
    caption = f"Wen et al., 2024, measured on other data: their own {size:,.0f} test functions of a {split} split."
    if kind == RETRIEVAL:
        found = _read("vuleval_retrieval", "retriever", split=split)
        rows = [Published(name, "", values) for (name,), values in found.items()]
        return Paper(f"VulEval's retrievers, {split} split", caption, _RANKS, rows)
    found = _read("vuleval_function", "detector", split=split)
    rows = [Published(name, "function level", values) for (name,), values in found.items()]
    for (name, strategy), values in _read("vuleval_repo", "detector", "strategy", split=split).items():
        setting, context = ("oracle context", "upper") if strategy == "upper" else ("retrieved context", "predicted")
        rows.append(Published(name, setting, values, context=context))
    return Paper(f"VulEval's detectors, {split} split", caption, _VERDICTS, rows)


def vulbench_paper(kind: str) -> Paper:
    task, prefix = ("multiclass", "macro_") if kind == TYPES else ("binary", "")

    def read(name: str, *keys: str) -> Iterator[tuple[tuple[str, ...], dict[str, float]]]:
        for key, values in _read(name, *keys, task=task).items():
            yield key, {prefix + metric: value for metric, value in values.items()}

    rows = [
        Published(name, f"{data} mean, {shots}-shot", values, _GROUPS[data], shots=int(shots))
        for (name, data, shots), values in read("vulbench_llm", "model", "data", "shots")
    ]
    for (name, data), values in read("vulbench_deep", "detector", "data"):
        rows.append(Published(name, f"{data} mean", values, _GROUPS[data]))
    for (name, data, view), values in read("vulbench_static", "detector", "data", "view"):
        rows.append(Published(name, _VIEWS[data][view], values, f"view={_VIEWS[data][view]}"))
    caption = (
        "Gao et al., 2023, measured on other data: the authors' own copy, with their prompts and reading of replies."
    )
    metrics = {words: prefix + metric for words, metric in _VERDICTS.items() if metric != "mcc"}
    return Paper(f"VulBench's {'type task' if kind == TYPES else 'detectors'}", caption, metrics, rows)


def _paper_for(contest: Contest) -> Paper:
    groups = {group for group, _ in contest.entrants[0].scored[0].cells}
    if contest.kind == TYPES or (contest.kind == DETECTION and any(group.startswith("view=") for group in groups)):
        return vulbench_paper(contest.kind)
    # The paper has two splits, and any other of ours is closer to the one by time.
    return vuleval_paper(contest.kind, "random" if contest.facts["split"] == "random" else "time")


def _beside(contest: Contest, paper: Paper) -> list[Table]:
    rows: list[list[Cell]] = []
    for row in paper.rows:
        ours = [each for each in contest.entrants if row.fits(each)]
        for each in ours:
            notes = "; ".join(note for note in each.scored[0].facts["notes"] if note not in contest.notes)
            rows.append(
                [each.name, row.setting, *(each.cell(name, row.group) for name in paper.metrics.values()), notes]
            )
        theirs = Marked.of(row.method, ["paper, other data", *["oracle"] * (row.context == "upper")])
        rows += [[theirs, row.setting, *(row.values[name] for name in paper.metrics.values()), ""]] * bool(ours)
    caption = f"Ours: {contest.size}. {UNITS} {paper.title}: {paper.caption}"
    table = Table(f"Beside the paper: {contest.title}", ["Method", "Setting", *paper.metrics, "Notes"], rows, caption)
    return [table.without_empty_columns()] if rows else []


def _whole(paper: Paper) -> Table:
    rows: list[list[Cell]] = [
        [row.method, row.setting, *(row.values[metric] for metric in paper.metrics.values())] for row in paper.rows
    ]
    title, header = f"{paper.title}, as published (other data)", ["Method", "Setting", *paper.metrics]
    return Table(title, header, rows, f"{paper.caption} In percent.").without_empty_columns()


def published_section(contests: Sequence[Contest]) -> Section:
    papers = [_paper_for(contest) for contest in contests]
    beside = [table for pair in zip(contests, papers, strict=True) for table in _beside(*pair)]
    whole = list({paper.title: _whole(paper) for paper in papers}.values())
    text = "The papers measured these on other data. A gap between theirs and ours says nothing about a method."
    text += " None of their methods has run here in the same setting." * (not beside)
    blocks: list[Block] = [*beside, *folded("Every row of the papers", whole)]
    return Section("Published figures", text, blocks)
