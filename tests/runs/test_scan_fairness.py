"""A method that cannot see the fix earns no net recall, whatever the fix does and however the method fails."""

import json
import socket
import sys

import pytest

from tests import own
from tests.own import summary, write
from tests.runs.scanning import CHECK, flawed_project, function, scan, table, values
from tests.support import needs_bubblewrap, needs_program
from vuleval.core.resources import user_cache_dir
from vuleval.system.git.clones import clones_root

folder = own.folder
pytestmark = pytest.mark.usefixtures("folder")
PAIRED = "net_recall", "recall", "recall_fixed"
SAY = """say() { printf '{"path": "%s", "line": %s}\\n' "$1" "$2"; }"""
GREP = """flag() { grep -rn "$@" | awk -F: '{ printf "{\\"path\\": \\"%s\\", \\"line\\": %s}\\n", $1, $2 }'; }"""
KNOWS = 'for file in $(grep -L "n > 8" src/*.c); do say $file 14; done'


def program(body):
    write("scanner", f"#!/bin/sh\n{SAY}\n{GREP}\n{body}\n", executable=True)
    return "cmd:./scanner {tree}"


def one_fix(workspace, project, before, after):
    project.commit(before)
    workspace.collect(project, project.commit(after))


def test_a_program_that_floods_guesses_or_reads_the_longest_cannot_be_told_from_nothing(study):
    coin = """grep -rn '^{' | awk -F: -v seed=$(find . -type f | sort | xargs cat | cksum | cut -c1-8) '
        BEGIN { srand(seed) } rand() < 0.5 { printf "{\\"path\\": \\"%s\\", \\"line\\": %s}\\n", $1, $2 }'"""
    longest = """find . -name '*.c' | xargs awk '/^{/ { first = FNR }
        /^}/ { printf "{\\"path\\": \\"%s\\", \\"line\\": %d, \\"score\\": %d}\\n", FILENAME, FNR, FNR - first }'"""
    for body in ("flag .", coin, longest):
        _, scores = scan(study, program(body), "--budget-lines", 60, "--limit", 30, "--isolate", "off")
        assert scores["net_recall"]["low"] < 0 < scores["net_recall"]["high"]
        assert 0 < scores["recall"]["value"] < 1 == scores["coverage"]["value"]


def test_a_crash_on_the_fixed_tree_earns_nothing(workspace, project):
    flawed_project(workspace, project)
    # Only the last fixed tree has all six checks.
    run, scores = scan(workspace, program(f'[ $(grep -l "n > 8" src/*.c | wc -l) = 6 ] && exit 3\n{KNOWS}'))
    assert values(scores, *PAIRED, "coverage") == pytest.approx((5 / 6, 1, 1 / 6, 11 / 12))
    assert table(run, "scans").query("status != 'ok'")[["side", "status"]].values.tolist() == [["after", "crash"]]
    often = program(f'grep -q "n > 8" src/4.c && exit 3\n{KNOWS}')
    assert "has no scores" in workspace.attempt("run", "--task", "scan", "--split", "none", "-m", often).error


@needs_bubblewrap
def test_an_isolated_scan_finds_no_workspace_clone_cache_or_server(workspace, project, monkeypatch, tmp_path):
    monkeypatch.setenv("VULEVAL_CLONES", str(tmp_path / "clones"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    flawed_project(workspace, project, fixes=1)
    places = {"workspace": workspace.data / "fixes.parquet", "project": project.path / ".git/HEAD"}
    places |= {"clone": clones_root() / "host/a/b.git/HEAD", "cache": user_cache_dir() / "kept"}
    for name in ("clone", "cache"):
        write(places[name], "text")
    with socket.create_server(("127.0.0.1", 0)) as server:
        write(
            "looks.py",
            f"""import json, os, socket
found = [name for name, path in { {name: str(path) for name, path in places.items()} }.items() if os.path.exists(path)]
found += ["server"] * (not socket.socket().connect_ex({server.getsockname()}))
print(json.dumps([dict(path=name) for name in ["ran", *found]]))""",
        )
        seen = [
            set(table(scan(workspace, f"cmd:'{sys.executable}' looks.py {{tree}}", *more)[0], "findings").path)
            for more in ((), ("--set", "network=true"), ("--isolate", "off"))
        ]
    assert seen == [{"ran"}, {"ran", "server"}, {"ran", "server", *places}]


@pytest.mark.parametrize("home", ["a.c", "new.c"])
def test_an_alarm_that_moves_into_a_new_function_has_not_gone(workspace, project, home):
    flaw = function("flaw", 12, True)
    after = {"a.c": flaw.replace("strcpy(to, from)", "copy(n)"), "z.c": function("unrelated", 9)}
    after[home] = after.get(home, "") + function("copy", 5, True, True)
    one_fix(workspace, project, {"a.c": flaw}, after)
    run, scores = scan(workspace, program("flag strcpy"))
    assert values(scores, *PAIRED) == (0, 1, 1)
    assert sorted(table(run, "targets").query("side == 'after'").name) == ["copy", "flaw"]


def test_a_renamed_file_keeps_its_order_of_ties_and_its_neighbours(workspace, project):
    def text(mended):
        caller = function("caller", 6, True).replace("n += caller_0;", "flaw(n);")
        return "".join(function(f"safe{at}") for at in range(8)) + function("flaw", mended=mended) + caller

    one_fix(workspace, project, {"a.c": text(False)}, {"a.c": None, "b.c": text(True)})
    found = table(scan(workspace, "always")[0], "findings")
    before, after = (list(found[found.side == side].function) for side in ("before", "after"))
    assert before == after and len(before) == 10
    assert values(scan(workspace, program("flag strcpy"))[1], "recall_near", "net_recall_near") == (1, 0)


def test_neither_a_deleted_callee_nor_a_trace_from_outside_the_tree_is_near(workspace, project):
    calling = function("flaw", 12).replace("n += flaw_0;", "helper(n);")
    one_fix(workspace, project, {"a.c": calling + function("helper", 6, True)}, {"a.c": function("flaw", 12)})
    outside = json.dumps({"path": "../other.c", "line": 3, "trace": ["a.c:3"]})
    run, scores = scan(workspace, program(f"flag strcpy; echo '{outside}'"))
    assert values(scores, "recall_near", "net_recall_near") == (0, 0)
    assert table(run, "findings").match.isna().tolist() == [True] * 3


def test_a_comment_that_moves_to_another_file_is_not_one_that_the_fix_adds(workspace, project):
    old = function("flaw", 12).replace("{\n", "{ /* FIXME */\n")
    new = old.replace("*/\n", f"*/\n{CHECK} /* an overflow */\n")
    rest = function("stays", 30), function("other", 30)
    one_fix(workspace, project, {"a.c": old + rest[0], "b.c": rest[1]}, {"a.c": rest[0], "b.c": rest[1] + new})
    run, scores = scan(workspace, program("flag -e FIXME -e overflow"))
    assert values(scores, *PAIRED) == (0, 1, 1)
    assert len(table(run, "findings")) == 2


def test_a_line_that_two_functions_share(workspace, project):
    other = "void other(void) { gets(s); }"
    texts = [f"void flaw(int n) {{ n++;{CHECK * mended}}} {other}\n" for mended in (False, True)]
    one_fix(workspace, project, {"a.c": texts[0]}, {"a.c": texts[1].replace("} void", "}\nvoid")})
    write("judges.py", "def other(code):\n    return 'gets' in code\ndef flaw(code):\n    return 'n++' in code")
    assert values(scan(workspace, "py:judges:other")[1], *PAIRED) == (0, 0, 0)
    assert values(scan(workspace, "py:judges:flaw")[1], *PAIRED) == (0, 1, 1)
    assert values(scan(workspace, program("flag n++"))[1], *PAIRED) == (0, 1, 1)


def test_a_kept_answer_still_says_which_files_were_not_analysed(workspace, project, folder):
    one_fix(workspace, project, {"a.c": function("flaw", 6, True)}, {"a.c": function("flaw", 6, True, True)})
    place = {"physicalLocation": {"artifactLocation": {"uri": "a.c"}}}
    notices = [{"toolExecutionNotifications": [{"level": "error", "locations": [place]}]}]
    failed = json.dumps({"runs": [{"results": [], "invocations": notices}]})
    method = program(f"echo >> '{folder}/calls'; grep -q 'n > 8' a.c && echo '{failed}' || say a.c 3")
    for budget in (100, 200):
        _, scores = scan(workspace, method, "--isolate", "off", "--budget-lines", budget)
        assert values(scores, *PAIRED, "coverage") == (0, 1, 1, 0.5)
    assert (folder / "calls").read_text() == "\n" * 2


@pytest.mark.parametrize("scope", ["tree", "files"])
def test_a_fix_that_moves_its_function_among_the_tests_is_left_out(workspace, project, scope):
    project.commit(
        {"a.c": function("moves", 6, True), "b.c": function("flaw", 6, True), "tests/t.c": function("t", 40)}
    )
    moved = project.commit({"a.c": None, "tests/t.c": function("t", 40) + function("moves", 6, True, True)})
    workspace.collect(project, moved, project.commit({"b.c": function("flaw", 6, True, True)}))
    workspace("slice", "--include-tests")
    method = program("flag strcpy") + " {files}" * (scope == "files")
    _, scores = scan(workspace, method, "--scope", scope)
    assert (scores["recall"]["n"], *values(scores, *PAIRED)) == (1, 0, 1, 1)
    assert "1 fix without a target left out" in scores["recall"]["notes"]


@needs_program("cppcheck")
def test_only_files_that_could_hide_a_finding_count_as_having_no_verdict(workspace, project):
    rest = {"a.h": "int a(void);\n", "b.h": "#define B 1\n", "off.c": f"#if 0\n#else\n{function('f')}#endif\n"}
    rest["broken.c"] = "void g(int n)\n{\n    if n) ( else;\n}\n"
    one_fix(workspace, project, rest | {"a.c": function("flaw")}, {"a.c": function("flaw", mended=True)})
    assert "no verdict on 1 of 4 files" in summary(scan(workspace, "cppcheck")[0])["notes"]


def test_the_two_sides_of_a_training_cutoff_are_scored_apart(workspace, project):
    flawed_project(workspace, project, fixes=3)
    program(f"{KNOWS}; say src/0.c 14")
    # The fixes date from 3, 4 and 5 January, and the alarm of the first one stays.
    write("mine.toml", 'name = "mine"\nentry = "cmd:./scanner {tree}"\ntraining_cutoff = "2020-01-04"')
    _, scores = scan(workspace, "mine.toml")
    sides = [scores[f"cutoff={side}", "net_recall"] for side in ("before", "after")]
    assert [(row["n"], row["value"]) for row in sides] == [(2, 0.5), (1, 1)]
