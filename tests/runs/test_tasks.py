"""A task is one folder, and an option one declaration."""

import ast
import inspect
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import vuleval
from tests import own
from tests.commands import Result
from vuleval.cli.main import cli
from vuleval.runs.sweeps.files import AXES
from vuleval.tasks.registry import all_tasks, run_options

PACKAGE = Path(vuleval.__file__).parent

# Runs each command line, and then `evaluate`, in one process.
SCRIPT = """
import dataclasses, json, shlex, sys, vuleval
from tests.commands import Workspace

workspace = Workspace(sys.argv[1])
workspace.baselines = True
results = [dataclasses.asdict(workspace.attempt(*shlex.split(line))) for line in sys.argv[2:]]
dataset = vuleval.load_dataset(workspace=workspace.path)
scores = vuleval.evaluate("always", dataset, task="fix", split="none", scope="hinted", most_lines=6)
print(json.dumps([results, scores["run"][0]]))
"""


def test_a_task_of_fixes_is_one_new_folder(study, tmp_path):
    copy = tmp_path / "copy"
    for folder in (PACKAGE, PACKAGE.with_name("configs")):
        shutil.copytree(folder, copy / folder.name)
    (folder := copy / "vuleval" / "tasks" / "fixes").mkdir()
    (folder / "__init__.py").touch()
    shutil.copy(Path(__file__).with_name("fix_task.py"), folder / "task.py")
    sweep = tmp_path / "s.toml"
    sweep.write_text('[[runs]]\ntask = ["fix", "function"]\nmethod = "coin"\nsplit = "none"\nmost_lines = [9, 99]')
    earlier = study.run("-m", "coin", "--split", "none").name
    commands = {
        "run": "run --task fix -m always --split none --scope hinted --most-lines 6 --json",
        "compare": "compare always never",
        "help": "run --help",
        "old": "run -m coin --split none",
        "misplaced": "run -m coin --most-lines 5",
        "foreign": "run --task type -m coin --scope hinted",
        "sweep": f"sweep {sweep} --json",
    }
    environment = os.environ | {"PYTHONPATH": f"{copy}{os.pathsep}{Path(__file__).parents[2]}"}
    arguments = [sys.executable, "-c", SCRIPT, study.path, *commands.values()]
    done = subprocess.run(arguments, cwd=copy, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results, evaluated = json.loads(done.stdout)
    said = {name: Result(**result) for name, result in zip(commands, results, strict=True)}

    vulnerable = study.table("functions").merge(study.table("splits/none")).query("label == 1")
    hits = (vulnerable.code.str.count("\n") < 6).groupby(vulnerable.fix_id).any()
    scores = {row["method"]: row for row in said["run"].json if row["metric"] == "net_recall"}
    assert 0 < hits.mean() < 1
    assert (scores["always"]["value"], scores["always"]["n"]) == (pytest.approx(hits.mean()), len(hits))
    assert (scores["never"]["value"], scores["always"]["run"]) == (0, evaluated)
    assert own.summary(study.results / "runs" / evaluated)["command"].endswith("--scope hinted --most-lines 6")
    assert "leads in net_recall" in said["compare"].out
    assert "find each fix" in said["help"].out and "--most-lines N" in said["help"].out
    assert f"run: cache hit, {earlier}" in said["old"].err
    assert "--most-lines belongs to --task fix" in said["misplaced"].error
    assert "unknown scope 'hinted'" in said["foreign"].error
    asked = [(row["task"], row.get("most_lines")) for row in said["sweep"].json["runs"] if not row["baseline"]]
    assert asked == [("fix", 9), ("fix", 99), ("function", None)]
    report = (study.results / "report.md").read_text()
    assert "## Fixes found" in report and "Net recall" in report


def names_tested(source):
    """The lines that compare something called a task with a text, or that list several tasks."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            parts = [part for side in sides for part in getattr(side, "elts", [side])]
            named = any(getattr(part, "value", 0) in [*all_tasks()] for part in parts)
            if named and "task" in ast.unparse(node).lower():
                yield node.lineno
        items = getattr(node, "keys", None) or getattr(node, "elts", ())
        is_tool_of_a_model = "'type': 'function', 'function':" in ast.unparse(node) if items else False
        if (
            not is_tool_of_a_model
            and len({getattr(item, "value", None) for item in items} & {"function", "dependency", "type"}) > 1
        ):
            yield node.lineno


def test_no_code_outside_the_tasks_tests_their_names():
    for line in ('plan.task == "repo"', 'row["task"] not in ("type", x)', '{"function": 1, "dependency": 2}'):
        assert list(names_tested(line))
    files = [path for path in PACKAGE.rglob("*.py") if not path.is_relative_to(PACKAGE / "tasks")]
    assert [(path, line) for path in files for line in names_tested(path.read_text())] == []


def test_each_option_is_a_flag_an_argument_and_an_axis():
    flags = {flag for parameter in cli.commands["run"].params for flag in parameter.opts}
    arguments = inspect.signature(vuleval.evaluate).parameters
    assert {"trials", "pairs", "perturb", "train_on", "views", "max_cost"} < arguments.keys()
    for option in run_options().values():
        assert option.flag in flags
        assert arguments[option.keyword].default == option.default
        assert (option.name in AXES) == (option.name != "max_cost")


def test_python_the_flags_a_sweep_and_the_repeat_command_make_one_run(study, tmp_path):
    study("collect", "synthetic:", "--limit", "30", "-d", "other")
    options = {"task": "repo", "split": "random", "protocol": "paper", "retriever": "bm25", "k": 2, "seed": 3}
    options |= {"limit": 20, "train_limit": 90, "train_on": "other:random", "trials": 2, "pairs": True, "perturb": True}
    flags = "--task repo --split random --protocol paper --retriever bm25 -k 2 --seed 3 --limit 20 --train-limit 90"
    flags += " --train-on other:random --trials 2 --pairs --perturb -d default"
    lines = [f"{name} = {json.dumps(value)}" for name, value in options.items()]
    (tmp_path / "s.toml").write_text("\n".join(['baselines = false\n[[runs]]\nmethod = "length"', *lines]))

    run = study.run("-m", "length", *flags.split())
    summary = own.summary(run)

    assert {name: summary[name] for name in options} == options
    assert study.run(*shlex.split(summary["command"])[2:]) == run
    swept = study("sweep", tmp_path / "s.toml", "-d", "default", "--json").json["runs"]
    assert [row["run"] for row in swept] == [run.name]
    dataset = vuleval.load_dataset("default", workspace=study.path)
    assert set(vuleval.evaluate("length", dataset, max_cost=1, **options)["run"]) == {run.name}
