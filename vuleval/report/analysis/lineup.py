"""The rows of the table that `vuleval table` prints: which runs, on which one sample, and under what short names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

from vuleval.core.display import twin_numbers
from vuleval.core.errors import UsageError, VulevalError
from vuleval.documents.document import Marked
from vuleval.report.analysis.contests import Entrant, plain_name, setting_of
from vuleval.report.analysis.tables import split_title
from vuleval.runs.measuring import runs_named, spelled_out
from vuleval.store.artifacts import Artifact
from vuleval.tasks.registry import task_named
from vuleval.tasks.tables.scored import ScoredRun

_HASH = re.compile(r"-[0-9a-f]{10}\b|(?:/snapshots/|@)[0-9a-f]{40}\b")
SampleKey = tuple[str, ...]


class Pick(NamedTuple):
    """The runs that one argument means, and what the user calls them."""

    text: str
    runs: Sequence[Artifact]
    label: str = ""


def sample_key(run: Artifact) -> SampleKey:
    """Equal for runs that may be ranked together."""
    return task_named(run.summary["task"]).plain.name, *(run.summary[name] for name in ("split", "protocol", "sample"))


def pick(runs: Sequence[Artifact], text: str) -> Pick:
    """`text` is RUN or RUN=LABEL. A method's own name may hold that sign too."""
    for end in (len(text), *(at for at in reversed(range(len(text))) if text[at] == "=")):
        try:
            found, label = runs_named(runs, text[:end]), text[end + 1 :].strip()
        except UsageError as error:
            unknown = error
            continue
        return Pick(text[:end], spelled_out(found, text[:end]) if label else found, label)
    raise unknown


def shared_samples(picks: Sequence[Pick]) -> set[SampleKey]:
    if shared := set.intersection(*({*map(sample_key, each.runs)} for each in picks)):
        return shared
    found = "; ".join(
        f"{each.text}: {task} task, {split_title(split, protocol)}, sample {sample}"
        for each in picks
        for task, split, protocol, sample in [sample_key(each.runs[0])]
    )
    raise VulevalError(
        f"these runs were scored on different samples, so one table cannot rank them ({found}). Make a table for "
        "each sample, or run them all on the dataset as it now is, with the same --split, --protocol and --limit."
    )


def _seed_sets(runs: Sequence[Artifact], scored: Mapping[str, ScoredRun]) -> list[list[Artifact]]:
    """The seeds of one setting share a row, unless the user has named them one by one."""
    settings: dict[tuple[str, bool], list[Artifact]] = {}
    for run in runs:
        settings.setdefault((setting_of(run), scored[run.folder.name].is_superseded), []).append(run)
    rows = []
    for own in settings.values():
        named = [run for run in own if scored[run.folder.name].facts["name"]]
        if len(named) > 1:
            rows += [[run] for run in named]
            own = [run for run in own if run not in named]
        # Of one seed's runs, that with --pairs or --perturb has the most scores.
        own.sort(key=lambda run: (run in named, len(scored[run.folder.name].cells)))
        seeds = {run.summary["seed"]: run for run in own}
        rows += [[seeds[seed] for seed in sorted(seeds)]] * bool(seeds)
    return rows


def _short_name(scored: Sequence[ScoredRun]) -> str:
    if given := [run.facts["name"] for run in scored if run.facts["name"]]:
        return given[0]
    facts = scored[0].facts
    weights = _HASH.sub("", facts["checkpoint"] or "")
    weights = PurePath(weights).name if weights.startswith(("/", ".", "~")) else weights
    return plain_name(replace(scored[0], facts=facts | {"checkpoint": weights}))


def _told_apart(rows: Sequence[Entrant]) -> list[Entrant]:
    """Rows of one name get the notes or seeds in which they differ, and failing that a number."""

    def traits(row: Entrant) -> list[str]:
        seeds = ", ".join(str(run.summary["seed"]) for run in row.runs)
        return [*(_HASH.sub("", note) for note in row.scored[0].notes), f"seed{'s' * (len(row.runs) > 1)} {seeds}"]

    def longer(row: Entrant) -> Marked:
        twins = [traits(other) for other in rows if other.name == row.name]
        own = [trait for trait in traits(row) if not all(trait in others for others in twins)]
        endings = (f" {trait}" if trait.startswith("of ") else f", {trait}" for trait in own)
        return Marked.of(row.name.bare + "".join(endings), row.name.marks)

    names = list(map(longer, rows))
    return [
        replace(row, name=Marked.of(name.bare + number, name.marks))
        for row, name, number in zip(rows, names, twin_numbers(names), strict=True)
    ]


def rows_of(picks: Sequence[Pick], sample: SampleKey, scored: Mapping[str, ScoredRun]) -> list[Entrant]:
    """In the order of the picks. A run that two of them mean stands once."""
    rows: list[Entrant] = []
    for each in picks:
        shown = {run.folder for row in rows for run in row.runs}
        left = [run for run in each.runs if sample_key(run) == sample and run.folder not in shown]
        for runs in _seed_sets(left, scored):
            own = [scored[run.folder.name] for run in runs]
            marks = [mark for run in own for mark in run.marks + ["low coverage"] * run.has_low_coverage]
            rows.append(Entrant(Marked.of(each.label or _short_name(own), list(dict.fromkeys(marks))), own, runs))
    return _told_apart(rows)
