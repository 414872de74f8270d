"""Each command's output, and its one line for bad input."""

import os
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from tests.commands import Workspace
from vuleval import load_dataset

SCORE_COLUMNS = "run task method checkpoint stand_in split protocol context retriever k seed group n positives metric"


def test_the_demo_runs_four_tasks_and_says_that_it_is_synthetic(tmp_path):
    workspace = Workspace(tmp_path, "demo")
    rows = workspace("demo", "--json").json
    assert {row["task"] for row in rows} == {"function", "dependency", "repo", "scan"}
    # It finds most flaws, and flags as many once they are fixed.
    own = [row for row in rows if (row["task"], row["method"], row["group"]) == ("scan", "tfidf", "all")]
    assert [row["value"] for row in own if row["metric"] in ("net_recall", "recall")] == [0, 0.75]
    assert all("synthetic data" in row["notes"] for row in rows)
    assert all("synthetic projects" in (workspace.results / name).read_text() for name in ("report.md", "report.html"))
    stored = pd.read_parquet(workspace.results / "scores.parquet")
    assert list(stored.columns)[:18] == [*SCORE_COLUMNS.split(), "value", "low", "high"]
    assert len(stored) == len(rows) == len(workspace("score", "--json").json)


def test_a_dataset_is_chosen_by_name_when_there_are_several(workspace):
    assert "Run 'vuleval collect' first" in workspace.attempt("slice").error
    workspace("collect", "synthetic:", "--limit", 1, "-d", "demo")
    workspace("-d", "mine", "collect", "synthetic:", "--limit", 2)
    assert workspace("slice", "--json").json["dataset"] == "mine"
    workspace("-d", "other", "collect", "synthetic:", "--limit", 1)
    assert "Pick one with -d: demo, mine, other" in workspace.attempt("slice").error
    workspace("collect", "synthetic:", "--limit", 3)
    assert workspace("slice", "--json").json["dataset"] == load_dataset(workspace=workspace.path).name == "default"
    assert workspace("slice", "-d", "mine", "--json").json["fixes"] == 2


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("run --method tfdif", 2, "Did you mean 'tfidf'?"),
        ("run --method bm25", 2, "'bm25' is a retriever"),
        ("run --task repo --method tfidf --retriever jacard", 2, "Did you mean 'jaccard'?"),
        ("run --method tfidf --set cc=1", 2, "unknown parameter 'cc'"),
        ("run --method tfidf --set c=high", 2, "expected a value like 1.0"),
        ("run --method tfidf --set c", 2, "KEY=VALUE"),
        ("run --method tfidf --split none", 2, "no training part"),
        ("run --method tfidf -k 3", 2, "belongs to --task repo"),
        ("run --method tfidf --train-limit 1", 1, "the training part has only vulnerable functions"),
        ("split --dates 2020-01-01", 2, "give two dates"),
        ("split --by random --dates 2020-01-01,2021-01-01", 2, "belongs to --by time"),
        ("slice -d ../other", 2, "unknown dataset"),
        ("collect synthetic: -d ../other", 2, "cannot name a dataset"),
        ("collect absent.csv", 1, "absent.csv: no such file"),
        ("show zzz", 1, "no function has the id or name"),
    ],
)
def test_bad_input_gets_one_line(study, arguments, code, words):
    result = study.attempt(*arguments.split())
    assert result.code == code
    assert words in result.error


def test_a_missing_program_or_extra_is_named_with_its_remedy(study, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: None if name in ("flawfinder", "cflow") else name)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert "apt-get install flawfinder" in study.attempt("run", "--method", "flawfinder").error
    assert 'pip install ".[torch]"' in study.attempt("run", "--method", "codet5").error
    available = {card["name"]: card["available"] for card in study("methods", "--json").json}
    assert (available["flawfinder"], available["codet5"], available["tfidf"]) == (False, False, True)


def test_a_test_part_of_one_class_warns_and_leaves_scores_undefined(study):
    result = study("run", "--method", "always", "--limit", 1)
    assert "the test part has only vulnerable functions" in result.err
    assert "n/a under MCC, Trusted MCC, PR AUC: no function is safe." in result.out


def test_one_method_failing_does_not_stop_the_others(study):
    result = study.attempt("run", "--method", "tfidf", "always,never", "--train-limit", 1, "--json")
    assert result.code == 1
    assert {row["method"] for row in result.json} == {"always", "never"}


def test_show(study):
    folder = study.run("--method", "coin")
    tested = pd.read_parquet(folder / "predictions.parquet").merge(study.table("functions"))
    function = next(row for row in tested.itertuples() if len(row.changed_lines))
    found = study("show", function.function_id[:10], "--json").json
    assert (found["code"], found["parts"]) == (function.code, {"time": "test"})
    assert [(row["run"], row["predicted"]) for row in found["verdicts"]] == [(folder.name, function.predicted)]
    shown = study("show", function.function_id).out
    assert f"{function.changed_lines[0]} * " in shown
    assert all(words in shown for words in ("(synthetic)", "The fix:", found["dependencies"][0]["name"], folder.name))


def test_doctor(workspace):
    checks = {check["name"]: check["ok"] for check in workspace("doctor", "--json").json}
    assert checks["git"]
    assert checks["builtin engine"]


def test_ctrl_c_leaves_no_half_written_table(workspace, project):
    many = "".join(f"int f{n}(int a) {{ return f{n + 1}(a) + {n}; }}\n" for n in range(3000))
    commits = [project.commit({f"a{n % 2}.c": many + f"int g(void) {{ return {n}; }}\n"}) for n in range(12)]
    workspace.collect(project, *commits[2:])
    command = [sys.executable, "-m", "vuleval", "-w", workspace.path, "deps"]
    # Tests that were started in the background ignore Ctrl-C, and would pass that on.
    heeding = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **heeding) as process:
        while process.poll() is None and not (workspace.data / ".cache" / "shards").exists():
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGINT)
        said = process.stderr.read()
    assert process.returncode == 130
    assert "Traceback" not in said
    assert not (workspace.data / "dependencies.parquet").exists()
    assert len(workspace.table("fixes")) == 10
    assert workspace("slice", "--json").json["vulnerable"] == 10
