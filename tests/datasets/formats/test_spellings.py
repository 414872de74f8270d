"""What only a whole column or a whole file tells."""

import json
import tarfile

import pandas as pd
import pytest

from tests.importing import COMMIT, as_csv, code, jsonl, numbered, parts_of, rows_of


def labelled(tmp_path, *values):
    return as_csv(tmp_path / "t.csv", numbered(len(values), label=lambda n: values[n]))


@pytest.mark.parametrize(
    ("safe", "vulnerable", "told"),
    [
        *((*pair, False) for pair in (("-1", "1"), ("-1,0", "+1"), ("benign", "Vulnerable"), ("FALSCH", "WAHR"))),
        *((*pair, False) for pair in (("FAŁSZ", "PRAWDA"), ("YANLIŞ", "DOĞRU"), ("non_vulnerable", "vul"))),
        *(
            (*pair, True)
            for pair in (("1", "2"), ("1-", "1"), ("B", "A"), ("0", "-1"), ("", "x"), ("none", "vulnerable"))
        ),
    ],
)
def test_two_valued_labels(workspace, tmp_path, safe, vulnerable, told):
    command = "import", "table", labelled(tmp_path, safe, vulnerable, safe)
    if told:
        assert "--vulnerable" in workspace.attempt(*command).error
        assert not (workspace.data / "functions.parquet").exists()
        assert "no row has that label" in workspace.attempt(*command, "--vulnerable", "Z").error
    workspace(*command, *[f"--vulnerable={vulnerable}"] * told)
    assert rows_of(workspace, "functions", "label") == [0, 1, 0]


def test_a_third_class_is_lost_only_by_choice_and_the_report_says_so(workspace, tmp_path):
    command = "import", "table", labelled(tmp_path, *"012" * 8)
    assert "line 4: cannot tell what the label '2' means" in workspace.attempt(*command).error
    assert workspace(*command, "--vulnerable", 1, "--vulnerable", 2, "--json").json["vulnerable"] == 16
    workspace(*command, "--vulnerable", 2, "--replace")
    assert rows_of(workspace, "functions", "label") == [0, 1] * 8
    workspace("report")
    report = (workspace.results / "report.md").read_text()
    assert "The import left out 8 of 24 rows (8 unreadable label)" in report.partition("Can I trust")[2][:900]
    assert "--vulnerable=2" in report


@pytest.mark.parametrize(("field", "value"), [("code", ""), ("date", "soon")])
def test_an_import_that_would_lose_a_class_stops(workspace, tmp_path, field, value):
    rows = [row | {field: value} if row["label"] else row for row in numbered(4)]
    error = workspace.attempt("import", "table", jsonl(tmp_path / "t.jsonl", rows)).error
    assert "line 2" in error and "no function would be vulnerable" in error


def test_a_column_is_read_again_inside_an_archive(workspace, tmp_path):
    rows = numbered(3000, label=lambda n: n % 2 or -1, note="x" * 500)
    with tarfile.open(tmp_path / "t.tgz", "w:gz") as archive:
        archive.add(as_csv(tmp_path / "t.csv", rows), "t.csv")
    workspace("import", "table", tmp_path / "t.tgz")
    assert rows_of(workspace, "functions", "code", "label") == [(code(n), n % 2) for n in range(3000)]


def dated(tmp_path, *dates):
    return as_csv(tmp_path / "t.csv", numbered(2, date=lambda n: dates[n]))


@pytest.mark.parametrize(
    ("dates", "order", "first"),
    [
        (("3/4/2020", "3/25/2020"), None, "2020-03-04 00:00"),
        (("03/04/2020 9:05", "25/03/2020 14:00"), None, "2020-04-03 09:05"),
        (("3/4/20 2:05 PM", "3/25/20 12:00 AM"), None, "2020-03-04 14:05"),
        (("03.04.2020", "03.25.2020"), None, "2020-03-04 00:00"),
        (("03-04-2020", "05-06-2020"), "dmy", "2020-04-03 00:00"),
        (("3/4/2020", "2020-03-25"), "mdy", "2020-03-04 00:00"),
        (("21/03/04", "22/03/04"), "ymd", "2021-03-04 00:00"),
    ],
)
def test_one_order_of_day_and_month_for_the_column(workspace, tmp_path, dates, order, first):
    command = "import", "table", dated(tmp_path, *dates)
    if order:
        error = workspace.attempt(*command).error
        assert "line 2" in error and f"--date-order {order}" in error
    workspace(*command, *["--date-order", order] * bool(order))
    days = dict(rows_of(workspace, "fixes", "fix_id", "date"))
    assert f"{days[rows_of(workspace, 'functions', 'fix_id')[0]]:%Y-%m-%d %H:%M}" == first


def test_dates_in_both_orders_are_refused(workspace, tmp_path):
    error = workspace.attempt("import", "table", dated(tmp_path, "25/3/2020", "3/25/2020")).error
    assert "line 2: the date '25/3/2020'" in error and "line 3: the date '3/25/2020'" in error


@pytest.mark.parametrize("write", [as_csv, jsonl, lambda path, rows: pd.DataFrame(rows).to_parquet(path) or path])
@pytest.mark.parametrize(
    ("kind", "heading", "cell"),
    [
        ("CVE", "Vuln No", "CVE-2020-100{}".format),
        ("CVE", "The advisory", "CVE-2020-100{} (high)".format),
        ("CVE", "CVE Number", "2020-100{}".format),
        ("CWE", "Weakness type", "CWE-12{}: Buffer overflow".format),
        ("CWE", "CWE No", lambda n: 120 + n),
    ],
)
def test_an_unread_column_of_ids_is_named(workspace, tmp_path, write, kind, heading, cell):
    messages = "Fix CVE-2020-1000, a CWE-20", "Release 1.2", "Fix bug 17", "Read 2 bytes"
    rows = numbered(4, **{heading: lambda n: cell(n) if n else None, "message": lambda n: messages[n], "stars": 787})
    command, option = ("import", "table", write(tmp_path / "t", rows)), f"{kind.lower()}s={heading}"
    said = workspace(*command).err
    assert f"3 rows with a {kind} id in the unread column '{heading}', which --column '{option}'" in said
    assert said.count("unread") == 1
    assert f"{kind} id" not in workspace(*command, "--column", option, "--replace").err
    assert len({each for ids in workspace.table("fixes")[f"{kind.lower()}s"].dropna() for each in ids}) == 3


ROWS = numbered(2)


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "document",
    [
        {"CWE-125": ROWS[:1], "CWE-476": ROWS[1:]},
        {"name": "mine", "authors": [{"name": "x"}], "result": {"function": ROWS}},
        {"a": ROWS[0], "b": ROWS[1]},
        {"safe": [{"code": code(0)}], "vulnerable": [{"code": code(1)}]},
    ],
)
def test_rows_under_keys(workspace, tmp_path, document, indent):
    (tmp_path / "t.json").write_text(json.dumps(document, indent=indent))
    workspace("import", "table", tmp_path / "t.json")
    assert rows_of(workspace, "functions", "code", "label", "name") == [(code(0), 0, None), (code(1), 1, None)]


def test_keys_give_parts_and_objects_give_their_commit(workspace, tmp_path):
    document = {"train": {"commit": COMMIT, "rows": ROWS}, "test": [*numbered(2, 2), {"x": 1}]}
    (tmp_path / "t.json").write_text(json.dumps(document))
    assert "'test', row 3: no code" in workspace("import", "table", tmp_path / "t.json").err
    assert parts_of(workspace, "published") == {code(n): "train" if n < 2 else "test" for n in range(4)}
    assert rows_of(workspace, "fixes", "commit") == [COMMIT]


def test_a_fenced_sweep_gives_an_import_its_options(workspace, tmp_path):
    as_csv(tmp_path / "t.csv", numbered(4, label=lambda n: "AB"[n % 2], date="01/02/2024"))
    dataset = 'import = "table"\npaths = "t.csv"\nvulnerable = "B"\ndate_order = "dmy"'
    runs = 'method = "always"\nsplit = "none"'
    (tmp_path / "s.toml").write_text(f"~~~ toml\n[datasets.default]\n{dataset}\n[[runs]]\n{runs}\n~~~\n")
    workspace("sweep", tmp_path / "s.toml")
    assert rows_of(workspace, "functions", "label") == [0, 1, 0, 1]
    assert {day.month for day in rows_of(workspace, "fixes", "date")} == {2}
