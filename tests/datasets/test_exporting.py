import csv
import json

import pytest

from tests.commands import Workspace
from tests.importing import COMMIT, OTHER, jsonl, numbered, rows_of

FORMATS = {"jsonl": "table", "csv": "table", "parquet": "table", "vuleval": "vuleval"}
TEXTS = ["=1+1", "+a", "-a", "@a", "\t=a", " =a", "'=a", "''", "None", "nan", 'a\r"b",\r\n;\0é\u2028', "1.0"]


def round_trip(workspace, tmp_path, name, *options):
    workspace("export", tmp_path / "out", "--format", name, *options)
    again = Workspace(tmp_path / "again")
    assert again("import", FORMATS[name], tmp_path / "out", "--language", "all", "--json").json["skipped"] == {}
    return again


def assert_same(first, second, table, key):
    ours, theirs = (sorted(rows_of(workspace, table), key=lambda row: row[key]) for workspace in (first, second))
    assert ours
    assert [{name: row[name] for name in ours[0]} for row in theirs] == ours


@pytest.mark.parametrize("name", FORMATS)
def test_a_collected_dataset_comes_back_unchanged(study, tmp_path, name):
    study("split", "--protocol", "paper")
    again = round_trip(study, tmp_path, name, "--split", "time")
    assert_same(study, again, "functions", "function_id")
    assert_same(study, again, "dependencies", "dependency_id")
    used = set(rows_of(study, "functions", "fix_id"))
    assert {row["fix_id"]: row for row in rows_of(again, "fixes")} == {
        row["fix_id"]: row for row in rows_of(study, "fixes") if row["fix_id"] in used
    }
    assert rows_of(again, "splits/published-paper") == rows_of(study, "splits/time-paper")
    if name == "jsonl":
        command = "run", "--task", "repo", "-m", "length", "--protocol", "paper", "--json"
        before, after = (workspace(*command).json for workspace in (study, again))
        assert [row["value"] for row in after] == [row["value"] for row in before if row["group"] != "labels=trusted"]
        assert "synthetic data" in after[0]["notes"]


@pytest.mark.parametrize("name", FORMATS)
def test_a_limit_on_callers_comes_back_and_may_be_absent(workspace, tmp_path, name):
    limits = [{"caller_limit": 1000}, {"caller_limit": None}, {}, {"caller_limit": 2}]
    rows = numbered(4, part="test", dependencies=lambda n: [{"kind": "caller", "code": f"c{n}"} | limits[n]])
    workspace("import", "table", jsonl(tmp_path / "t.jsonl", rows))
    found = rows_of(round_trip(workspace, tmp_path, name), "dependencies", "code", "caller_limit")
    assert dict(found) == {"c0": 1000, "c1": None, "c2": None, "c3": 2}


@pytest.mark.parametrize("name", FORMATS)
def test_awkward_cells_and_nulls_come_back_unchanged(workspace, tmp_path, name):
    rows = [
        {"code": text, "label": 1, "name": text, "part": "test", "pair_id": n, "view": "v"}
        for n, text in enumerate(TEXTS)
    ]
    rows += numbered(
        2, part="train", commit=COMMIT, language="java", dependencies=[{"kind": "caller", "code": "="}] * 2
    )
    workspace("import", "table", jsonl(tmp_path / "t.jsonl", rows), "--language", "java")
    again = round_trip(workspace, tmp_path, name)
    for table, key in {"functions": "function_id", "fixes": "fix_id", "dependencies": "dependency_id"}.items():
        assert_same(workspace, again, table, key)
    assert_same(workspace, again, "splits/published-paper", "function_id")
    assert sum(rows_of(again, "origins", "has_dependencies")) == 2
    if name == "csv":
        with (tmp_path / "out").open(newline="", encoding="utf-8-sig") as file:
            assert not [cell for row in csv.reader(file) for cell in row if cell.lstrip().startswith(tuple("=+-@"))]


@pytest.mark.parametrize("name", FORMATS)
def test_without_labels_the_files_do_not_depend_on_them(tmp_path, name):
    written = []
    for flip in (0, 1):
        rows = []
        for row in numbered(20, id=int, part="test"):
            label = row["label"] ^ flip
            near = [{"kind": "callee", "code": text, "related": bool(label)} for text in (OTHER, "int g;")]
            leaks = {"fixed_code": OTHER, "cwe": "CWE-20", "root_cause": "why", "commit": COMMIT, "path": "a.cpp"}
            rows.append(row | {"label": label, "language": "c++", "dependencies": near} | (leaks if label else {}))
        workspace, out = Workspace(tmp_path / f"w{flip}"), tmp_path / f"out{flip}"
        workspace("import", "table", jsonl(tmp_path / "t.jsonl", sorted(rows, key=lambda row: row["label"])))
        workspace("export", out, "--format", name, "--no-labels")
        written.append((out / "test_c_cpp.jsonl" if name == "vuleval" else out).read_bytes())
    assert written[0] == written[1]
    assert name == "parquet" or written[0].count(OTHER.encode()) == 20


def test_dependencies_that_only_vulnerable_functions_have_go_with_the_labels(workspace, tmp_path):
    rows = numbered(6, dependencies=lambda n: [{"kind": "caller", "code": OTHER}] if n % 2 else None)
    workspace("import", "table", jsonl(tmp_path / "t.jsonl", rows))
    assert "left out with the labels" in workspace("export", tmp_path / "out.jsonl", "--no-labels").err
    assert OTHER not in (tmp_path / "out.jsonl").read_text()


def test_one_part(study, tmp_path):
    study("export", path := tmp_path / "out.jsonl", "--part", "test", "--no-labels")
    tested = [key for key, part in rows_of(study, "splits/time", "function_id", "part") if part == "test"]
    assert [json.loads(line)["function_id"] for line in path.read_text().splitlines()] == sorted(tested)
    ids = [{"function_id": key, "predicted": 1} for key in tested]
    scores = study("score", "--predictions", jsonl(tmp_path / "p.jsonl", ids), "--name", "mine", "--json").json
    assert next(row["value"] for row in scores if row["metric"] == "coverage") == 1
    assert "--replace" in study.attempt("export", path).error
    assert "dataset's own files" in study.attempt("export", study.data / "functions.parquet", "--replace").error
    assert "--format" in study.attempt("export", tmp_path / "out.xlsx").error
