"""Whole runs of the agent, in both tasks."""

import json
import os
import re
import subprocess
import sys
import threading

import pytest

from tests.agents import calls, script, submits, turn_of
from tests.llm import DROP
from tests.runs.scanning import table

TASKS = pytest.mark.parametrize("task", ["repo", "scan"])
PRICES = {"input_price": 10, "output_price": 10}


def _source(at, mended):
    check = "    /* The secret remedy. */\n    if (n > LIMIT) return;\n" * mended
    safe = f"void safe{at}(char *s)\n{{\n    fill(s, {at});\n}}\n"
    return f'#include "a.h"\n{safe}void flaw{at}(char *s, int n)\n{{\n{check}    fill(s, n + {at});\n}}\n'


@pytest.fixture
def planted(workspace, project, tmp_path):
    """Three functions hand an unchecked length to `fill`, each mended by a fix of its own."""
    (tmp_path / "outside.txt").write_text("The secret outside.")
    (project.path / "link.c").symlink_to(tmp_path / "outside.txt")
    (project.path / "up").symlink_to(tmp_path)
    header = "#define LIMIT 8\n/* <script>alert(1)</script> \x1b[2J */\n"
    shared = {"a.h": header, "fill.c": "void fill(char *s, int n)\n{\n    char b[8];\n    memcpy(b, s, n);\n}\n"}
    project.commit(shared | {f"{at}.c": _source(at, False) for at in range(3)})
    fixes = []
    for at in reversed(range(3)):
        fixes.append(project.commit({f"{at}.c": _source(at, True), "NEWS": f"The secret {at}."}, "The secret message"))
        project.commit({f"{at}.c": _source(at, False) + f"int count{at};\n", "NEWS": None})
    workspace.collect(project, *((commit, f"CVE-2020-100{at}") for at, commit in enumerate(fixes)))
    return workspace


def auditor(call):
    """It knows only what the tools tell it: who copies, who calls that, and which of those checks its length."""
    said = [each["content"] for each in call.body["messages"] if each["role"] == "tool"]
    if not said:
        return calls(("grep", {"pattern": r"\bmemcpy\("}), ("read", {"path": "a.h"}))
    if turn_of(call) == 1:
        return calls(("callers", {"name": said[0].partition(".c:")[0]}))
    if turn_of(call) == 2:
        return calls(*(("definition", {"name": name}) for name in re.findall(r"(?m)^  (\w+)", said[-1])))
    found = (re.search(r"(?s)in (\S+),.*\n(\d+): +fill\(s, n", text) for text in said[3:] if "LIMIT" not in text)
    return submits(*({"path": each[1], "line": int(each[2]), "score": 0.9} for each in found if each))


def command(server, task, *more, **params):
    return server.command("--task", task, *more, method="agent", **params)


@pytest.mark.parametrize(("task", "metric"), [("repo", "mcc"), ("scan", "net_recall")])
def test_a_model_finds_planted_flaws_and_its_transcripts_are_shown(planted, server, task, metric, undrawn):
    server.answer = auditor
    rows = planted(*command(server, task, "--json", **PRICES)).json
    scores = {row["metric"]: row["value"] for row in rows if row["group"] == "all"}
    assert (scores[metric], scores["coverage"]) == (1, 1)
    steps = table(planted.results / "runs" / rows[0]["run"], "transcripts")
    assert (steps.role == "assistant").sum() == len(server.calls) == 4 * (steps.role == "system").sum()
    assert steps.cost.sum() == pytest.approx(len(server.calls) * 105e-5)
    assert set(steps.tool.dropna()) == {"grep", "read", "callers", "definition", "submit"}
    functions = planted.table("functions")
    shown = planted("show", functions[functions.label == 1].function_id.iloc[0]).out
    assert 'callers {"name": "fill"}' in shown and "\\x1b[2J" in shown and "\x1b" not in shown
    planted("report")
    page = (planted.results / "report.html").read_text()
    assert "Turn 2, a call and its answer" in page and "&lt;script&gt;alert" in page and "<script>alert" not in page
    planted("report", "--cases", "0")
    assert "memcpy" not in (planted.results / "report.html").read_text()


@TASKS
def test_nothing_of_the_fix_or_outside_the_tree_reaches_the_model(planted, project, server, task, tmp_path):
    paths = ["link.c", "up/outside.txt", "../outside.txt", str(tmp_path / "outside.txt"), ".git/HEAD", "NEWS"]
    looks = [("read", {"path": path}) for path in paths] + [("grep", {"pattern": "secre[t]"}), ("list", {})]
    server.answer = script(calls(*looks), submits())
    planted(*command(server, task))
    sent = json.dumps([call.body for call in server.calls])
    ids = [*project.git("rev-list", "--all").split(), *planted.table("functions").function_id]
    assert not any(text in sent for text in ("secret", "CVE-", "refs/heads", *ids))
    if task == "scan":
        # These tools saw no changed file, so all six episodes were asked the same.
        assert len(server.calls) == 12 and len({json.dumps(call.body) for call in server.calls}) == 2


@TASKS
def test_a_kill_half_way_repeats_no_turn(planted, server, task):
    answered, lock, half_way, killed = [], threading.Lock(), threading.Semaphore(0), threading.Event()

    def answer(call):
        with lock:
            if len(answered) < 11 or killed.is_set():
                answered.append(call)
                return auditor(call)
        half_way.release()
        killed.wait(120)
        return DROP

    server.answer = answer
    words = command(server, task, concurrency=3)
    started = [sys.executable, "-m", "vuleval", "-w", planted.path, "-j", "1", *words]
    with subprocess.Popen(started, env=os.environ, stderr=subprocess.DEVNULL) as process:
        try:
            assert all(half_way.acquire(timeout=120) for _ in range(3))
        finally:
            process.kill()
    killed.set()
    steps = table(planted.run(*words[1:]), "transcripts")
    assert len(answered) == (steps.role == "assistant").sum() == 4 * (steps.role == "system").sum() > 11


@TASKS
def test_a_dry_run_bounds_the_cost_and_max_cost_holds(planted, server, task):
    server.answer = auditor
    params = PRICES | {"max_new_tokens": 100, "max_turns": 4, "concurrency": 1}
    (before,) = planted(*command(server, task, "--dry-run", "--json", **params)).json
    assert not server.calls and before["requests"] == 4 * before["samples"] and before["cached"] == 0
    assert "--max-cost" in planted.attempt(*command(server, task, "--max-cost", 0.08, **params)).error
    paid = len(server.calls)
    (between,) = planted(*command(server, task, "--dry-run", "--json", **params)).json
    assert 0 < paid * 105e-5 <= 0.08 and (between["cached"], between["requests"]) == (paid, before["requests"] - paid)
    planted(*command(server, task, **params))
    assert len(server.calls) == before["requests"]
    assert len(server.calls) * 105e-5 < before["likely_cost"] <= before["most_cost"]


def test_the_function_task_names_the_remedy(planted, server):
    assert "--task repo" in planted.attempt(*command(server, "function")).error


def test_it_scans_a_folder(workspace, server, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "a.c").write_text("void f(char *s)\n{\n    gets(s);\n}\n")
    server.answer = script(submits({"path": "a.c", "line": 3, "message": "Unbounded."}))
    changes = command(server, "scan")[5:-2]
    assert "Unbounded." in workspace("scan", tmp_path / "code", "--method", "agent", *changes).out
