"""What each run took, what failed, and how its method departs from the paper."""

from collections.abc import Mapping, Sequence

from vuleval.core.progress import duration
from vuleval.core.spending import dollars
from vuleval.documents.document import Amount, Block, Cell, Marked, Section, Table, folded
from vuleval.report.analysis.contests import plain_name
from vuleval.report.analysis.tables import split_title
from vuleval.store.artifacts import Artifact
from vuleval.store.runs import FAILED, PROVISIONAL
from vuleval.tasks.registry import task_named
from vuleval.tasks.tables.scored import ScoredRun

_STATES = {FAILED: "too many failures to score", PROVISIONAL: "the same command tries again"}


def _name(run: Artifact) -> Marked:
    """A failed run has no scores, but its summary has the same facts."""
    facts = ScoredRun(dict(run.summary), {})
    return Marked.of(plain_name(facts), facts.marks)


def _title(runs: Sequence[Artifact]) -> str:
    facts = runs[0].summary
    limit = f" (limit {facts['limit']})" if facts["limit"] else ""
    return task_named(facts["task"]).qualifier + split_title(facts["split"], facts["protocol"]) + limit


def _costs(runs: Sequence[Artifact]) -> Table:
    rows: list[list[Cell]] = []
    for run in sorted(runs, key=lambda run: -run.summary["seconds"]):
        facts, usage = run.summary, run.summary.get("usage")
        seconds, threshold = facts["seconds"], facts.get("threshold")
        row: list[Cell] = [_name(run), Amount(seconds, f"{seconds:.1f} s" if seconds < 10 else duration(seconds))]
        row += [facts["samples"], facts.get("trained_on") or ""]
        row.append("" if threshold is None else Amount(threshold, f"{threshold:.4g}"))
        row += [usage["prompt_tokens"], usage["output_tokens"]] if usage else ["", ""]
        row.append(
            "" if not usage else None if usage["cost"] is None else Amount(usage["cost"], dollars(usage["cost"]))
        )
        rows.append([*row, facts.get("truncated") or "", run.folder.name])
    header = ["Method", "Time", "Samples", "Trained on", "Threshold", "Prompt tokens", "Output tokens", "Cost"]
    header += ["Truncated", "Run"]
    return Table(f"Time and cost: {_title(runs)}", header, rows).without_empty_columns()


def _failures(runs: Sequence[Artifact]) -> list[Table]:
    rows: list[list[Cell]] = []
    for run in runs:
        facts = run.summary
        for place, (kind, number) in enumerate(facts["failures"].items()):
            example = "" if place else (facts["example_failure"] or "")[:300]
            state = _STATES.get(facts["state"], "scored")
            rows.append([_name(run), kind, number, number / facts["samples"], state, example, run.folder.name])
    header = ["Method", "Failure", "Samples", "%", "State", "Example", "Run"]
    return [Table(f"Failures: {_title(runs)}", header, rows).without_empty_columns()] if rows else []


def _by_sample(runs: Sequence[Artifact], order: Mapping[str, int]) -> list[list[Artifact]]:
    samples: dict[tuple[str, str], list[Artifact]] = {}
    for run in sorted(runs, key=lambda run: (order.get(run.summary["sample"], len(order)), run.folder.name)):
        samples.setdefault((run.summary["sample"], _title([run])), []).append(run)
    return list(samples.values())


def run_sections(runs: Sequence[Artifact], samples: Sequence[str]) -> list[Section]:
    """`samples` gives the order of the tables."""
    groups = _by_sample(runs, {sample: at for at, sample in enumerate(dict.fromkeys(samples))})
    costs, failures = list(map(_costs, groups)), [table for own in groups for table in _failures(own)]
    cards = {run.summary["method"]: run.summary["card"] for run in runs}
    rows: list[list[Cell]] = [[name, text] for name in sorted(cards) for text in cards[name]["departures"]]
    departures = [Table("Departures from the papers", ["Method", "Departure"], rows, "From each method's card.")]
    spent = (
        "Wall time of each run's last attempt, with training and retrieval. What came from a cache took none, so a "
        "time can be too low. Tokens and cost do count stored replies, and are n/a if the server or card gives none."
    )
    failed = "A failed sample raises no alarm and earns no credit." if failures else "No sample failed."
    blocks: list[Block] = [*costs[:1], *folded("On the other test samples", costs[1:])]
    return [
        Section("Time and cost", spent, blocks),
        Section("Failures", failed, failures),
        *[Section("Methods", blocks=folded("Where they depart from the papers", departures))] * bool(rows),
    ]
