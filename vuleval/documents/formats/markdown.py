"""Writes a report as Markdown."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from vuleval.core.display import one_line, visible
from vuleval.documents.document import (
    Block,
    Cases,
    Cell,
    Document,
    Intervals,
    Score,
    Table,
    cell_text,
    percent,
    unfolded,
)

IN_BOLD = "The best of each column is in bold."
_IN_THE_PAGE = "Figures, and the code behind each wrong verdict, are in report.html."


def _escaped(text: str) -> str:
    # An underscore inside a word is not emphasis, and metric names read better without the backslash.
    return re.sub(r"[\\`*\[\]<>|~$&#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text).strip())


def _paragraph(text: str) -> str:
    """Its start must not open a list or draw a rule."""
    return re.sub(r"^(?:\d+(?=[.)](?:\s|$))|(?=[-+=]))", r"\g<0>\\", _escaped(text))


def _cell(cell: Cell) -> str:
    if isinstance(cell, Score) and cell.is_best:
        return f"**{percent(cell.value)}** {_escaped(cell.doubt)}".rstrip()
    return _escaped(cell_text(cell))


def markdown_table(table: Table) -> str:
    rule = ["--:" if table.is_numeric(column) else ":--" for column in range(len(table.header))]
    lines = [map(_escaped, table.header), rule, *(map(_cell, row) for row in table.rows)]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    caption = table.caption + f" {IN_BOLD}" * table.has_best
    blocks = [f"### {_escaped(table.title)}", _paragraph(caption), grid, *map(_paragraph, table.notes)]
    blocks += [f"**Warning:** {_escaped(text)}" for text in table.warnings]
    return "\n\n".join(filter(None, blocks))


def _shortened(table: Table) -> Table:
    if not 0 < table.first_rows < len(table.rows):
        return table
    note = f"These are the first {table.first_rows} of the {len(table.rows)} rows in report.html."
    return replace(table, rows=table.rows[: table.first_rows], notes=[note, *table.notes])


def _listed(title: str, caption: str, items: Iterable[str]) -> list[str]:
    return [f"### {_escaped(title)}", _paragraph(caption), "\n".join(f"- {_paragraph(item)}" for item in items)]


def _blocks(blocks: Iterable[Block]) -> Iterator[str]:
    for block in unfolded(blocks):
        if isinstance(block, Table):
            yield markdown_table(_shortened(block))
        elif isinstance(block, Cases):
            cases = (f"{case.kind}: {case.name}, {case.place} ({case.facts[0][1]})" for case in block.cases)
            yield from _listed(f"{block.what} of {block.method}", block.caption, cases)
        elif isinstance(block.chart, Intervals) and block.chart.series:
            # These may set samples side by side, which no table does.
            yield from _listed(f"{block.title}: {block.subtitle}", block.caption, block.chart.in_words())


def to_markdown(document: Document) -> str:
    blocks = [f"# {_escaped(document.title)}", _paragraph(document.subtitle)]
    blocks += [f"> **{_escaped(text)}**" for text in document.warnings]
    for answer in document.answers:
        blocks.append(
            f"**{_escaped(answer.question)}** {_escaped(' '.join([f'{answer.verdict}.', *answer.sentences]))}"
        )
        blocks.append("\n".join(f"- {_paragraph(text)}" for text in (answer.about, *answer.terms) if text))
    blocks += [_IN_THE_PAGE] * bool(document.opening)
    for section in document.sections:
        if not (own := list(_blocks(section.blocks))) and section.blocks:
            continue
        blocks += [f"## {_escaped(section.title)}", _paragraph(section.text), *own]
        # Unlike a fence, an indented block has no end marker for a command to hold.
        blocks.append("\n".join(f"    {line}" for command in section.commands for line in visible(command).split("\n")))
    return "\n\n".join(filter(None, blocks)) + "\n"
