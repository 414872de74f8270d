"""Users' text stays text in every format."""

import csv
import io
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from vuleval.cli.output import print_tables
from vuleval.core.display import one_line
from vuleval.documents.document import (
    Amount,
    Answer,
    Curve,
    Document,
    Dot,
    Figure,
    HeatMap,
    Intervals,
    Lines,
    Marked,
    Overlap,
    Score,
    Section,
    Table,
)
from vuleval.documents.drawing import figure_file, inline_svg
from vuleval.documents.formats.exports import to_csv
from vuleval.documents.formats.latex import to_latex
from vuleval.documents.formats.markdown import to_markdown

PIECES = ["</script>", "=cmd()", "|", "\\input{/etc/passwd}", "\x1b[2J", "$\\frac{$", "$x^2$", "_a_", "*", "[b](c)"]
PIECES += [
    "`",
    "# ",
    "- ",
    "1. ",
    "+",
    "@",
    ";",
    '"',
    "%",
    "&amp;",
    "\n",
    "\r",
    "\t",
    "    ",
    "^^5c",
    "}",
    "\\",
    "名",
    "a",
]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join).filter(str.strip)


def table_of(text):
    return Table(text, [text, "Score"], [[text, Score(-0.12345, -0.2, 0.1)], ["b", None]], text, [text], [text])


@given(TEXTS)
def test_markdown_renders_it_as_it_was(text):
    section = Section(text, text, [table_of(text)], [f"run {text}\n```\n# x"])
    document = Document(text, [text], [section], text, [Answer("Best?", text, "plain", [text])])
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(to_markdown(document))
    blocks = {token.type.removesuffix("_open").removesuffix("_close") for token in tokens}
    blocks -= {"table", "thead", "tbody", "tr", "th", "td", "inline"}
    assert blocks == {"heading", "paragraph", "blockquote", "code_block"}
    inlines = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inlines for child in children} == {"text", "strong_open", "strong_close"}
    texts, plain = ["".join(child.content for child in children) for children in inlines], one_line(text).strip()
    assert texts.count(plain) == 10
    assert [token.type for token in tokens].count("td_open") == 4


@given(TEXTS)
def test_no_csv_cell_is_a_formula_under_either_separator(text):
    written = to_csv(table_of(text))
    header, first, second = csv.reader(io.StringIO(written))
    assert {cell.replace("'", "") for cell in (header[0], first[0], first[-1])} == {one_line(text)}
    assert (header[1:4], first[1:4], second[1:4]) == (
        ["Score", "Score low", "Score high"],
        ["-12.345", "-20.0", "10.0"],
        [""] * 3,
    )
    cells = [header[0], first[0], *(cell for line in written.splitlines() for cell in line.split(";"))]
    assert not [cell for cell in cells if cell.lstrip(' \t"').startswith(tuple("=+-@"))]


def skeleton(latex):
    """What is left to drive TeX, without the commands that print one character."""
    latex = re.sub(r"\\text(?!tt)\w+\{\}|\\texttt\{\\char34\}|\\[{}$&#_%]|\{[][*]\}|(?<=-)\{\}", "", latex)
    return re.findall(r"\\[a-zA-Z]+|\\.|[{}$&#^_%~\n]|[^ -~]|(?<=\n) *[\[*]", latex.replace("p{7cm}", "l"))


@given(TEXTS)
def test_latex_gets_no_command_from_it(text):
    assert skeleton(to_latex(table_of(text))) == skeleton(to_latex(table_of("plain")))


def test_latex_spells_it_out():
    row = to_latex(
        Table("t", ["a", "b", "c"], [["[x] \\input{y} 5% é", Score(-0.5, spread=0.01), Amount(0.001, "<0.01")]])
    )
    assert (
        r"{[}x{]} \textbackslash{}input\{y\} 5\% é & $-$50.00 {\scriptsize \textpm{} 1.0} & \textless{}0.01 \\" in row
    )


def test_the_terminal_gets_no_escape_or_markup(capsys):
    print_tables([table_of("[red]\x1b[2J\x1b]0;x\x07\x9b\nnext")])
    assert capsys.readouterr().out.count("[red]\\x1b[2J\\x1b]0;x\\x07\\x9b next") == 6


def charts(name):
    yield Intervals("MCC", [(name, [Dot(Score(0.2, 0.1, 0.3), hollow=True)])], [name])
    yield Lines("Recall", "Precision", [Curve(name, [0, 1], [1, 0.5], "steps", point=(1, 0.5))])
    yield HeatMap([(name, [0.5, None])], [name, "b"])
    yield Overlap([name, "b"], {(True, False): 3, (False, False): 0})


@pytest.mark.parametrize("number", range(4))
def test_a_figure_draws_it_as_plain_text_with_its_marks(number):
    # The first would be an error as a formula, and the second would turn into one.
    name = Marked.of("_$\\input{$ $x^2$ </script><b> #0f6cbd \x1b[2J\uffff名", ["oracle", "stand-in"])
    figure = Figure(name, name, list(charts(name))[number])
    expected = "".join(one_line(name).replace("\uffff", "\ufffd").split())
    for svg in (inline_svg(figure, "f0"), figure_file(figure, "svg")):
        root = ElementTree.fromstring(svg)
        drawn = "".join("".join(element.text.split()) for element in root.iter() if element.tag.endswith("text"))
        assert drawn.count(expected) == (4 if number in (0, 2) else 3)
    assert figure_file(figure, "pdf").startswith(b"%PDF")


def test_a_csv_keeps_its_tables_warnings():
    table = Table("Scores", ["Method"], [["mine"]], warnings=["Only 3 vulnerable functions."])
    assert to_csv(table) == "Method,Table,Warnings\nmine,Scores,Only 3 vulnerable functions.\n"
