"""Each table or figure of a report as a file of its own."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from vuleval.core.display import one_line
from vuleval.documents.document import Amount, Cell, Document, Figure, Score, Table, cell_text, percent, unfolded
from vuleval.documents.formats.markdown import markdown_table

_LONGEST_NAME = 120
# Some locales cut a line at semicolons too, whatever the quotes.
_FORMULA = re.compile(r"(^|[;\t])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_CSV_PARTS = {"low": "low", "high": "high", "spread": "SD"}
_TEX_SPELLED = {
    **{char: f"\\{char}" for char in "{}$&#_%"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    # At the start of a row these would be read as part of the line break before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"\textpm{}",
    "\t": " ",
}
# Western letters that every engine and font encoding has.
_TEX_LETTERS = re.compile(r"[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")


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
    writer.writerow([*(_csv_text(name) for _, _, name in columns), *shared])
    writer.writerows([*(_csv_value(row[at], part) for at, part, _ in columns), *shared.values()] for row in table.rows)
    return text.getvalue()


def _tex_character(char: str) -> str:
    # pdflatex stops at a character that it has no font for.
    return _TEX_SPELLED.get(char) or (char if _TEX_LETTERS.match(char) else f"{{[}}U+{ord(char):04X}{{]}}")


def _tex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(map(_tex_character, one_line(text))))


def _tex_cell(cell: Cell) -> str:
    if isinstance(cell, Score | float):
        score = cell if isinstance(cell, Score) else Score(cell)
        doubt = rf" {{\scriptsize {_tex_text(score.doubt)}}}" * bool(score.doubt)
        return (percent(score.value) + doubt).replace("-", "$-$")
    return _tex_text(cell_text(cell))


def to_latex(table: Table) -> str:
    """For a document that loads booktabs and graphicx."""
    columns = range(len(table.header))
    layout = "".join("r" if table.is_numeric(at) else "p{7cm}" if table.is_prose(at) else "l" for at in columns)
    notes = " ".join([*(f"Warning: {text}" for text in table.warnings), *table.notes])
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{_tex_text(f'{table.title}. {table.caption}'.strip())}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{layout}}}",
        r"\toprule",
        " & ".join(map(_tex_text, table.header)) + r" \\",
        r"\midrule",
        *(" & ".join(map(_tex_cell, row)) + r" \\" for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        *([rf"\par\smallskip{{\footnotesize\raggedright {_tex_text(notes)}\par}}"] if notes else []),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


_WRITERS = {"md": lambda table: markdown_table(table) + "\n", "csv": to_csv, "tex": to_latex}


def _stem(block: Table | Figure) -> str:
    """From the title, so that a document which includes the file finds it again after more runs."""
    sample = block.subtitle.rpartition(":")[0] if isinstance(block, Figure) else ""
    return "-".join(re.findall(r"[a-z0-9]+", f"{block.title} {sample}".lower()))[:_LONGEST_NAME].rstrip("-")


def exported(document: Document, suffix: str) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content."""
    uses: Counter[str] = Counter()
    for block in unfolded(chain(document.opening, *(section.blocks for section in document.sections))):
        if isinstance(block, Table) and suffix in _WRITERS:
            content = _WRITERS[suffix](block).encode()
        elif isinstance(block, Figure) and suffix not in _WRITERS:
            from vuleval.documents.drawing import figure_file

            content = figure_file(block, suffix)
        else:
            continue
        uses[stem := _stem(block)] += 1
        yield stem + f"--{uses[stem]}" * (uses[stem] > 1) + f".{suffix}", content
