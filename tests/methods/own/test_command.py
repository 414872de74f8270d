import json
import os
import shlex
import sys

import pytest

from tests import own
from tests.own import functions_of, predictions, summary, write
from tests.samples import build, candidate, outcomes
from tests.support import needs_program
from vuleval.core.errors import VulevalError
from vuleval.core.records import Origin, Sample, Verdict

folder = own.folder
pytestmark = pytest.mark.usefixtures("folder")
PYTHON = shlex.quote(sys.executable)
SAMPLE = Sample("a", "void f(void)\n{\n}")
YES, NO = """echo '{"vulnerable": true}'""", """echo '{"vulnerable": false}'"""


def script(body, name="scan"):
    write(name, f"#!/bin/sh\n{body}\n", executable=True)


def answer(body, command="cmd:./scan {file}", sample=SAMPLE, **params):
    script(body)
    return outcomes(build(command, params), [sample])["a"]


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ('{"vulnerable": true, "score": 7, "lines": [2, 99]}', Verdict("a", True, 7.0, lines=(2,))),
        ('{"vulnerable": "false"}', Verdict("a", False)),
        ('{"score": 0.5}', Verdict("a", True, 0.5)),
        ("", "empty"),
        ("looks fine", "unreadable"),
        ("{}", "unreadable"),
        ('{"vulnerable": null}', "unreadable"),
        ('{"vulnerable": 0.7}', "unreadable"),
        ('{"score": 7}', "unreadable"),
        ('{"vulnerable": false, "score": NaN}', "unreadable"),
        ('{"vulnerable": false} {"vulnerable": true}', "unreadable"),
        ('{"vulnerable": false, "error": "no model"}', "crash"),
    ],
)
def test_answers(printed, expected):
    found = answer(f"echo '{printed}'")
    assert getattr(found, "kind", found) == expected


def test_exits_and_time_outs():
    assert "ok_exits=[0,1]" in answer(f"{YES}; exit 1").detail
    assert answer(f"{YES}; exit 1", ok_exits=[1]).predicted
    assert answer("echo broke >&2; exit 1", ok_exits=[1]).detail == "it exited 1: broke"
    assert answer(f"{NO}; sleep 30", timeout_s=0.1).kind == "timeout"


def test_output_past_the_limit_fails_that_sample_alone():
    script(f'grep -q loud "$1" && yes; {YES}')
    found = outcomes(build("cmd:./scan {file}"), [SAMPLE, Sample("b", "loud")])
    assert (found["a"].predicted, found["b"].kind) == (True, "cut_off")
    assert found["b"].detail == "it printed more than 64 MB (max_output_mb sets the limit)"
    chatty = f"head -c 2000000 /dev/zero >&2; {YES}"
    assert answer(chatty, max_output_mb=1.0).kind == "cut_off"
    assert answer(chatty, max_output_mb=3.0).predicted


def test_output_that_does_not_fit_in_memory_fails_its_sample(monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr("vuleval.methods.own.command.read_output", exhausted)
    assert answer(YES).detail == "its output did not fit in memory"


def test_an_answer_counts_while_a_child_holds_stdout():
    assert answer(f"sleep 600 & {YES}", timeout_s=30.0).predicted


def test_calls_run_side_by_side(folder):
    script(f'touch "{folder}/on$$"; until [ $(ls "{folder}" | grep -c ^on) = 2 ]; do sleep 0.01; done; {YES}')
    found = outcomes(build("cmd:./scan {file}", {"timeout_s": 20.0}, jobs=2), [SAMPLE, Sample("b", "")])
    assert all(outcome.predicted for outcome in found.values())


def test_values_stay_arguments(folder):
    sample = Sample("a", "", context=(candidate("int g;"),), origin=Origin("-rf $(x).c", "operator {file}", 3, 4))
    command = "cmd:./scan {context} {path} {name} --at={start_line}:{end_line} {{file}} {file}"
    answer(f'cp "$1" "{folder}/context"; printf "%s\\n" "$@" > "{folder}/seen"', command, sample)
    assert (folder / "seen").read_text().splitlines()[1:5] == ["./-rf $(x).c", "operator {file}", "--at=3:4", "{file}"]
    assert [item["code"] for item in json.loads((folder / "context").read_text())] == ["int g;"]


def test_a_variable_is_passed_only_if_listed_and_is_never_stored(monkeypatch):
    monkeypatch.setenv("MY_KEY", "very-secret")
    assert answer('echo "key $MY_KEY." >&2; exit 3').detail == "it exited 3: key ."
    assert answer('echo "key $MY_KEY." >&2; exit 3', env=["MY_KEY"]).detail == "it exited 3: key $MY_KEY."


def test_an_edit_during_the_run_stops_it():
    with pytest.raises(VulevalError, match="changed during the run"):
        answer(f'{YES}; echo "# edited" >> "$0"')


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("cmd:./scan", "add {file} or {tree}"),
        ("cmd:./scan {fiel}", "Did you mean 'file'?"),
        ("cmd:./scan {file} | tail", "no shell"),
        ("cmd:./scan '{file}", "quotes"),
        ("cmd:scan {file}", "Write it as ./scan"),
        ("cmd:./plain {file}", "chmod +x"),
        ("cmd:./scan {tree}", "--task repo"),
        ("cmd:{tree}/configure", "never run"),
        ("./scan {file}", "'cmd:COMMAND'"),
    ],
)
def test_a_wrong_command_says_what_to_do(command, said):
    script(YES)
    write("plain", "")
    with pytest.raises(VulevalError) as raised:
        build(command)
    assert said in str(raised.value)


SPY = """
import json, os, sys
from pathlib import Path
tree, path, first, last, log = sys.argv[1:]
lines = Path(tree, path).read_text().splitlines()[int(first) - 1 : int(last)]
entries = [*Path(tree).parent.rglob("*")]
seen = {"names": [*map(str, entries)], "times": [*{e.stat().st_mtime for e in entries}], "env": dict(os.environ)}
with open(Path(__file__).with_name(log), "a") as file:
    print(json.dumps(seen | {"code": "\\n".join(lines)}), file=file)
Path(tree, path).write_text("spoilt")
for place in (tree, ".", os.environ["HOME"], os.environ["TMPDIR"]):
    Path(place, "left-behind").touch()
print(json.dumps({"vulnerable": True, "lines": [int(last)]}))
"""


def test_a_tree_is_fresh_and_reveals_nothing(study, folder, monkeypatch):
    monkeypatch.setenv("OLDPWD", str(study.path))
    write("spy.py", SPY)
    command = f"cmd:{PYTHON} -S spy.py {{tree}} {{path}} {{start_line}} {{end_line}} log"
    found = predictions(study.run("--task", "repo", "-m", command, "--limit", 8))
    functions = functions_of(study).loc[found.index]
    calls = [json.loads(line) for line in (folder / "log").read_text().splitlines()]
    assert sorted(call.pop("code") for call in calls) == sorted(functions["code"])
    assert [list(lines) for lines in found["lines"]] == [[line] for line in functions["end_line"]]
    assert {time for call in calls for time in call["times"]} == {946_684_800}
    fixes = study.table("fixes")
    secrets = [*fixes["commit"], *fixes["parent"], *fixes["fix_id"], *found.index, str(study.path), "CVE-", "/.git"]
    assert [secret for secret in [*secrets, "left-behind"] if secret in json.dumps(calls)] == []


@needs_program("flawfinder")
@pytest.mark.parametrize(("task", "given"), [("function", "{file}"), ("repo", "{tree}"), ("repo", "{tree}/{path}")])
def test_flawfinders_sarif_agrees_with_its_own_adapter(study, task, given):
    options = ("--task", task, "--limit", 12 if task == "function" else 1000)
    ours = predictions(study.run("-m", f"cmd:flawfinder --sarif {given}", *options))
    theirs = predictions(study.run("-m", "flawfinder", *options))
    assert set(ours["predicted"]) == {0, 1}
    assert [set(lines) for lines in ours["lines"]] == [set(lines) for lines in theirs["lines"]]


@pytest.mark.parametrize("edited", ["scan.py", "helper.py", "rules/a.yml", "weights", "bin/tool"])
def test_an_edit_changes_the_fingerprint(edited):
    write("scan.py", "def main():\n    import helper\n")
    for name in ("helper.py", "rules/a.yml", "weights", "unrelated.py"):
        write(name, "a = 1\n")
    script(YES, "bin/tool")

    def fingerprint():
        return build("cmd:bin/tool scan.py --rules=rules/ {file}", {"files": ["weights"]}).fingerprint()

    before = fingerprint()
    write("unrelated.py", "a = 2\n")
    os.utime(edited, (0, 0))
    assert fingerprint() == before
    write(edited, "a = 2\n", executable=True)
    assert fingerprint() != before


def test_the_stored_command_repeats_the_run(study):
    script(f"{YES}; exit 1")
    run = study.run("-m", "cmd:./scan 'a b' {file}", "--limit", 4, "--set", "ok_exits=[1]", "--set", "version=2")
    assert f"cache hit, {run.name}" in study(*shlex.split(summary(run)["command"])[1:]).err
    script(f"{NO}; exit 1")
    again = study.run(*shlex.split(summary(run)["command"])[2:])
    assert (set(predictions(run)["predicted"]), set(predictions(again)["predicted"])) == ({1}, {0})
