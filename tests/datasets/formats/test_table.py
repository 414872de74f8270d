import bz2
import gzip
import json
import lzma

import pandas as pd
import pyarrow as pa
import pytest

from tests.commands import Workspace
from tests.importing import BAD, COMMIT, OTHER, as_csv, code, jsonl, numbered, parts_of, rows_of

ROWS = [
    {"id": 1, "code": f"  {BAD} /* é, \"x\"; */", "label": 1, "commit": COMMIT, "date": "2021-03-04", "cwe": "CWE-125"},
    {"id": 2, "code": OTHER, "label": 0, "commit": COMMIT, "date": "2021-03-04", "cwe": "CWE-125"},
]  # fmt: skip
FRAME = pd.DataFrame(ROWS)
CSV, LINES = FRAME.to_csv(index=False), "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
FORMS = {
    "semicolons": FRAME.to_csv(index=False, sep=";").encode(),
    "tabs": FRAME.to_csv(index=False, sep="\t").encode(),
    "bom": CSV.encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "windows-1252": CSV.encode("cp1252"),
    "windows line ends": FRAME.to_csv(index=False, lineterminator="\r\n").encode(),
    "headers": FRAME.rename(columns=lambda name: f" {name.upper()} ").to_csv(index=False).encode(),
    "title": f"My functions\n\n{CSV}".encode(),
    "empty rows": f"{CSV}\n,,,,,\n".encode(),
    "decimal commas": FRAME.astype({"label": float, "id": float}).to_csv(index=False, sep=";", decimal=",").encode(),
    "1.0": FRAME.astype({"label": float}).to_csv().encode(),
    "True": FRAME.astype({"label": bool}).to_csv().encode(),
    "yes": FRAME.assign(label=["yes", "No"]).to_csv().encode(),
    "spaces after commas": "\n".join(
        ", ".join('"{}"'.format(str(cell).replace('"', '""')) for cell in row) for row in (FRAME, *FRAME.values)
    ).encode(),
    "dates with dots": FRAME.assign(date="04.03.2021").to_csv().encode(),
    "dates in words": FRAME.assign(date=["4 Mar 2021", "March 4, 2021"]).to_csv().encode(),
    "comment above json": f"// saved today\n{LINES}".encode(),
    "json lines": LINES.encode(),
    "json lines from windows": LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
    "json array": json.dumps(ROWS).encode("utf-8-sig"),
    "indented array": json.dumps(ROWS, indent=1, ensure_ascii=False).encode("utf-16"),
    "indented objects": "\n".join(json.dumps(row, indent=1) for row in ROWS).encode(),
    "parquet": FRAME.assign(date=pd.to_datetime(FRAME.date)).to_parquet(),
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(LINES.encode()),
    "xz": lzma.compress(FRAME.to_parquet()),
    "zstd": pa.compress(json.dumps(ROWS).encode(), "zstd", asbytes=True),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("clean"))
    workspace("import", "table", as_csv(workspace.path / "clean.csv", ROWS))
    assert rows_of(workspace, "functions", "code", "label") == [(row["code"], row["label"]) for row in ROWS]
    return workspace


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(workspace, tmp_path, clean, form):
    (tmp_path / "saved").write_bytes(FORMS[form])
    workspace("import", "table", tmp_path / "saved")
    for table in ("functions", "fixes", "skipped"):
        assert rows_of(workspace, table) == rows_of(clean, table)


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ({"label": "-1"}, "unreadable label"),
        ({"label": ""}, "no label"),
        ({"commit": "1,23457E+39"}, "a hash was turned into a number"),
        ({"date": "soon"}, "unreadable date"),
    ],
)
def test_a_doubtful_cell_is_named_with_its_line(workspace, tmp_path, cell, reason):
    result = workspace("import", "table", as_csv(tmp_path / "t.csv", [ROWS[1], ROWS[0] | cell, ROWS[0]]))
    assert f"t.csv, line 3: {reason}" in result.err
    assert rows_of(workspace, "functions", "code") == [OTHER, ROWS[0]["code"]]


def test_broken_json(workspace, tmp_path):
    (tmp_path / "t.jsonl").write_text(LINES + "7\n" + LINES[:30])
    workspace("import", "table", tmp_path / "t.jsonl")
    assert rows_of(workspace, "skipped", "reason") == ["not a JSON object", "not valid JSON"]
    (tmp_path / "t.json").write_text(json.dumps(ROWS)[:-20])
    assert "record 2: not valid JSON" in workspace.attempt("import", "table", tmp_path / "t.json", "--replace").error
    (tmp_path / "t.json").write_text(json.dumps([ROWS[0] | {"cwe": float("nan")}]))
    assert "null for NaN" in workspace.attempt("import", "table", tmp_path / "t.json", "--replace").error


@pytest.mark.parametrize("write", [as_csv, jsonl])
def test_a_column_mapping(workspace, tmp_path, write):
    path = write(tmp_path / "t", [{"Body": BAD, "code": "E1", "Is bad": "y", "name": "CWE-20"}])
    mapping = ["--column", "code=body", "--column", "label=Is bad"]
    assert "'wrong'" in workspace.attempt("import", "table", path, *mapping, "--column", "repo=wrong").error
    assert "Did you mean 'cwes'" in workspace.attempt("import", "table", path, "--column", "cwe=name").error
    workspace("import", "table", path, *mapping, "--column", "cwes=name")
    assert rows_of(workspace, "functions", "code", "label", "types", "name") == [(BAD, 1, ["CWE-20"], None)]


def test_repeated_rows_are_kept_under_ids_of_their_own(workspace, tmp_path):
    workspace("import", "table", jsonl(tmp_path / "t.jsonl", [*numbered(1) * 2, *numbered(2, id=5)]))
    assert len(set(rows_of(workspace, "functions", "function_id"))) == 4


@pytest.mark.parametrize(
    "names", [("x_train.jsonl", "val.jsonl", "myTest.jsonl"), ("train/a.json", "dev/a.json", "test/a.json")]
)
def test_file_names_give_the_published_split(workspace, tmp_path, names):
    for number, name in enumerate((*names, "latest.jsonl", "README.md")):
        jsonl(tmp_path / "d" / name, numbered(1, number))
    summary = workspace("import", "table", tmp_path / "d", "--json").json
    assert parts_of(workspace, "published") == {code(0): "train", code(1): "valid", code(2): "test"}
    assert summary["skipped"] == {"file is not data of this format": 1, "file is outside the published split": 1}


def test_a_folder_with_two_splits_is_refused(workspace, tmp_path):
    for name in ("time/test.jsonl", "random/test.jsonl"):
        jsonl(tmp_path / "d" / name, numbered(1))
    assert "more than one split" in workspace.attempt("import", "table", tmp_path / "d").error


def test_a_revision_that_is_no_hash_is_not_shared_by_projects_or_dates(workspace, tmp_path):
    rows = numbered(6, commit="master", repo=lambda n: "abc"[n // 2], date=lambda n: f"202{n // 5}-01-01")
    workspace("import", "table", jsonl(tmp_path / "t.jsonl", rows))
    found = sorted((repo, date.year) for repo, date in rows_of(workspace, "fixes", "repo", "date"))
    assert found == [("a", 2020), ("b", 2020), ("c", 2020), ("c", 2021)]


def test_no_spelling_of_a_scope_keeps_a_row_out_of_runs_unseen(workspace, tmp_path):
    rows = numbered(6, scope=lambda n: ["Function", "function", "local"][n % 3])
    made = workspace("import", "table", as_csv(tmp_path / "t.csv", rows), "--json").json
    assert (made["functions"], made["skipped"]) == (4, {"unreadable scope": 2})
    assert workspace("run", "-m", "always", "--split", "none", "--json").json[0]["n"] == 4


@pytest.mark.parametrize("write", [as_csv, jsonl])
def test_a_column_that_only_shares_a_fields_name_can_be_left_unread(workspace, tmp_path, write):
    command = "import", "table", write(tmp_path / "t", numbered(6, split=lambda n: n % 3))
    assert "pass --column part=" in workspace.attempt(*command).error
    made = workspace(*command, "--column", "part=", "--json").json
    assert (made["functions"], made["parts"]) == (6, {})
    assert workspace.attempt(*command, "--column", "label=").code == 2


def test_each_part_may_number_its_pairs_from_0(workspace, tmp_path):
    for at, part in enumerate(("train", "valid", "test")):
        jsonl(tmp_path / "t" / f"{part}.jsonl", numbered(4, 4 * at, pair_id=lambda n: n % 4 // 2))
    assert workspace("import", "table", tmp_path / "t", "--json").json["pairs"] == 6
    pairs = dict(rows_of(workspace, "functions", "code", "pair_id"))
    assert all(pairs[code(n)] == pairs[code(n + 1)] for n in range(0, 12, 2))
    assert len(parts_of(workspace, "published")) == 12


def test_a_placeholder_makes_no_pair(workspace, tmp_path):
    error = workspace.attempt("import", "table", jsonl(tmp_path / "t.jsonl", numbered(4, pair_id=-1))).error
    assert "line 3: pair_id '-1' is that of another function" in error and "line 1)" in error


@pytest.mark.parametrize(("safe_with_some", "refused"), [(0, True), (1, True), (6, False)])
def test_empty_dependencies_on_one_class_would_give_the_label_away(workspace, tmp_path, safe_with_some, refused):
    some = [{"kind": "callee", "code": OTHER}]
    rows = numbered(20, dependencies=lambda n: some if n % 2 or n < 2 * safe_with_some else [])
    workspace("import", "table", jsonl(tmp_path / "t.jsonl", rows))
    result = workspace.attempt("run", "--task", "repo", "-m", "always", "--split", "none")
    assert (result.code, "would give the label away" in result.err) == (int(refused), refused)
    assert workspace("export", tmp_path / "blind.jsonl", "--no-labels", "--json").json["dependencies"] != refused


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_an_exported_sample_that_is_blank_imports_again(workspace, tmp_path, suffix):
    rows = [{"function_id": "a" * 20, "code": "\n", "label": 1, "vuleval_format": 1}]
    workspace("import", "table", jsonl(tmp_path / "t.jsonl", rows))
    workspace("export", tmp_path / f"out.{suffix}")
    workspace("import", "table", tmp_path / f"out.{suffix}", "--replace")
    assert rows_of(workspace, "functions", "function_id", "code") == [("a" * 20, "\n")]
