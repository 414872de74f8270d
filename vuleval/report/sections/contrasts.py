"""One method under two conditions: with and without context, on different splits, and here and in its paper."""

from collections.abc import Sequence

from vuleval.core.progress import counted
from vuleval.documents.document import Block, Cell, Dot, Figure, Intervals, Marked, Section, Table, folded
from vuleval.report.analysis.contests import MOST_FEATURED, SPLIT_ORDER, Contest, Entrant, difference_cells
from vuleval.report.analysis.tables import EARLIER
from vuleval.report.sections.leaks import with_leaks
from vuleval.tasks.tables.papers import Paper, Published, card_of
from vuleval.tasks.tables.scored import UNITS

_MOST_ROWS = 12


def _trained_alike(entrant: Entrant) -> tuple[str, ...]:
    inputs = entrant.runs[0].manifest["key"]["inputs"]
    return entrant.method_key, inputs["functions"], inputs["split"]


def _dot(entrant: Entrant | None, series: int) -> list[Dot]:
    return [Dot(score, series, entrant.is_oracle)] if entrant and (score := entrant.score("mcc")) else []


def _cut_note(rows: Sequence[object]) -> str:
    return f" The first {_MOST_ROWS} of {len(rows)} are shown." * (len(rows) > _MOST_ROWS)


def _levels(contest: Contest) -> list[Block]:
    alone = {_trained_alike(each): each for each in contest.entrants if each.is_plain}
    pairs = [(each, alone.get(_trained_alike(each))) for each in contest.rivals if not each.is_plain]
    pairs += [(each, alone.get(_trained_alike(each))) for each in contest.entrants if each.is_oracle]
    pairs = [(each, twin) for each, twin in pairs if twin or each.facts["method"] == "has_context"]
    if not contest.rivals or not any(twin for _, twin in pairs):
        return []
    rows: list[list[Cell]] = [
        [each.name, twin.cell("mcc"), each.cell("mcc"), *difference_cells(contest.between(each, twin))]
        if twin
        else [each.name, "", each.cell("mcc"), "", ""]
        for each, twin in pairs
    ]
    notes = ["An oracle's context comes from the fix. has_context scores what merely having any gives away."]
    notes *= any(each.is_oracle for each, _ in pairs)
    header = ["Method and context", "Function level", "Repository level", "Change", "p"]
    table = Table(f"What context changes: {contest.title}", header, rows, f"MCC. {contest.size}. {UNITS}", notes)
    dots = [(each.name, _dot(twin, 0) + _dot(each, 1)) for each, twin in pairs]
    chart = Intervals("MCC", dots[:_MOST_ROWS], ["Function level", "Repository level"])
    caption = "The same test functions, without and with context." + " A hollow dot is an oracle." * bool(notes)
    figure = Figure("Function against repository level", contest.subtitle, chart, caption + _cut_note(dots))
    return with_leaks(contest, [figure, table])


def _splits(contests: Sequence[Contest]) -> list[Figure]:
    """Each split has its own test sample, so there is neither a table nor a paired test."""
    families: dict[tuple[str, ...], list[Contest]] = {}
    for contest in contests:
        if EARLIER not in contest.notes:
            shared = tuple(note for note in contest.notes if not note.startswith("split "))
            families.setdefault(shared, []).append(contest)
    figures = []
    for notes, family in families.items():
        family.sort(key=lambda each: (SPLIT_ORDER.index(each.facts["split"]), each.facts["protocol"] != "strict"))
        family = family[:MOST_FEATURED]
        rows: dict[tuple[str, str], tuple[str, dict[int, Dot]]] = {}
        for series, contest in enumerate(family):
            for each in (each for each in contest.entrants if not each.is_blind):
                _, dots = rows.setdefault((each.method_key, each.context_key), (each.name, {}))
                for dot in _dot(each, series):
                    dots.setdefault(series, dot)
        if shown := [(name, list(dots.values())) for name, dots in rows.values() if len(dots) > 1]:
            by = {each.facts["split"] for each in family}
            title = "Random against time split" if by == {"time", "random"} else "One method on several splits"
            subtitle = "Each split has its own test functions, so no paired test applies."
            title += f" ({'; '.join(notes)})" * bool(notes)
            series_names = [
                f"{each.title}: {each.size}" + f", {counted(len(each.leaks), 'leak')}" * bool(each.leaks)
                for each in family
            ]
            caption = "A gain on a random split may come from what its parts share, such as copies."
            chart = Intervals("MCC", shown[:_MOST_ROWS], series_names)
            figures.append(Figure(title, subtitle, chart, caption + _cut_note(shown)))
    return figures


def contrasts_section(contests: Sequence[Contest]) -> Section:
    levels = list(filter(None, map(_levels, contests)))
    splits = _splits(contests)
    tables = [table for _, table in levels]
    blocks: list[Block] = [*(figure for figure, _ in levels), *splits, *tables[:1]]
    hint = "To see what {} changes, run one method alike with {}."
    lacking = [hint.format("context", "--task function and --task repo")] * (not levels)
    lacking += [hint.format("the split", "--split time and --split random")] * (not splits)
    return Section("Context and split", " ".join(lacking), blocks + folded("On the other test samples", tables[1:]))


def _fits(row: Published, entrant: Entrant) -> bool:
    shots = entrant.runs[0].manifest["key"]["fingerprints"]["method"]["params"].get("shots")
    return (
        (entrant.facts["method"], entrant.facts["context"]) == (card_of(row.method), row.context)
        and row.shots in (None, shots)
        and (row.group, "coverage") in entrant.scored[0].cells
    )


def _paper_for(contest: Contest) -> Paper | None:
    return contest.task.paper(contest.facts["split"], {group for group, _ in contest.entrants[0].scored[0].cells})


def _beside(contest: Contest, paper: Paper) -> list[Block]:
    groups = []
    for row in paper.rows:
        rows: list[list[Cell]] = []
        ours = [each for each in contest.entrants if _fits(row, each)]
        for each in ours:
            notes = "; ".join(note for note in each.scored[0].facts["notes"] if note not in contest.notes)
            rows.append(
                [each.name, row.setting, *(each.cell(name, row.group) for name in paper.metrics.values()), notes]
            )
        theirs = Marked.of(row.method, ["paper, other data", *["oracle"] * (row.context == "upper")])
        rows += [[theirs, row.setting, *(row.values[name] for name in paper.metrics.values()), ""]] * bool(ours)
        groups.append(rows)
    caption = f"Ours: {contest.size}. {UNITS} {paper.title}: {paper.caption}"
    table = Table(f"Beside the paper: {contest.title}", ["Method", "Setting", *paper.metrics, "Notes"], [], caption)
    return with_leaks(contest, [table.with_groups(groups).without_empty_columns()]) if any(groups) else []


def _whole(paper: Paper) -> Table:
    rows: list[list[Cell]] = [
        [row.method, row.setting, *(row.values[metric] for metric in paper.metrics.values())] for row in paper.rows
    ]
    title, header = f"{paper.title}, as published (other data)", ["Method", "Setting", *paper.metrics]
    return Table(title, header, rows, f"{paper.caption} In percent.").without_empty_columns()


def published_section(contests: Sequence[Contest]) -> Section:
    """The papers' figures were measured on other data, and every table says so."""
    papers = [(contest, paper) for contest in contests if (paper := _paper_for(contest))]
    beside = [table for contest, paper in papers for table in _beside(contest, paper)]
    whole = list({paper.title: _whole(paper) for _, paper in papers}.values())
    text = "The papers measured these on other data. A gap between theirs and ours says nothing about a method."
    text += " None of their methods has run here in the same setting." * (not beside)
    return Section("Published figures", text, [*beside, *folded("Every row of the papers", whole)])
