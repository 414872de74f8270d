"""The papers' result tables, from `configs/published/`."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from vuleval.core.resources import configs_dir
from vuleval.metrics.names import RETRIEVAL_CUTS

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


def _vuleval_split(ours: str) -> tuple[str, str]:
    """Its name and a caption. The paper has two splits, and any other of ours is closer to the one by time."""
    split = "random" if ours == "random" else "time"
    size = _read("vuleval_dataset", split=split, part="test")[()]["functions"]
    return split, f"Wen et al., 2024, measured on other data: their own {size:,.0f} test functions of a {split} split."


def vuleval_retrievers(ours: str) -> Paper:
    split, caption = _vuleval_split(ours)
    found = _read("vuleval_retrieval", "retriever", split=split)
    rows = [Published(name, "", values) for (name,), values in found.items()]
    return Paper(f"VulEval's retrievers, {split} split", caption, _RANKS, rows)


def vuleval_detectors(ours: str) -> Paper:
    split, caption = _vuleval_split(ours)
    found = _read("vuleval_function", "detector", split=split)
    rows = [Published(name, "function level", values) for (name,), values in found.items()]
    for (name, strategy), values in _read("vuleval_repo", "detector", "strategy", split=split).items():
        setting, context = ("oracle context", "upper") if strategy == "upper" else ("retrieved context", "predicted")
        rows.append(Published(name, setting, values, context=context))
    return Paper(f"VulEval's detectors, {split} split", caption, _VERDICTS, rows)


def vulbench_paper(title: str, task: str, prefix: str = "") -> Paper:
    """`task` is the paper's name for it, and `prefix` what our names for its metrics start with."""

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
    return Paper(f"VulBench's {title}", caption, metrics, rows)
