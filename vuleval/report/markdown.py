"""Writes a report as Markdown."""

import re

from vuleval.core.display import one_line, visible
from vuleval.report.document import Document, Table, cell_text


def _escaped(text: str) -> str:
    # An underscore inside a word is not emphasis, and metric names read better without the backslash.
    return re.sub(r"[\\`*\[\]<>|~$&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def markdown_table(table: Table) -> str:
    rule = ["--:" if table.is_numeric(column) else ":--" for column in range(len(table.header))]
    lines = [map(_escaped, table.header), rule, *([_escaped(cell_text(cell)) for cell in row] for row in table.rows)]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    blocks = [f"### {_escaped(table.title)}", _escaped(table.caption), grid, *map(_escaped, table.notes)]
    blocks += [f"**Warning:** {_escaped(text)}" for text in table.warnings]
    return "\n\n".join(filter(None, blocks))


def to_markdown(document: Document) -> str:
    blocks = [f"# {_escaped(document.title)}", *(f"> **{_escaped(text)}**" for text in document.warnings)]
    for section in document.sections:
        blocks += [f"## {_escaped(section.title)}", _escaped(section.text), *map(markdown_table, section.tables)]
        # Unlike a fence, an indented block has no end marker for a command to hold.
        blocks.append("\n".join(f"    {line}" for command in section.commands for line in visible(command).split("\n")))
    return "\n\n".join(filter(None, blocks)) + "\n"
