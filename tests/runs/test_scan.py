"""The paired scan, with methods that judge functions and files."""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.runs import scan_detectors
from tests.runs.scanning import CHECK, flawed_project, function, scan, table, values
from tests.support import needs_program
from vuleval.core.scans import Alarm
from vuleval.languages.c.comments import without_new_comments
from vuleval.languages.c.tokens import tokens
from vuleval.tasks.scan.outlines import Span
from vuleval.tasks.scan.walking import alarms_table, placed, walk

OWN = "py:scan_detectors:"
PAIRED = "net_recall", "recall", "recall_fixed"


@pytest.fixture(autouse=True)
def beside_the_detectors(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def flawed(workspace, project):
    flawed_project(workspace, project)
    return workspace


def test_a_method_that_knows_the_answers_nets_all_and_a_blind_one_nothing(flawed):
    run, scores = scan(flawed, OWN + "knows")
    assert values(scores, *PAIRED, "coverage", "before_only") == (1, 1, 0, 1, 1)
    assert (scores["net_recall"]["n"], scores["cwe=CWE-787", "net_recall"]["value"]) == (6, 1)
    assert scores["labels=trusted", "net_recall"]["value"] == 1
    found = table(run, "findings")
    assert list(found)[:10] == [
        "fix_id",
        "side",
        "path",
        "line",
        "score",
        "cwe",
        "message",
        "function",
        "rank",
        "match",
    ]
    # The trees have 6 + 5 + 4 + 3 + 2 + 1 flaws before, and one fewer each after.
    assert found.side.value_counts().to_dict() == {"before": 21, "after": 15}
    assert found.match.notna().groupby(found.side).sum().to_dict() == {"before": 6, "after": 0}
    # Six files of 17 lines in twelve trees, and a line more for each check.
    assert scores["findings_per_kloc"]["value"] == pytest.approx(1000 * 36 / (12 * 6 * 17 + 15 + 21))
    assert values(scan(flawed, OWN + "blind")[1], *PAIRED, "both") == (0, 1, 1, 1)
    compared = flawed("compare", OWN + "knows", OWN + "blind", "--json").json
    assert [row["difference"] for row in compared if row["metric"] == "net_recall"] == [1]


def test_each_distinct_function_is_judged_once(flawed):
    scan(flawed, OWN + "knows", "--limit", 1)
    asked = sys.modules["scan_detectors"].ASKED
    asked.clear()
    scan(flawed, OWN + "knows")
    assert len(asked) == len(set(asked)) == 6 * 4


def test_the_baselines_cannot_be_told_from_nothing(study):
    study.baselines = True
    rows = study("run", "--task", "scan", "-m", "never", "--split", "none", "--budget-lines", 60, "--json").json
    nets = {row["method"]: row for row in rows if (row["group"], row["metric"]) == ("all", "net_recall")}
    assert set(nets) == {"never", "always", "length", "coin"}
    assert all(row["low"] <= 0 <= row["high"] and row["n"] >= 40 for row in nets.values())
    recalls = {row["method"]: row["value"] for row in rows if (row["group"], row["metric"]) == ("all", "recall")}
    assert all(0 < recalls[name] < 1 for name in ("always", "length", "coin"))


def test_the_budget_charges_each_function_before_the_target(workspace, project):
    rest = function("large", 30) + function("middle", 20) + function("small", 4)
    project.commit({"a.c": rest + function("flaw", 10, True)})
    workspace.collect(project, project.commit({"a.c": rest + function("flaw", 10, True, True)}))
    for budget, recall in ((50, 0), (51, 1)):
        run, scores = scan(workspace, OWN + "longest", "--budget-lines", budget)
        assert values(scores, "recall", "recall@all") == (recall, 1)
    before = table(run, "findings").query("side == 'before'")
    assert before[["function", "rank", "lines_read"]].values.tolist() == [
        ["large", 1, 0], ["middle", 2, 30], ["flaw", 3, 50], ["small", 4, 60],
    ]  # fmt: skip
    assert values(scan(workspace, "length", "--budget-lines", 50)[1], "recall", "recall@500") == (0, 1)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3), st.booleans()), max_size=30), st.integers(0, 9))
def test_the_walk_agrees_with_a_plain_loop(findings, seed):
    spans = [Span(10 * unit, 10 * unit + unit, f"f{unit}", 0) if unit else None for unit, _, _ in findings]
    alarms = [Alarm("a.c", 10 * unit, score, message=str(counted)) for unit, score, counted in findings]
    done = walk(placed(alarms_table(alarms), spans), np.array([it[2] for it in findings], dtype=bool), seed)
    rows, read, expected = done.findings.to_pylist(), {}, []
    assert [row["message"] for row in rows] == sorted((it.message for it in alarms), reverse=True)
    for row in rows[: len(done.lines_read)]:
        expected.append(sum(read.values()))
        read[row["function"]] = int(row["function"][1]) + 1 if row["function"] else 0
    assert done.lines_read.tolist() == expected
    scores = done.findings["score"].to_pylist()[: len(expected)]
    assert scores == sorted(scores, reverse=True)
    assert done.findings.schema.field("line").type == pa.int64()


def test_no_verdict_on_the_fixed_function_earns_nothing(flawed):
    run, scores = scan(flawed, OWN + "unsure_once_fixed")
    assert values(scores, *PAIRED, "coverage") == (0, 1, 1, 0.5)
    assert set(table(run, "scans").query("side == 'after'").status) == {"unreadable"}


def test_a_target_is_followed_through_a_move_and_a_rename(workspace, project):
    moved = function("flaw", 12, True, True).replace("flaw(", "copy(")
    project.commit({"a.c": function("flaw", 12, True), "b.c": function("other", 9, True) + function("stays")})
    renamed = project.commit({"a.c": "\n" * 40 + moved})
    shifted = project.commit(
        {"b.c": function("stays"), "c.c": function("other", 9, True, True) + "int a, b, c;\n" * 20}
    )
    workspace.collect(project, renamed, shifted)
    run, scores = scan(workspace, OWN + "blind")
    assert values(scores, *PAIRED) == (0, 1, 1)
    after = table(run, "targets").query("side == 'after'")
    assert sorted(after[["path", "name", "start_line"]].values.tolist()) == [["a.c", "copy", 41], ["c.c", "other", 1]]


def test_flagging_a_function_that_the_fix_deletes_earns_nothing(workspace, project):
    kept = function("kept"), function("kept", mended=True)
    project.commit({"a.c": function("gone", 30, True) + kept[0], "b.c": function("lost", 30, True) + function("stays")})
    both = project.commit({"a.c": kept[1]})
    workspace.collect(project, both, project.commit({"b.c": function("stays")}))
    _, scores = scan(workspace, "always")
    assert (scores["recall"]["n"], *values(scores, *PAIRED)) == (1, 0, 1, 1)
    assert "1 fix without a target left out" in scores["recall"]["notes"]


def test_a_function_that_is_fixed_twice_gives_two_samples(workspace, project):
    texts = [function("flaw", 8, True).replace("{\n", "{\n" + CHECK * checks) for checks in range(3)]
    workspace.collect(project, *[project.commit({"a.c": text}) for text in texts][1:])
    assert scan(workspace, "always")[1]["recall"]["n"] == 2


def test_callers_and_callees_are_near_and_a_tree_that_names_its_cve_is_reported(workspace, project):
    def text(mended):
        flaw = function("flaw", 20, mended=mended).replace("n += flaw_9;", "helper(n);")
        caller = function("caller", 6, True).replace("n += caller_0;", "flaw(n);")
        return function("helper", 6, True) + function("far", 6, True) + flaw + caller

    project.commit({"a.c": text(False), "NEWS": "To do: cve_2020_1000, and CVE-2020-10001.\n"})
    workspace.collect(project, (project.commit({"a.c": text(True)}), "CVE-2020-1000"))
    run, scores = scan(workspace, OWN + "blind")
    assert values(scores, "recall", "recall_near", "net_recall_near") == (0, 1, 0)
    matches = table(run, "findings").query("side == 'after'").set_index("function").match
    assert matches.fillna("").to_dict() == {"helper": "near", "far": "", "caller": "near"}
    assert [list(paths) for paths in table(run, "scans").naming_cve] == [["NEWS"]] * 2
    assert "1 fix whose tree names its CVE" in scores["recall"]["notes"]


def test_a_hint_of_files_is_a_table_of_its_own(flawed):
    whole, _ = scan(flawed, OWN + "knows")
    run, scores = scan(flawed, OWN + "knows", "--scope", "files")
    assert len(table(run, "findings")) == 6
    assert scores["findings_per_kloc"]["value"] == pytest.approx(1000 * 6 / (6 * 35))
    assert "different samples" in flawed.attempt("compare", whole.name, run.name).error


def test_trials_give_the_mean_any_and_all(flawed):
    run, scores = scan(flawed, "coin", "--trials", 3)
    hits = table(run, "targets").query("side == 'before'").assign(hit=lambda rows: rows["rank"].notna())
    by_fix = hits.groupby("fix_id").hit
    expected = hits.hit.mean(), by_fix.any().mean(), by_fix.all().mean()
    assert values(scores, "recall", "recall_any", "recall_all") == pytest.approx(expected)
    assert expected[1] > expected[0] > expected[2]


@needs_program("flawfinder")
def test_an_analyser_reads_whole_files_once_and_its_findings_can_be_filtered(workspace, project, monkeypatch):
    def text(call):
        return (
            f"char buffer[8];\nvoid flaw(char *s)\n{{\n    {call};\n{'    n++;' * 1}\n"
            + "\n" * 9
            + "    strlen(s);\n}\n"
        )

    project.commit(
        {"a.c": text("strcpy(buffer, s)"), "tests/b.c": "void t(char *s) { gets(s); }\n", "c.c": 'int c = "'}
    )
    workspace.collect(project, project.commit({"a.c": text("buffer[0] = *s"), "tests/b.c": "int changed;\n"}))
    run, scores = scan(workspace, "flawfinder")
    assert values(scores, *PAIRED, "net_recall_line") == (0, 1, 1, 1)
    assert any(note.startswith("no verdict on 1 of") for note in scores["recall"]["notes"])
    found = table(run, "findings").fillna("")
    assert found.query("side == 'before'")[["path", "line", "rule", "level", "function", "match"]].values.tolist() == [
        ["tests/b.c", 1, "gets", "error", "t", ""],
        ["a.c", 4, "strcpy", "error", "flaw", "line"],
        ["a.c", 1, "char", "warning", "", ""],
        ["a.c", 15, "strlen", "note", "flaw", "function"],
    ]
    assert "gets" in set(found.query("side == 'after'").rule), "the fix's change to a test reached the tree"

    monkeypatch.setattr("vuleval.methods.analysers.adapter.Analyser.predict", lambda *_: pytest.fail("asked again"))
    for option in (("--level", "warning"), ("--rule", "STR?PY,gets"), ("--skip-rule", "*len")):
        run, scores = scan(workspace, "flawfinder", *option)
        assert values(scores, *PAIRED) == (1, 1, 0)
        assert len(table(run, "findings")) == len(found)


def test_a_method_that_learns_has_the_function_tasks_model_and_threshold(study):
    plain = study.run("-m", "tfidf", "--split", "project")
    run, _ = scan(study, "tfidf", "--split", "project")
    thresholds = [json.loads((each / "manifest.json").read_text())["summary"]["threshold"] for each in (plain, run)]
    assert thresholds[0] == thresholds[1] <= table(run, "findings").score.min()
    flagged = table(plain, "predictions").query("predicted == 1")
    assert set(flagged.score) <= set(table(run, "findings").score)
    assert "training on" not in study("run", "--task", "scan", "-m", "tfidf", "--split", "project", "--limit", 2).err


def test_a_model_from_another_dataset_scans_too_and_its_leak_is_counted(study):
    study("collect", "synthetic:", "-d", "same")
    _, scores = scan(study, "tfidf", "--train-on", "same:time", "-d", "default")
    assert any(
        note.startswith("leak: ") and note.endswith("targets seen in training") for note in scores["recall"]["notes"]
    )


def test_a_language_model_is_priced_beforehand_and_paid_once(flawed, server):
    server.answer = lambda call: f"VULNERABLE: {'YES' if scan_detectors.knows(call.query) else 'NO'}"
    command = server.command(
        "--task", "scan", "--split", "none", "--json", "--set", "input_price=1", "--set", "output_price=2"
    )
    assert flawed(*command, "--dry-run").json[0]["samples"] == 24
    scores = {row["metric"]: row["value"] for row in flawed(*command).json if row["group"] == "all"}
    assert (scores["net_recall"], len(server.calls)) == (1, 24)
    (run,) = (flawed.results / "runs").iterdir()
    cost = json.loads((run / "manifest.json").read_text())["summary"]["usage"]["cost"]
    assert scores["cost_per_fix"] == pytest.approx(cost / 6)


def test_an_import_has_no_trees_and_says_so(workspace, tmp_path):
    (tmp_path / "rows.csv").write_text("code,label\nint a;,1\nint b;,0\n")
    workspace("import", "table", tmp_path / "rows.csv")
    assert "source trees" in workspace.attempt("run", "--task", "scan", "-m", "coin", "--split", "none").error


@pytest.mark.parametrize(
    ("old", "new", "left"),
    [
        ("a;\n", "    /* CVE-2020-1:\n     * overflow */\n    b;\n", "    b;\n"),
        ("a; // old\r\n", "b; // old\r\nc;  // new\r\n// new too\r\nd;", "b; // old\r\nc;\r\nd;"),
        ("", 'int/* x */a = f(1, /* y */ "/* z */");\n', 'int a = f(1, "/* z */");\n'),
        ("", "#define A \\\n    /* why */ \\\n    1\n", "#define A \\\n     \\\n    1\n"),
        ("/* a */ x; /* b */\n", "/* b */ y; /* a */\n", "/* b */ y; /* a */\n"),
        ("/* one\n   two */\n", "    /* one\n       two */\n", "    /* one\n       two */\n"),
        ("x; /* a */\ny; /* b */\n", "x; /* a */\ny; /* b */\nz; /* a */\n", "x; /* a */\ny; /* b */\nz;\n"),
        ("", "/* a */ /* b */\nx; /* caf\xe9 */", "\nx;"),
    ],
)
def test_the_comments_that_a_fix_adds_leave_no_trace(old, new, left):
    assert without_new_comments(old.encode("latin-1"), new.encode("latin-1")) == left.encode("latin-1")


PIECES = st.lists(st.sampled_from(["a", " ", "\n", "\r\n", "/* x */", "/* y\n */", "// z\n", '"//"', ";", "\t"]))


@given(PIECES, PIECES)
def test_taking_comments_out_changes_no_token(old, new):
    old, new = "".join(old), "".join(new)
    left = without_new_comments(old.encode(), new.encode()).decode()
    assert tokens(left) == tokens(new)
    assert all(left.count(comment) == min(old.count(comment), new.count(comment)) for comment in ("x */", "// z"))
