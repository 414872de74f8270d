"""Stores the transcripts of a run that has any."""

from collections.abc import Iterable, Iterator
from itertools import chain

from vuleval.core.records import Outcome
from vuleval.core.transcripts import unpacked
from vuleval.store.artifacts import Output
from vuleval.store.schemas import FLOAT, INT, TEXT, table
from vuleval.store.tables import Row

# An episode is about a function, or about one side of a fix. The other columns are null.
TRANSCRIPTS = table(
    function_id=TEXT, fix_id=TEXT, side=TEXT, trial=INT, turn=INT, role=TEXT, text=TEXT, reasoning=TEXT, tool=TEXT,
    arguments=TEXT, prompt_tokens=INT, output_tokens=INT, cost=FLOAT,
)  # fmt: skip


def write_transcripts(output: Output, outcomes: Iterable[tuple[Row, Outcome | None]]) -> None:
    """Each outcome comes with the columns that say which episode it is."""
    episodes: Iterator[list[Row]] = (
        [which | step for step in unpacked(outcome.reply.transcript)]
        for which, outcome in outcomes
        if outcome and outcome.reply and outcome.reply.transcript
    )
    if first := next(episodes, None):
        with output.writer("transcripts", TRANSCRIPTS) as writer:
            for rows in chain([first], episodes):
                writer.add_rows(rows)
