"""Writes a table as LaTeX that pdflatex compiles, whatever its text holds."""

import re
import unicodedata

from vuleval.core.display import one_line
from vuleval.core.errors import UsageError
from vuleval.documents.document import Cell, Score, Table, cell_text, percent, slug
from vuleval.documents.formats.markdown import IN_BOLD

_GREEK = "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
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
    "\xa0": "~",
    "\u2013": r"\textendash{}",
    "\u2014": r"\textemdash{}",
    "\u2212": "$-$",
    "…": r"\dots{}",
    "\u2018": r"\textquoteleft{}",
    "\u2019": r"\textquoteright{}",
    "\u201c": r"\textquotedblleft{}",
    "\u201d": r"\textquotedblright{}",
    "\xd7": r"$\times$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "→": r"$\to$",
    "†": r"\dag{}",
    "ł": r"\l{}",
    "Ł": r"\L{}",
    **{
        unicodedata.lookup(f"greek small letter {name.replace('lambda', 'lamda')}"): f"$\\{name}$"
        for name in _GREEK.split()
    },
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
# Western letters that every engine and font encoding has.
_TEX_LETTERS = re.compile(r"[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")


def _tex_character(char: str) -> str:
    if char in _TEX_SPELLED or _TEX_LETTERS.match(char):
        return _TEX_SPELLED.get(char, char)
    parts = unicodedata.normalize("NFD", char)
    if re.match("[A-Za-z]", parts) and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    # pdflatex stops at a character that it has no font for.
    return f"{{[}}U+{ord(char):04X}{{]}}"


def _tex_text(text: str) -> str:
    """Two dashes, quotes or commas would be set as one sign."""
    letters = unicodedata.normalize("NFC", one_line(text))
    return re.sub(r"([-',])(?=\1)", r"\1{}", "".join(map(_tex_character, letters)))


def _tex_cell(cell: Cell, room: int) -> str:
    """An interval takes the `room` of that many characters, so that the values stand under each other."""
    if isinstance(cell, Score | float):
        score = cell if isinstance(cell, Score) else Score(cell)
        doubt = rf"\makebox[{0.45 * room:.1f}em][l]{{{_tex_text(score.doubt)}}}" if room else _tex_text(score.doubt)
        value = rf"\textbf{{{percent(score.value)}}}" if score.is_best else percent(score.value)
        return (value + rf" {{\scriptsize {doubt}}}" * bool(doubt)).replace("-", "$-$")
    return _tex_text(cell_text(cell))


def _room(table: Table, column: int) -> int:
    """None is needed where all intervals are equally long."""
    lengths = {len(cell.doubt) for row in table.rows if isinstance(cell := row[column], Score)}
    return max(lengths) if len(lengths) > 1 else 0


def check_label(label: str | None) -> None:
    """A label is never printed, and so cannot be escaped."""
    if label is not None and not re.fullmatch(r"[A-Za-z0-9:._/+-]+", label):
        raise UsageError(f"'{label}' cannot be a label. Use ASCII letters, digits and : . _ - alone, as in tab:main.")


def to_latex(table: Table, label: str | None = None) -> str:
    """For a document that loads booktabs and graphicx."""
    columns = range(len(table.header))
    layout = "".join("r" if table.is_numeric(at) else "p{7cm}" if table.is_prose(at) else "l" for at in columns)
    notes = " ".join([*(f"Warning: {text}" for text in table.warnings), *table.notes])
    caption = f"{table.title}. {table.caption}".strip() + f" {IN_BOLD}" * table.has_best
    rooms = [_room(table, at) for at in columns]
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{_tex_text(caption)}}}",
        rf"\label{{{label or f'tab:{slug(table.title)}'}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{layout}}}",
        r"\toprule",
        " & ".join(map(_tex_text, table.header)) + r" \\",
        r"\midrule",
        *(" & ".join(map(_tex_cell, row, rooms)) + r" \\" for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        *([rf"\par\smallskip{{\footnotesize\raggedright {_tex_text(notes)}\par}}"] if notes else []),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
