"""What each method of the study is, and where it departs from its paper."""

from collections.abc import Mapping, Sequence
from typing import Any

from vuleval.core.choices import ENSEMBLE
from vuleval.documents.document import Cell, Section, Table, folded
from vuleval.methods.registry import builtin_cards
from vuleval.store.artifacts import Artifact
from vuleval.tasks.registry import task_named

METHODS = "Methods"
KINDS = {
    "baseline": "A baseline is a trivial method, which a real one has to beat.",
    "analyser": "An analyser is a program that applies fixed rules to the code.",
    "trained": "A trained method learns from the training part of the dataset.",
    "LLM": "An LLM is a large language model, which is asked and not trained here.",
    "ensemble": "An ensemble combines the answers of other runs.",
    "retriever": "A retriever ranks a function's callers and callees.",
    "supplied": "A supplied method ran elsewhere, and only its answers were scored here.",
    "your own": "Your own methods are those that do not come with vuleval.",
}
_SUPPLIED = {"predictions": "Verdicts that were read from a file.", "findings": "Findings that were read from files."}


def kind_of(facts: Mapping[str, Any]) -> str:
    """From a run's summary."""
    card, entry = facts["card"], facts["card"]["entry"]
    holds = {
        "supplied": entry in _SUPPLIED,
        "ensemble": entry == ENSEMBLE,
        "baseline": task_named(facts["task"]).is_baseline(facts["method"]) and entry.startswith("vuleval."),
        "trained": card["learns"],
        "LLM": "backend" in card["params"] and entry.startswith("vuleval."),
        "analyser": entry.startswith("vuleval.") and ".analysers." in entry,
        "retriever": card["kind"] == "retriever",
        "your own": True,
    }
    return next(kind for kind, is_so in holds.items() if is_so)


def line_on(facts: Mapping[str, Any]) -> str:
    """What a run's method does."""
    card = facts["card"]
    # A card that fits any model ends by saying how to name one.
    summary, is_generic, _ = card["summary"].partition(": --set ")
    if is_generic:
        return summary + f", here {facts['checkpoint']}" * bool(facts["checkpoint"]) + "."
    if not summary:
        return _SUPPLIED.get(card["entry"], "A command." if card["entry"].startswith("cmd:") else "Python code.")
    summary += "." * (summary[-1] not in ".!?")
    summary += f" Here {facts['checkpoint']} stood in for its weights." * bool(facts["stand_in"])
    return summary + (f" It combines {', '.join(facts['members'])}." if "members" in facts else "")


def _listed(runs: Sequence[Artifact]) -> Table:
    # tfidf is a baseline alone, and a method like any other with context.
    kinds: dict[tuple[str, str], set[str]] = {}
    for run in runs:
        kinds.setdefault((run.summary["method"], line_on(run.summary)), set()).add(kind_of(run.summary))
    retrievers = {card.name: card.summary for card in builtin_cards("retriever")}
    for name in {run.summary["retriever"] for run in runs} - {None}:
        if name in retrievers or not any(name == method for method, _ in kinds):
            kinds.setdefault((name, retrievers.get(name, "Python code.")), {"retriever"})
    order = list(KINDS)
    ranked = sorted(kinds, key=lambda key: (min(map(order.index, kinds[key])), key))
    rows: list[list[Cell]] = [[key[0], ", ".join(sorted(kinds[key], key=order.index)), key[1]] for key in ranked]
    caption = " ".join(words for kind, words in KINDS.items() if any(kind in own for own in kinds.values()))
    return Table("What each method does", ["Method", "Kind", "What it does"], rows, caption)


def methods_section(runs: Sequence[Artifact]) -> Section:
    cards = {run.summary["method"]: run.summary["card"] for run in runs}
    departures = Table("Departures from the papers", ["Method", "Departure"], [], "From each method's card.")
    departures = departures.with_groups([[name, text] for text in cards[name]["departures"]] for name in sorted(cards))
    more = folded("Where they depart from the papers", [departures] * bool(departures.rows))
    return Section(METHODS, blocks=[_listed(runs), *more])
