"""A table in any format, and each table or figure of a report as a file of its own."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, compress

from vuleval.core.display import one_line
from vuleval.core.errors import UsageError, unknown_name
from vuleval.documents.document import Amount, Cell, Document, Figure, Score, Table, is_best, slug, unfolded
from vuleval.documents.formats.latex import to_latex
from vuleval.documents.formats.markdown import markdown_table

FORMATS = ("text", "md", "csv", "tex")
_SPELLED = {"markdown": "md", "latex": "tex", "txt": "text"}
# Some locales cut a line at semicolons too, whatever the quotes.
_FORMULA = re.compile(r"(^|[;\t])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_CSV_PARTS = {"low": "low", "high": "high", "spread": "SD"}


def _csv_text(text: str) -> str:
    return _FORMULA.sub(r"\1'", one_line(text))


def _csv_value(cell: Cell, part: str = "value") -> str | float | None:
    if isinstance(cell, Score):
        return _csv_value(getattr(cell, part))
    if part != "value":
        return None
    if isinstance(cell, float):
        return round(100 * cell, 4) + 0
    return cell.value if isinstance(cell, Amount) else _csv_text(cell) if isinstance(cell, str) else cell


def to_csv(table: Table) -> str:
    """Scores are in percent, with columns for their intervals. Every row has the title and the warnings."""
    columns = [
        (at, part, f"{name} {_CSV_PARTS[part]}" if part in _CSV_PARTS else name)
        for at, name in enumerate(table.header)
        for part in ("value", *_CSV_PARTS)
        if part == "value" or any(_csv_value(row[at], part) is not None for row in table.rows)
    ]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    shared = {"Table": _csv_text(table.title)}
    if table.warnings:
        shared["Warnings"] = _csv_text(" ".join(table.warnings))
    writer.writerow([*(_csv_text(name) for _, _, name in columns), *["Best in"] * table.has_best, *shared])
    for row in table.rows:
        best = [_csv_text("; ".join(compress(table.header, map(is_best, row))))] * table.has_best
        writer.writerow([*(_csv_value(row[at], part) for at, part, _ in columns), *best, *shared.values()])
    return text.getvalue()


_WRITERS = {"md": lambda table: markdown_table(table) + "\n", "csv": to_csv, "tex": to_latex}


def format_named(text: str, known: Sequence[str]) -> str:
    if (name := _SPELLED.get(text.lower(), text.lower())) not in known:
        raise unknown_name("format", text, known)
    return name


def table_as(table: Table, name: str, label: str | None = None) -> str:
    """`name` is one of FORMATS. Only LaTeX has a use for the label."""
    if name == "text":
        from vuleval.documents.formats.terminal import to_text

        return to_text(table)
    return to_latex(table, label) if name == "tex" else _WRITERS[name](table)


def _stem(block: Table | Figure) -> str:
    """From the title, so that a document which includes the file finds it again after more runs."""
    sample = block.subtitle.rpartition(":")[0] if isinstance(block, Figure) else ""
    return slug(f"{block.title} {sample}")


def _named(document: Document, suffix: str) -> Iterator[tuple[str, Table | Figure]]:
    uses: Counter[str] = Counter()
    for block in unfolded(chain(document.opening, *(section.blocks for section in document.sections))):
        if isinstance(block, Table | Figure) and isinstance(block, Table) == (suffix in _WRITERS):
            uses[stem := _stem(block)] += 1
            yield stem + f"--{uses[stem]}" * (uses[stem] > 1), block


def _fits(stem: str, text: str) -> bool:
    """The text's words stand in the name in their order. A file's own name means that file alone."""
    if found := re.fullmatch(r"(?:.*/)?(.+)\.(?:md|csv|tex|svg|pdf)", text):
        return stem == found[1]
    words = iter(stem.split("-"))
    return bool(slug(text)) and all(word in words for word in slug(text).split("-"))


def check_choice(document: Document, suffixes: Sequence[str], only: Sequence[str]) -> None:
    blocks = [each for suffix in suffixes for each in _named(document, suffix)]
    for text in only:
        if not any(_fits(stem, text) for stem, _ in blocks):
            kinds = dict.fromkeys(re.split(r"[:,(]", block.title)[0].strip() for _, block in blocks)
            raise UsageError(
                f"--only '{text}' fits nothing that --export {','.join(suffixes)} writes. Give words of a title in "
                f"the report: {'; '.join(kinds) or 'it has none of that kind'}."
            )


def exported(document: Document, suffix: str, only: Sequence[str] = ()) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content. With `only`, of those that one of its texts fits."""
    for stem, block in _named(document, suffix):
        if only and not any(_fits(stem, text) for text in only):
            continue
        if isinstance(block, Table):
            yield f"{stem}.{suffix}", table_as(block.exported, suffix, f"tab:{stem}").encode()
        else:
            from vuleval.documents.drawing import figure_file

            yield f"{stem}.{suffix}", figure_file(block, suffix)
