"""A few episodes of each run that used tools."""

from collections.abc import Sequence
from itertools import islice

from vuleval.core.progress import counted
from vuleval.core.transcripts import passages
from vuleval.documents.document import Case, Cases, Line, Listing, Section, joined
from vuleval.report.analysis.contests import Contest
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_rows

_MOST_RUNS, _MOST_EPISODES = 10, 2
_MOST_PASSAGES, _LONGEST_PASSAGE = 60, 1500
_WHICH = ("function_id", "fix_id", "side", "trial")


def transcript_listings(steps: Sequence[Row]) -> list[Listing]:
    """A long episode loses its middle, and a long passage its end. Every cut says so."""
    listings = []
    for heading, text in passages(steps):
        gap = [Line(f"[{len(text) - _LONGEST_PASSAGE:,} characters left out]", kind="gap")]
        listings.append(Listing(heading, [Line(text[:_LONGEST_PASSAGE]), *gap * (len(text) > _LONGEST_PASSAGE)], False))
    if (left := len(listings) - _MOST_PASSAGES) > 0:
        middle = Listing("Further turns", [Line(f"[{counted(left, 'passage')} left out]", kind="gap")], False)
        listings[_MOST_PASSAGES // 2 : -_MOST_PASSAGES // 2] = [middle]
    return listings


def _case(run: Artifact, which: Row) -> Case:
    column = "function_id" if which["function_id"] else "fix_id"
    rows = read_rows(run.path("transcripts"), where=(column, [which[column]]))
    steps = [row for row in rows if which.items() <= row.items()]
    facts = [("Id", which[column]), ("Tools", ", ".join(row["tool"] for row in steps if row["tool"])[:500] or "None.")]
    place = joined(", ", which["side"] and f"{which['side']} the fix", counted(steps[-1]["turn"], "turn"))
    return Case("function" if which["function_id"] else "fix", which[column], place, facts, transcript_listings(steps))


def transcripts_section(contests: Sequence[Contest], most: int) -> Section:
    having = ((contest, each.only(0)) for contest in contests for each in contest.entrants)
    blocks = []
    for contest, entrant in islice((it for it in having if most and it[1].runs[0].has("transcripts")), _MOST_RUNS):
        run = entrant.runs[0]
        episodes = read_rows(run.path("transcripts"), _WHICH, ("role", ["system"]))
        cases = [_case(run, which) for which in episodes[: min(most, _MOST_EPISODES)]]
        caption = f"{run.folder.name} has {counted(len(episodes), 'episode')}; {len(cases)} shown. {contest.subtitle}"
        blocks.append(Cases(entrant.name, caption, cases, "Transcripts"))
    text = "Each run keeps every turn in transcripts.parquet, and 'vuleval show ID' prints a function's in full."
    return Section("Transcripts", text * bool(blocks), blocks)
