"""Which detectors find what alone and together, and what a vote of them would score."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from vuleval.core.errors import UsageError, unknown_name
from vuleval.documents.document import Cell, Figure, Overlap, Score, Section, Table, folded
from vuleval.metrics.detection import Codes
from vuleval.metrics.resampling import difference, estimate
from vuleval.report.analysis.contests import Contest, Entrant, difference_cells
from vuleval.report.sections.answers import MOST_RANKED
from vuleval.report.sections.leaks import with_leaks
from vuleval.tasks.base.groups import left_out
from vuleval.tasks.detection.verdicts import Judged, at_least
from vuleval.tasks.tables.scored import UNITS

_MOST_MEMBERS = 5
_MOST_COMBINATIONS = 10
_METRICS = {"MCC": "mcc", "F1": "f1", "Precision": "precision", "Recall": "recall", "Coverage": "coverage"}


def _why_not(entrant: Entrant) -> str:
    """Why it has no place in an overlap or a vote."""
    if entrant.is_oracle:
        return "as oracles"
    if entrant.is_blind or entrant.value("alarm_rate") in (0, 1) or entrant.value("mcc") is None:
        return "as their verdicts do not depend on the code"
    return "as they only repeat their members" * ("members" in entrant.facts)


def _compared(contest: Contest) -> tuple[list[Entrant], str]:
    """Every method that the first screen can rank, and sentences on those that are left out."""
    reasons: dict[str, list[Entrant]] = {"": []}
    for each in contest.entrants:
        reasons.setdefault(_why_not(each), []).append(each)
    fit = reasons.pop("")
    omitted = "".join(left_out([each.name for each in own], why) for why, own in reasons.items())
    return [each.only(0) for each in fit[:MOST_RANKED]], left_out([each.name for each in fit[MOST_RANKED:]]) + omitted


def _members(contest: Contest, named: Sequence[str]) -> list[Entrant]:
    """The voters, one run each: the named ones, or else the best few. A method's name means its best setting."""
    best: dict[str, Entrant] = {}
    for each in contest.rivals:
        best.setdefault(each.facts["method"] + str(each.facts["checkpoint"]), each)
    if not named:
        return [each.only(0) for each in best.values() if not _why_not(each)][:_MOST_MEMBERS]
    chosen = [
        each.only(place)
        for each in contest.rivals
        for place, run in enumerate(each.runs)
        if run.folder.name in named or (not place and each.facts["method"] in named and each in best.values())
    ]
    whole = all(any(name in (each.facts["method"], each.runs[0].folder.name) for each in chosen) for name in named)
    return chosen if whole else []


def _check(contests: Sequence[Contest], named: Sequence[str]) -> None:
    rivals = [each for contest in contests for each in contest.rivals]
    known = {name for each in rivals for run in each.runs for name in (run.folder.name, each.facts["method"])}
    if unknown := [name for name in named if name not in known]:
        raise UsageError(
            f"--vote takes detectors that are no oracles and not superseded: {unknown_name('run', unknown[0], known)}"
        )
    if named and not any(len(_members(contest, named)) > 1 for contest in contests):
        raise UsageError("--vote needs two or more runs, all on one test sample. 'vuleval score' lists them by sample.")


def _figure(contest: Contest, members: Sequence[Entrant], alarms: np.ndarray, omitted: str) -> Figure:
    found = Counter(map(tuple, alarms[:, contest.outcomes.vulnerable].T.tolist()))
    missed = found.pop(nobody := (False,) * len(members), 0)
    largest = sorted(found.items(), key=lambda item: (-item[1], item[0]))
    caption = "A bar counts the vulnerable functions that exactly the dotted detectors find."
    if rest := largest[_MOST_COMBINATIONS:]:
        caption += f" {len(rest)} smaller combinations, with {sum(count for _, count in rest):,} in all, are left out."
    chart = Overlap([each.name for each in members], dict(largest[:_MOST_COMBINATIONS]) | {nobody: missed})
    return Figure("Who finds which vulnerable functions", contest.subtitle, chart, caption + omitted)


def _finds(contest: Contest, members: Sequence[Entrant], alarms: np.ndarray, omitted: str) -> Table:
    vulnerable, alone = contest.outcomes.vulnerable, alarms.sum(axis=0) == 1
    parts = vulnerable, vulnerable & alone, ~vulnerable, ~vulnerable & alone
    rows: list[list[Cell]] = [
        [each.name, *(int((own & part).sum()) for part in parts)] for each, own in zip(members, alarms, strict=True)
    ]
    for name, own in (("At least one", alarms.any(axis=0)), ("All of them", alarms.all(axis=0))):
        rows.append([name, int((own & vulnerable).sum()), "", int((own & ~vulnerable).sum()), ""])
    header = ["Detector", "Found", "Found by it alone", "False alarms", "Raised by it alone"]
    return Table(f"Alone and together: {contest.title}", header, rows, f"Counts, of {contest.size}.{omitted}", totals=2)


def _vote(contest: Contest, members: Sequence[Entrant], codes: Codes) -> Table:
    outcomes, number = contest.outcomes, len(members)
    single = outcomes.draws(codes[0])
    rows: list[list[Cell]] = []
    for needed in range(1, number + 1):
        draws = outcomes.draws(at_least(needed, codes))
        values = [estimate(draws[metric], outcomes.clusters) for metric in _METRICS.values()]
        scores = [None if each.value is None else Score(each.value, each.low, each.high) for each in values]
        gain = difference_cells(difference(draws["mcc"], single["mcc"], outcomes.clusters))
        rule = f"{needed} of {number}" + " (majority)" * (needed == number // 2 + 1)
        rows.append([rule, scores[0], *gain, *scores[1:]])
    caption = f"Voters: {'; '.join(each.name for each in members)}. {UNITS}"
    notes = [
        f"Gain is in MCC, over the best voter alone: {members[0].name}.",
        "Picking voters or a rule by these test scores flatters the vote. It fails where failed voters could decide.",
    ]
    if any(each.facts["trials"] > 1 for each in members):
        notes.append("A voter with several trials votes as more than half of them do.")
    first, *others = _METRICS
    return Table(f"A vote: {contest.title}", ["Alarms needed", first, "Gain", "p", *others], rows, caption, notes)


def _codes(members: Sequence[Entrant]) -> Codes:
    return np.array([Judged(each.runs[0]).settled for each in members])


def overlap_section(contests: Sequence[Contest], named: Sequence[str]) -> Section:
    _check(contests, named)
    figures, tables = [], []
    for contest in contests:
        voters = sorted(_members(contest, named), key=lambda each: -(each.value("mcc") or 0))
        members, omitted = (voters, "") if named else _compared(contest)
        if len(members) > 1:
            alarms = _codes(members) == 1
            figures.append(_figure(contest, members, alarms, omitted))
            vote = [_vote(contest, voters, _codes(voters))] if len(voters) > 1 else []
            tables.append(with_leaks(contest, [_finds(contest, members, alarms, omitted), *vote]))
    if not figures:
        return Section("Overlap and vote", "This needs two detectors on one test sample, oracles and constants aside.")
    text = (
        f"What the detectors find alone and together. Up to {_MOST_MEMBERS} of them vote, each in its best setting. "
        "'vuleval report --vote A,B,C' names others."
    )
    later = folded("On the other test samples", [table for pair in tables[1:] for table in pair])
    return Section("Overlap and vote", "The runs named with --vote." if named else text, [*figures, *tables[0], *later])
