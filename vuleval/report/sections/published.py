"""The papers' figures beside ours. They were measured on other data, and every table says so."""

from collections.abc import Sequence

from vuleval.documents.document import Block, Cell, Marked, Section, Table, folded
from vuleval.report.analysis.contests import Contest, Entrant
from vuleval.tasks.tables.papers import Paper, Published, card_of
from vuleval.tasks.tables.scored import UNITS


def _fits(row: Published, entrant: Entrant) -> bool:
    shots = entrant.runs[0].manifest["key"]["fingerprints"]["method"]["params"].get("shots")
    return (
        (entrant.facts["method"], entrant.facts["context"]) == (card_of(row.method), row.context)
        and row.shots in (None, shots)
        and (row.group, "coverage") in entrant.scored[0].cells
    )


def _paper_for(contest: Contest) -> Paper | None:
    return contest.task.paper(contest.facts["split"], {group for group, _ in contest.entrants[0].scored[0].cells})


def _beside(contest: Contest, paper: Paper) -> list[Table]:
    rows: list[list[Cell]] = []
    for row in paper.rows:
        ours = [each for each in contest.entrants if _fits(row, each)]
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
    papers = [(contest, paper) for contest in contests if (paper := _paper_for(contest))]
    beside = [table for contest, paper in papers for table in _beside(contest, paper)]
    whole = list({paper.title: _whole(paper) for _, paper in papers}.values())
    text = "The papers measured these on other data. A gap between theirs and ours says nothing about a method."
    text += " None of their methods has run here in the same setting." * (not beside)
    blocks: list[Block] = [*beside, *folded("Every row of the papers", whole)]
    return Section("Published figures", text, blocks)
