import gzip
import json
import pickle
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.importing import BAD, COMMIT, MENDED, OTHER, PARENT, as_csv, code, jsonl, parts_of, rows_of


def test_a_row_without_code_is_listed(workspace, tmp_path):
    rows = [{"func": BAD, "target": 1}, {"func": "", "target": 0}, {"func": OTHER, "target": 0}]
    result = workspace("import", "diversevul", path := jsonl(tmp_path / "diversevul.json", rows))
    assert rows_of(workspace, "functions", "code") == [BAD, OTHER]
    assert rows_of(workspace, "skipped", "stage", "item", "reason") == [("import", f"{path}, line 2", "no code")]
    assert "line 2: no code" in result.err


def test_a_cwe_on_a_safe_row_is_no_type(workspace, tmp_path):
    specs = [(1, []), (0, ["CWE-787"]), (1, ["CWE-787", "NVD-CWE-noinfo"])]
    rows = [{"func": code(n), "target": label, "cwe": cwes} for n, (label, cwes) in enumerate(specs)]
    workspace("import", "diversevul", jsonl(tmp_path / "d.json", rows))
    assert rows_of(workspace, "functions", "types") == [[], [], ["CWE-787"]]


@pytest.mark.parametrize("columns", [("func_before", "vul"), ("processed_func", "target")])
def test_bigvul(workspace, tmp_path, columns):
    shared = {"CVE ID": "CVE-2020\u20131234", "CWE ID": "CWE-125", "commit_id": f"{COMMIT}?w=1", "lang": "C"}
    shared |= {"Publish Date": "2020-01-01", "files_changed": "x" * 200_000, "file_name": "a.cc", "project": "p"}
    rows = [
        {"vul_func_with_fix": f"//flaw_line_below:\n{before}", columns[0]: before, columns[1]: label} | shared
        | {"func_after": after}
        for before, after, label in ((BAD, MENDED, 1), (OTHER, OTHER, 0))
    ]  # fmt: skip
    workspace("import", "bigvul", as_csv(tmp_path / "msr.csv", rows))
    assert rows_of(workspace, "functions", "code", "label", "fixed_code", "types", "language") == [
        (BAD, 1, MENDED, ["CWE-125"], "c++"),
        (OTHER, 0, None, [], "c++"),
    ]
    assert rows_of(workspace, "fixes", "repo", "commit", "cves", "date") == [("p", COMMIT, ["CVE-2020-1234"], None)]


def test_devign_as_one_array(workspace, tmp_path):
    rows = [{"project": "p", "commit_id": COMMIT, "target": n % 2, "func": code(n)} for n in range(3)]
    (tmp_path / "function.json").write_text(json.dumps(rows))
    workspace("import", "devign", tmp_path / "function.json")
    assert rows_of(workspace, "functions", "code", "label") == [(code(0), 0), (code(1), 1), (code(2), 0)]


def test_codexglue_lists_the_rows_of_each_part(workspace, tmp_path):
    (folder := tmp_path / "dataset").mkdir()
    rows = [{"target": 0, "func": text} for text in (code(0), "", code(2), code(3))]
    (folder / "function.json").write_text(json.dumps(rows))
    for part, listed in {"train": "3\n1\n", "valid": "0\r\n", "test": "2"}.items():
        (folder / f"{part}.txt").write_text(listed)
    workspace("import", "devign", folder)
    assert parts_of(workspace, "published") == {code(3): "train", code(0): "valid", code(2): "test"}


def test_reveal_takes_labels_from_file_names(workspace, tmp_path):
    (folder := tmp_path / "reveal").mkdir()
    for name, text in {"vulnerables": BAD, "non-vulnerables": OTHER, "more": MENDED}.items():
        (folder / f"{name}.json").write_text(json.dumps([{"code": text, "hash": -(2**62), "project": "debian"}]))
    assert workspace("import", "reveal", folder, "--json").json["skipped"] == {"the file's name gives no label": 1}
    assert rows_of(workspace, "functions", "code", "label", "fix_id") == [(OTHER, 0, None), (BAD, 1, None)]


def test_megavul_labels_the_code_before_the_fix(workspace, tmp_path):
    shared = {"commit_hash": COMMIT, "commit_date": 86400 * 20000, "repo_name": "o/p", "cwe_ids": ["CWE-125"]}
    rows = [
        shared | {"is_vul": True, "func_before": BAD, "func": MENDED, "file_path": "a.c"},
        shared | {"is_vul": False, "func_before": None, "func": f"private {OTHER}", "file_path": "a.c"},
        shared | {"is_vul": False, "func": "void f() {}", "file_path": "A.java"},
        shared | {"is_vul": True, "func": MENDED, "file_path": "a.c"},
    ]
    (tmp_path / "megavul.json").write_text(json.dumps(rows, indent=2))
    summary = workspace("import", "megavul", tmp_path / "megavul.json", "--json").json
    assert summary["skipped"] == {"in another language": 1, "no code": 1}
    assert rows_of(workspace, "functions", "code", "fixed_code") == [(BAD, MENDED), (f"private {OTHER}", None)]
    assert rows_of(workspace, "fixes", "date") == [datetime(2024, 10, 4, tzinfo=UTC)]


def prime(idx, text, label):
    return {"idx": idx, "func": text, "target": label, "cve": "None", "file_name": "None", "func_hash": 2**127}


def test_a_lost_row_shifts_no_primevul_pair(workspace, tmp_path):
    rows = [prime(1, code(1), 1), prime(2, "", 0), prime(3, "", 1), prime(4, code(4), 0)]
    rows += [prime(5, BAD, 1), prime(6, MENDED, 0)]
    summary = workspace("import", "primevul", jsonl(tmp_path / "paired.jsonl", rows), "--json").json
    first, second, before, after = rows_of(workspace, "functions")
    assert (first["pair_id"], second["pair_id"], first["path"], list(summary["notes"].values())) == (None,) * 3 + ([2],)
    assert before["pair_id"] == after["pair_id"] is not None
    assert before["fixed_code"] == MENDED


def test_primevul_pairs_add_no_row_to_the_published_split(workspace, tmp_path):
    jsonl(tmp_path / "p/primevul_test.jsonl", [prime(1, BAD, 1), prime(2, OTHER, 0), prime(3, MENDED, 0)])
    jsonl(tmp_path / "p/primevul_test_paired.jsonl", [prime(7, BAD, 1), prime(8, MENDED, 0)])
    summary = workspace("import", "primevul", tmp_path / "p", "--json").json
    assert (summary["parts"], summary["pairs"], summary["skipped"]) == ({"test": 3}, 1, {})
    assert [pair is not None for pair in rows_of(workspace, "functions", "pair_id")] == [True, False, True]


MAPS = {
    "caller": {"src.a.called": "int called(void);", "src.a.also": "int also(void);"},
    "callee": {"src.b.calling": "int calling(void);"},
    "caller_of_change": {"src.a.called": "int called(void);"},
}


@pytest.mark.parametrize("where", ["row", "all.jsonl", "test_c_cpp_dependency.jsonl"])
def test_vuleval_swaps_callers_and_callees_back(workspace, tmp_path, where):
    bad = {"function_id": f"{COMMIT}_0", "function": BAD, "target": 1, "cve_language": "C"}
    safe = {"function_id": f"{COMMIT}_1", "function": OTHER, "target": 0, "cve_language": "C"}
    jsonl(tmp_path / "v/train_c_cpp.jsonl", [{"function_id": f"{PARENT}_0", "function": code(1), "target": 0}])
    jsonl(tmp_path / "v/test_c_cpp.jsonl", [bad | MAPS if where == "row" else bad, safe])
    if where != "row":
        jsonl(tmp_path / "v" / where, [(bad if "test" in where else {"function_id": bad["function_id"]}) | MAPS])
    assert workspace("import", "vuleval", tmp_path / "v", "--json").json["skipped"] == {}
    assert rows_of(workspace, "dependencies", "kind", "name", "related") == [
        ("callee", "called", True),
        ("callee", "also", False),
        ("caller", "calling", False),
    ]
    assert parts_of(workspace, "published") == {BAD: "test", OTHER: "test", code(1): "train"}
    assert set(rows_of(workspace, "fixes", "commit")) == {COMMIT, PARENT}
    scores = workspace("run", "--task", "dependency", "-m", "jaccard", "--json").json
    assert next(row["value"] for row in scores if row["metric"] == "rec@3") == 1
    assert "would give the label away" in workspace.attempt("run", "--task", "repo", "-m", "always").error
    workspace("run", "--task", "repo", "-m", "always", "--context", "upper")
    assert "calling" in workspace("show", rows_of(workspace, "dependencies", "function_id")[0]).out


def test_reposvul_commit(workspace, tmp_path):
    before = [{"function": OTHER, "target": 0}, {"function": BAD, "target": 1, "line": "@@ -1 +1 @@"}]
    after = [{"function": MENDED, "target": 0}, {"function": OTHER, "target": 0}]
    files = [
        {"file_name": "a.c", "file_language": "c", "target": -1, "function_before": before, "function_after": after},
        {"file_name": "b.py", "file_language": "py", "function_before": [{"function": "def f(): 1", "target": 1}]},
        {"file_name": "NEWS"},
    ]
    row = {"commit_id": COMMIT, "commit_date": "2021-03-04T05:06:07Z", "cve_language": "Python", "details": files}
    row |= {"cwe_id": ["CWE-125"], "parents": [{"commit_id_before": PARENT}]}
    summary = workspace("import", "reposvul", jsonl(tmp_path / "r.jsonl", [row]), "--json").json
    assert summary["skipped"] == {"in another language": 1, "file has no functions before the fix": 1}
    assert rows_of(workspace, "functions", "code", "label", "fixed_code") == [(OTHER, 0, None), (BAD, 1, MENDED)]
    assert rows_of(workspace, "fixes", "parent", "date") == [(PARENT, datetime(2021, 3, 4, 5, 6, 7, tzinfo=UTC))]


def test_cvefixes(workspace, tmp_path):
    tables = {
        "fixes(cve_id, hash, repo_url)": [(f"CVE-2020-000{n}", COMMIT, "https://example.org/p") for n in (1, 2)],
        "cwe_classification(cve_id, cwe_id)": [("CVE-2020-0001", "CWE-125"), ("CVE-2020-0002", "NVD-CWE-Other")],
        "commits(hash, committer_date, parents)": [(COMMIT, "2020-01-01 02:00:00+02:00", str([PARENT, "ef" * 20]))],
        "file_change(file_change_id, hash, old_path, new_path, programming_language)": [
            ("1", COMMIT, "a.c", "b.c", "C"),
            ("2", COMMIT, "a.php", "a.php", "PHP"),
        ],
        "method_change(method_change_id, file_change_id, name, signature, start_line, end_line, code, before_change)": [
            ("10", "1", "get", "get(a, i, n)", "7", "10", MENDED, "False"),
            ("11", "2", "f", "f()", "1", "1", "function f() {}", "True"),
            ("12", "1", "get", "get(a, i)", "5", "8", BAD, "True"),
            ("13", "1", "idle", "idle()", "1", "1", OTHER, "False"),
        ],
    }
    with closing(sqlite3.connect(tmp_path / "CVEfixes.db")) as database, database:
        for table, rows in tables.items():
            database.execute(f"CREATE TABLE {table}")
            database.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)
    summary = workspace("import", "cvefixes", tmp_path / "CVEfixes.db", "--json").json
    assert (summary["pairs"], summary["skipped"]) == (1, {"in another language": 1})
    assert rows_of(workspace, "functions", "code", "label", "path", "start_line", "fixed_code", "types") == [
        (MENDED, 0, "b.c", 7, None, []),
        (BAD, 1, "a.c", 5, MENDED, ["CWE-125"]),
        (OTHER, 0, "b.c", 1, None, []),
    ]
    assert rows_of(workspace, "fixes", "parent", "date", "cves") == [
        (PARENT, datetime(2020, 1, 1, tzinfo=UTC), ["CVE-2020-0001", "CVE-2020-0002"])
    ]
    (tmp_path / "dump.sql").write_text("CREATE TABLE fixes(hash);")
    assert "| sqlite3" in workspace.attempt("import", "cvefixes", tmp_path / "dump.sql", "--replace").error


def test_d2a_leaderboard_withholds_test_labels(workspace, tmp_path):
    as_csv(tmp_path / "d/d2a_train.csv", [{"id": 1, "label": 1, "bug_function": BAD, "functions": str([OTHER])}])
    as_csv(tmp_path / "d/d2a_dev.csv", [{"id": 1, "label": 0, "code": OTHER}])
    as_csv(tmp_path / "d/d2a_test.csv", [{"id": 1, "code": MENDED}])
    result = workspace("import", "d2a", tmp_path / "d", "--json")
    assert (result.json["skipped"], result.json["notes"]) == ({"no label": 1}, {})
    assert "no test part" in result.err
    assert parts_of(workspace, "published-paper") == {BAD: "train", OTHER: "valid"}


def test_d2a_pickles_and_their_list_of_splits(workspace, tmp_path):
    functions = {
        "x": {"name": "idle", "file": "a.c", "loc": "1:1-1:9", "touched_by_commit": True, "code": OTHER},
        "y": {"name": "get", "file": "a.c", "loc": "5:1-8:1", "touched_by_commit": False, "code": BAD},
    }
    record = {"id": "p_1_1", "label": 1, "bug_info": {"procedure": "get", "file": "a.c"}, "functions": functions}
    as_csv(tmp_path / "d/splits.csv", [{"id": "p_1_1", "split": "test", "project": "p"}])
    lost = record | {"id": "p_2_1", "bug_info": {"procedure": "gone"}}
    (tmp_path / "d/p_labeler_1.pickle.gz").write_bytes(gzip.compress(pickle.dumps(record) + pickle.dumps(lost)))
    summary = workspace("import", "d2a", tmp_path / "d", "--json").json
    assert (summary["parts"], list(summary["skipped"].values())) == ({"test": 1}, [1])
    assert rows_of(workspace, "functions", "code", "start_line", "end_line") == [(BAD, 5, 8)]
    (tmp_path / "other.pickle").write_bytes(pickle.dumps(datetime(2020, 1, 1)))
    assert "only plain data" in workspace.attempt("import", "d2a", tmp_path / "other.pickle", "--replace").error
