"""Writes a table as LaTeX, for a document that loads booktabs and graphicx."""

import re

from vuleval.core.display import one_line
from vuleval.documents.document import Cell, Score, Table, cell_text, percent

_SPELLED = {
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
_LETTERS = re.compile(r"[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")


def _character(char: str) -> str:
    # pdflatex stops at a character that it has no font for.
    return _SPELLED.get(char) or (char if _LETTERS.match(char) else f"{{[}}U+{ord(char):04X}{{]}}")


def _escaped(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(map(_character, one_line(text))))


def _cell(cell: Cell) -> str:
    if isinstance(cell, Score | float):
        score = cell if isinstance(cell, Score) else Score(cell)
        doubt = rf" {{\scriptsize {_escaped(score.doubt)}}}" * bool(score.doubt)
        return (percent(score.value) + doubt).replace("-", "$-$")
    return _escaped(cell_text(cell))


def to_latex(table: Table) -> str:
    columns = range(len(table.header))
    layout = "".join("r" if table.is_numeric(at) else "p{7cm}" if table.is_prose(at) else "l" for at in columns)
    notes = " ".join([*(f"Warning: {text}" for text in table.warnings), *table.notes])
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{_escaped(f'{table.title}. {table.caption}'.strip())}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{layout}}}",
        r"\toprule",
        " & ".join(map(_escaped, table.header)) + r" \\",
        r"\midrule",
        *(" & ".join(map(_cell, row)) + r" \\" for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        *([rf"\par\smallskip{{\footnotesize\raggedright {_escaped(notes)}\par}}"] if notes else []),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
