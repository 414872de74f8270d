import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vuleval.core.errors import VulevalError
from vuleval.runs.supplied import read_predictions
from vuleval.system.files.delimited import Column, parse_number, read_delimited
from vuleval.system.files.labels import parse_label

COLUMNS = [Column("function_id", ("id",)), Column("score"), Column("note", required=False)]
CLEAN = "function_id,score,note\nf1,0.5,café €\nf2,1,\n"


def read(tmp_path, content, columns=COLUMNS):
    path = tmp_path / "in.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_delimited(path, columns))


FORMS = {
    **{f"separator {mark!r}": CLEAN.replace(",", mark) for mark in ",;\t|"},
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")},
    "declared separator": "sep=:\n" + CLEAN.replace(",", ":"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "header spelling": CLEAN.replace("function_id,score", " Function ID ,SCORE"),
    "alias": CLEAN.replace("function_id", "id"),
    "NUL padding": CLEAN.replace("f1", "f1\0"),
    "spaces": CLEAN.replace(",", ", "),
    "title": "Scores; first try, 2024\n\n" + CLEAN,
    "title that names columns": "Score\nid,score\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n \n"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "padding": CLEAN.replace("\n", ",,\n"),
    "two files joined": CLEAN.replace("f2", "\ufefffunction_id,score,note\nf2"),
    "index column": ",function_id,score,note\n0,f1,0.5,café €\n1,f2,1,\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_like_the_clean_file(tmp_path, form):
    rows = read(tmp_path, FORMS[form])
    assert [(row["function_id"], parse_number(row["score"]), row["note"]) for row in rows] == [
        ("f1", 0.5, "café €"),
        ("f2", 1.0, ""),
    ]


def test_lines_count_in_the_file(tmp_path):
    rows = read(tmp_path, 'Title\n\nid,score,note\nf1,1,"two\nlines"\n\nf2,0,\n')
    assert [row.line for row in rows] == [4, 7]


def test_long_cells_and_long_files(tmp_path):
    code = "  x = 1;\n" * 50_000
    content = f'id,code\nf0,"{code}"\n' + "f,  y;\n" * 500 + "z,é\n"
    rows = read(tmp_path, content.encode("cp1252"), [Column("id"), Column("code", verbatim=True)])
    assert [row["code"] for row in rows] == [code, *["  y;"] * 500, "é"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PK\x03\x04\x14\0", r"\.xlsx.*Save it as CSV"),
        (b"\x7fELF\2\1\1\0\0\0\0\0\0\0\0\0", "binary file"),
        (CLEAN.encode("utf-16")[:-1], "not valid UTF-16"),
        ("\n\n", "is empty"),
        ("Title\nid,points\nf1,1\n", "line 2: no column named 'score' among 'id', 'points'"),
        ("id,score,Score\nf1,1,0\n", "line 1: two columns are named 'score'"),
        ("id,score\nf1,1\nf2\n", "line 3: the header has 2 cells and this row has 1"),
        ("id,score\nf1,0,5\n", "line 2: the header has 2 cells and this row has 3"),
        ('id,score\nf1,"1\nf2,0\n', "line 2: a quoted cell does not end"),
        ("f1,1\nid,score\nz2,0\n", "line 1: this looks like a row"),
    ],
)
def test_bad_files_name_the_place_and_cause(tmp_path, content, message):
    with pytest.raises(VulevalError, match=rf"in\.csv.*{message}"):
        read(tmp_path, content)


def test_missing_file(tmp_path):
    with pytest.raises(VulevalError, match="cannot read"):
        list(read_delimited(tmp_path / "none.csv", COLUMNS))


def test_labels_and_numbers(tmp_path):
    assert [parse_label(text) for text in ("1", "1.0", "1,0", "True", " YES ", "Vulnerable")] == [1] * 6
    assert [parse_label(text) for text in ("0", "0.0", "FALSE", "no", "safe", "Non-vulnerable")] == [0] * 6
    assert [parse_label(text) for text in ("", "2", "0.5", "maybe")] == [None] * 4
    assert [parse_number(text) for text in ("0,25", "2,5E-1", ".25", "\u22121")] == [0.25, 0.25, 0.25, -1]
    assert [parse_number(text) for text in ("nan", "1e999", "1,234.5", "1_0", "")] == [None] * 5
    path = tmp_path / "in.csv"
    for column in ("score", "predicted"):
        path.write_text(f"function_id,{column}\nf1,high\n")
        with pytest.raises(VulevalError, match=f"line 2: {column} is 'high'"):
            read_predictions(path)


@given(st.lists(st.text('a1 ,;"\t\n\ré'), max_size=5), st.sampled_from(",;\t|"))
def test_reads_back_what_the_csv_module_writes(tmp_path, codes, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("id", "code"), *enumerate(codes)])
    rows = read(tmp_path, text.getvalue(), [Column("id"), Column("code", verbatim=True)])
    assert [row["code"] for row in rows] == codes
