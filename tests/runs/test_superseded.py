"""Results that newer code or newer data have overtaken say so, and scores that are likely wrong get a warning."""

import sys

import pandas as pd
import pytest

import vuleval
from tests import own
from tests.own import write
from tests.report.studies import answers, imported

folder = own.folder
pytestmark = pytest.mark.usefixtures("folder", "undrawn")
PERFECT = "def f(code): return int(code.split('[')[1].split(']')[0]) % 4 == 0"
WORSE = PERFECT.replace("% 4", "% 2")
MINE = "-m", "py:mine:f", "--split", "none"


def superseded(workspace):
    workspace("score")
    scores = pd.read_parquet(workspace.results / "scores.parquet")
    return set(scores[scores["superseded"]]["run"])


def supply(workspace, name, *options, **columns):
    pd.DataFrame(columns).to_csv("mine.csv")
    return workspace("score", "--predictions", "mine.csv", "--name", name, "--split", "none", *options)


def test_old_code_is_marked_and_never_crowned_until_it_is_back(workspace):
    function = imported(workspace).index[0]
    write("mine.py", PERFECT)
    old = workspace.run(*MINE).name
    write("mine.py", WORSE)
    new = workspace.run(*MINE).name
    assert superseded(workspace) == {old}
    for command in (["score"], ["report"], ["show", function], ["compare", old, "py:mine:f"]):
        assert f"superseded by {new}" in workspace(*command).out
    assert "MCC 57.74" in answers(workspace)[0]
    assert "near-perfect" not in (workspace.results / "report.md").read_text()
    assert workspace("compare", "py:mine:f", old, "--json").json[0]["first"] == new

    write("mine.py", PERFECT)
    assert f"cache hit, {old}" in workspace("run", *MINE).err
    assert superseded(workspace) == {new}
    workspace("report")
    assert "MCC 100.00" in answers(workspace)[0]


def test_another_setting_or_a_failed_run_supersedes_nothing(study):
    write("mine.py", "def f(code): return 0.6")
    settings = [], ["--seed", 1], ["--set", "threshold=0.7"], ["--task", "repo"], ["--task", "repo", "-k", 1]
    for options in (*settings, ["--pairs"], ["--limit", 10]):
        study.run("-m", "py:mine:f", *options)
    write("mine.py", "def f(code): return 1 / 0")
    assert "has no scores" in study.attempt("run", "-m", "py:mine:f").error
    assert superseded(study) == set()


@pytest.mark.parametrize("other", [["--seed", 1], ["--set", "threshold=0.7"], ["--task", "repo"]])
def test_an_edit_supersedes_the_old_code_in_settings_that_are_not_run_again(study, other):
    write("mine.py", "def f(code): return 0.6")
    old = {study.run("-m", "py:mine:f", *options).name for options in ([], other)}
    write("mine.py", "def f(code): return 0.25")
    new = study.run("-m", "py:mine:f").name
    assert superseded(study) == old
    write("mine.py", "def f(code): return 0.6")
    study.run("-m", "py:mine:f", *other)
    study.run("-m", "py:mine:f")
    assert superseded(study) == {new}


def test_new_weights_supersede_the_old_ones_other_seeds(study):
    write("mine.py", "def f(code): return float(open('weight.txt').read())")
    write("weight.txt", "0.6")
    old = study.run("-m", "py:mine:f", "--seed", 1).name
    write("weight.txt", "0.25")
    study.run("-m", "py:mine:f")
    assert superseded(study) == {old}


@pytest.mark.parametrize(
    ("script", "model", "path"),
    [
        ("wrap.py", "src/model.py", "os.path.join(os.path.dirname(__file__), 'src')"),
        ("bin/wrap.py", "lib/py/model.py", "str(pathlib.Path(__file__).parents[1] / 'lib' / 'py')"),
    ],
)
def test_an_edit_to_what_a_script_imports_from_another_folder_supersedes_its_run(study, script, model, path):
    write(script, f"import os, pathlib, sys\nplace = {path}\nsys.path.insert(0, place)\nimport model")
    runs = []
    for score, options in ((0.75, ["--set", "threshold=0.7"]), (0.75, []), (0.1, [])):
        write(model, f"""print('{{"score": {score}}}')""")
        runs.append(study.run("-m", f"cmd:{sys.executable} {script} {{file}}", "--limit", 2, *options))
    assert set(pd.read_parquet(runs[2] / "predictions.parquet")["score"]) == {0.1}
    assert superseded(study) == {runs[0].name, runs[1].name}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_seeds_of_an_object_stand_side_by_side(study):
    dataset = vuleval.load_dataset(workspace=study.path)
    for seed in (0, 1):
        vuleval.evaluate(lambda code: "[" in code, dataset, name="cell", seed=seed)
    assert superseded(study) == set()


def test_an_edit_to_a_card_supersedes_its_run(study):
    write("mine.py", "def f(code): return 0.6")
    runs = []
    for threshold in (0.5, 0.7):
        write("card.toml", f'name = "a"\nentry = "py:mine:f"\n[params]\nthreshold = {threshold}')
        runs.append(study.run("-m", "card.toml").name)
    assert superseded(study) == {runs[0]}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_cell_that_runs_twice_leaves_one_run_to_compare(study):
    dataset = vuleval.load_dataset(workspace=study.path)
    first, second = (vuleval.evaluate(lambda code: "[" in code, dataset, name="cell")["run"][0] for _ in range(2))
    study.run("-m", "coin")
    assert study("compare", "cell", "coin", "--json").json[0]["first"] == second
    assert superseded(study) == {first}


def test_a_new_file_supersedes_its_namesake_but_a_new_threshold_does_not(workspace):
    labels = imported(workspace)["label"]
    first = supply(workspace, "mine", "--json", predicted=labels).json[0]["run"]
    second = supply(workspace, "mine", "--json", predicted=1 - labels).json[0]["run"]
    assert workspace("compare", "mine", "never", "--json").json[0]["first"] == second
    for threshold in (0.3, 0.7):
        supply(workspace, "mine", "--threshold", threshold, score=labels / 2)
    assert superseded(workspace) == {first}


def test_the_terminal_marks_tables_on_earlier_data_and_no_others(workspace):
    def marked(*command):
        return ["earlier state" in line for line in workspace(*command).out.splitlines() if line.startswith("Function")]

    workspace("collect", "synthetic:", "--limit", 25)
    old = workspace.run("-m", "coin").name
    workspace("collect", "synthetic:")
    assert marked("score") == marked("report") == [True]
    assert "earlier state" in workspace("compare", old, old).out
    for options in ([], ["--limit", 10], ["--labels", "trusted"], ["--split", "random"]):
        workspace.run("-m", "coin", *options)
    assert marked("score").count(True) == 1
    assert marked("report") == [False]
    workspace("split", "--by", "random", "--seed", 7)
    assert marked("score").count(True) == 2


def test_scores_that_no_threshold_turns_into_the_verdicts_are_warned_of(workspace):
    labels = imported(workspace)["label"].sort_values()
    # 300 safe functions, of which the last 100 raise an alarm, and 100 vulnerable ones.
    chance = pd.Series([0.1] * 200 + [0.6] * 100 + [0.8] * 100, labels.index)
    alarms = chance >= 0.5
    assert "no threshold" not in supply(workspace, "fine", predicted=alarms, score=chance).out
    assert "differs on 50% of" in supply(workspace, "sure", predicted=alarms, score=chance.where(alarms, 0.9)).out
    assert "differs on 25% of" in supply(workspace, "tied", "--json", predicted=alarms, score=labels).err
    workspace("report")
    assert (workspace.results / "report.md").read_text().count("no threshold") == 2


def test_a_near_perfect_score_is_doubted_on_real_data_alone(workspace, study):
    labels = imported(workspace)["label"]
    assert "near-perfect" in supply(workspace, "leaky", predicted=labels.where(labels.index != labels.index[0], 0)).out
    assert "rarely right: ranked" in supply(workspace, "ranked", "--threshold", 2, "--json", score=labels).err
    workspace("report")
    for name in ("report.md", "report.html"):
        assert "usual causes" in (workspace.results / name).read_text().partition("Which method is best?")[0]
    write("mine.py", PERFECT)
    with pytest.warns(UserWarning, match="near-perfect"):
        vuleval.evaluate("py:mine:f", vuleval.load_dataset(workspace=workspace.path), split="none")
    perfect = supply(study, "perfect", predicted=study.table("functions").set_index("function_id")["label"]).out
    assert "100.00" in perfect and "near-perfect" not in perfect
