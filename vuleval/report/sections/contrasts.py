"""One method under two conditions: with and without context, and on different splits."""

from collections.abc import Sequence

from vuleval.documents.charts import Dot, Intervals
from vuleval.documents.document import Block, Cell, Figure, Section, Table, folded
from vuleval.report.analysis.contests import EARLIER, MOST_FEATURED, SPLIT_ORDER, Contest, Entrant
from vuleval.report.analysis.leads import Tests, difference_cells
from vuleval.tasks.tables.scored import UNITS

_MOST_ROWS = 12


def _trained_alike(entrant: Entrant) -> tuple[str, ...]:
    inputs = entrant.runs[0].manifest["key"]["inputs"]
    return entrant.method_key, inputs["functions"], inputs["split"]


def _dot(entrant: Entrant | None, series: int) -> list[Dot]:
    return [Dot(score, series, entrant.is_oracle)] if entrant and (score := entrant.score("mcc")) else []


def _cut_note(rows: Sequence[object]) -> str:
    return f" The first {_MOST_ROWS} of {len(rows)} are shown." * (len(rows) > _MOST_ROWS)


def _levels(tests: Tests) -> tuple[Figure, Table] | None:
    contest = tests.contest
    alone = {_trained_alike(each): each for each in contest.entrants if each.is_plain}
    pairs = [(each, alone.get(_trained_alike(each))) for each in contest.rivals if not each.is_plain]
    pairs += [(each, alone.get(_trained_alike(each))) for each in contest.entrants if each.is_oracle]
    pairs = [(each, twin) for each, twin in pairs if twin or each.facts["method"] == "has_context"]
    if not contest.rivals or not any(twin for _, twin in pairs):
        return None
    rows: list[list[Cell]] = [
        [each.name, twin.cell("mcc"), each.cell("mcc"), *difference_cells(tests.between(each, twin))]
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
    return Figure("Function against repository level", contest.subtitle, chart, caption + _cut_note(dots)), table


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
            series_names = [f"{each.title}: {each.size}" for each in family]
            caption = "A gain on a random split may come from what its parts share, such as copies."
            chart = Intervals("MCC", shown[:_MOST_ROWS], series_names)
            figures.append(Figure(title, subtitle, chart, caption + _cut_note(shown)))
    return figures


def contrasts_section(every: Sequence[Tests]) -> Section:
    levels = list(filter(None, map(_levels, every)))
    splits = _splits([tests.contest for tests in every])
    tables = [table for _, table in levels]
    blocks: list[Block] = [*(figure for figure, _ in levels), *splits, *tables[:1]]
    lacking = ["To see what context changes, run one method alike with --task function and --task repo."] * (not levels)
    lacking += ["To see what the split changes, run one method alike with --split time and --split random."] * (
        not splits
    )
    return Section("Context and split", " ".join(lacking), blocks + folded("On the other test samples", tables[1:]))
