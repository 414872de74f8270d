"""Votes and stacks through the command line, and the names of runs."""

import io
import shlex
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import vuleval
from tests import own
from tests.importing import jsonl, numbered
from tests.llm import Status
from tests.own import summary, write

folder = own.folder
pytestmark = pytest.mark.usefixtures("folder")
PRICES = {"input_price": 100, "output_price": 200}
DETECTOR = """
def detect(code):
    with open("asked.txt", "a") as file:
        file.write(".")
    return len(code) > {}
"""


def rows(run, table="predictions"):
    return pd.read_parquet(run / f"{table}.parquet").set_index("function_id").sort_index()


def functions(study, split="time"):
    return study.table("functions").merge(study.table(f"splits/{split}")).set_index("function_id").sort_index()


def supply(study, name, values, *options, column="predicted"):
    values.dropna().rename(column).to_csv(f"{name}.csv")
    found = study("score", "--predictions", f"{name}.csv", "--name", name, *options, "--json").json
    return study.results / "runs" / found[0]["run"]


def content(run):
    return {path.name: path.read_bytes() for path in run.iterdir()}


def paid(study, server, *more, **params):
    server.answer = lambda call: f"VULNERABLE: {'YES' if 'memcpy' in call.query else 'NO'}"
    made = study.run(*server.command("--split", "time", *more, **params)[1:])
    study.run("-m", "length")
    server.calls.clear()
    return made


def test_a_vote_fails_only_where_a_failed_member_could_decide(study):
    ids = functions(study).query("part == 'test'").index[:8]
    ballots = ["111", "110", "100", "11-", "10-", "00-", "0--", "---"]
    for place, name in enumerate("abc"):
        supply(study, name, pd.Series([{"-": None}.get(each[place], each[place]) for each in ballots], ids))

    def verdicts(*more):
        found = rows(study.run("-m", "vote:a,b,c", *more)).loc[ids]
        assert (found.predicted.isna() == (found.status == "missing")).all()
        return "".join("-" if pd.isna(each) else str(int(each)) for each in found.predicted)

    assert verdicts() == "1101-0--"
    assert verdicts("--set", "needed=1") == "11111---"
    assert verdicts("--set", "needed=3") == "100-000-"
    assert not any(row["superseded"] or row["metric"] == "off_threshold" for row in study("score", "--json").json)


def test_it_is_cached_repeatable_and_outlives_the_split(study):
    study("split", "--by", "random")
    members = [study.run("-m", name, "--pairs", "--limit", 12) for name in ("tfidf", "length", "coin")]
    study("split", "--by", "random", "--seed", 7)
    made = study.run("-m", "vote:tfidf,length,coin")
    assert rows(made).predicted.tolist() == (sum(rows(each).predicted for each in members) >= 2).tolist()
    assert set(rows(made).variant) == {"original", "fixed"}
    for again in (["run", "-m", "vote:coin, length,tfidf"], shlex.split(summary(made)["command"])[1:]):
        assert f"cache hit, {made.name}" in study(*again).err
    assert study("compare", "vote", "tfidf", "--json").json[0]["n"] == 12
    assert "the dataset or its split has changed since coin-" in study.attempt("run", "-m", "stack:tfidf,coin").error


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["vote:length,coin"], "different samples"),
        (["stack:length,never"], "different samples"),
        (["vote:length"], "two runs or more"),
        (["vote"], "vote:RUN,RUN"),
        (["vote:length,length"], "twice"),
        (["vote:length,alwys"], "unknown run 'alwys'"),
        (["vote:length,jaccard"], "no yes or no"),
        (["vote:length,always", "--task", "scan"], "--task function or repo"),
        (["vote:length,always", "--limit", 5], "takes its sample from its members"),
        (["vote:length,always", "--trials", 2], "--trials fits no member"),
        (["vote:length,always", "--set", "needed=3"], "from 1 to 2"),
        (["stack:length,always", "--set", "c=3"], "unknown parameter 'c'"),
    ],
)
def test_refusals(study, words, message):
    study("run", "-m", "length", "always")
    study("run", "-m", "coin", "--limit", 5)
    study("run", "-m", "never", "--split", "random")
    if "jaccard" in words[0]:
        study("run", "--task", "dependency", "-m", "jaccard")
    assert message in study.attempt("run", "-m", *words).error
    assert not [*study.results.glob("runs/vote*"), *study.results.glob("runs/stack*")]


@pytest.mark.parametrize("gaps", [(1, 0.7), (7, 0.5)])
def test_a_stack_is_scikit_learns_and_no_test_label_changes_it(workspace, gaps):
    def stack(dataset, flipped):
        data = numbered(900, split=lambda n: ("train", "valid", "test")[n // 300], id=lambda n: n)
        data = [row | {"label": row["label"] ^ (flipped and row["split"] == "test")} for row in data]
        place = type(workspace)(workspace.path / dataset)
        place("import", "table", jsonl(workspace.path / f"{dataset}.jsonl", data))
        known = functions(place, "published")
        number = known.code.str.extract(r"(\d+)")[0].astype(int)
        random = np.random.default_rng(0)
        odds = pd.DataFrame(
            {n: gap * (number % 2 - 0.5) + random.normal(size=900)[number] for n, gap in enumerate(gaps)}
        )
        odds = odds.clip(odds[known.part == "valid"].min(), odds[known.part == "valid"].max(), axis=1)
        for name in odds:
            supply(place, f"m{name}", expit(odds[name]), column="score")
        return known, odds, place.run("-m", "stack:m0,m1")

    known, odds, made = stack("plain", False)
    valid, test = known.part == "valid", known.part == "test"
    # Both thresholds came from the validation part, so neither member's verdicts are read.
    theirs = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", tol=1e-9))
    expected = theirs.fit(odds[valid], known.label[valid]).decision_function(odds[test])
    assert logit(rows(made).score).tolist() == pytest.approx(expected, abs=1e-3)
    assert rows(made).predicted.tolist() == (rows(made).score >= summary(made)["threshold"]).tolist()
    other = stack("flipped", True)[2]
    assert sorted(zip(rows(other).score, rows(other).predicted, strict=True)) == pytest.approx(
        np.array(sorted(zip(rows(made).score, rows(made).predicted, strict=True)))
    )


def test_a_stack_fails_where_its_only_good_member_does(study):
    known = functions(study)
    lost = known.query("part == 'test'").groupby("label").head(1).index
    supply(study, "good", known.label.drop(lost))
    study("run", "-m", "never")
    found = rows(study.run("-m", "stack:good,never"))
    assert sorted(found.index[found.status != "ok"]) == sorted(lost)
    assert (found.predicted.drop(lost) == known.label[found.index].drop(lost)).all()
    supply(study, "short", known.query("part == 'test'").label)
    assert "a file that has rows for that part" in study.attempt("run", "-m", "stack:short,never").error


def test_a_member_judges_the_validation_part_once_and_its_run_stays(study, folder):
    write("mine.py", DETECTOR.format(300))
    member = study.run("-m", "py:mine:detect", "--name", "first")
    before, sizes = content(member), functions(study).part.value_counts()
    study("run", "-m", "length", "tfidf", "stack:first,length", "stack:first,tfidf")
    assert (folder / "asked.txt").stat().st_size == sizes["test"] + sizes["valid"]
    assert content(member) == before
    assert len(list(study.results.glob("runs/stack-*"))) == 2


def test_a_newer_member_supersedes_the_ensemble_and_an_edited_one_is_not_asked(study):
    write("mine.py", DETECTOR.format(300))
    member = study.run("-m", "py:mine:detect", "length")
    old = study.run("-m", "vote:py:mine:detect,length")
    write("mine.py", DETECTOR.format(20))
    assert f"have changed since {member.name}" in study.attempt("run", "-m", "stack:py:mine:detect,length").error
    study("run", "-m", "py:mine:detect", "vote:py:mine:detect,length")
    assert {row["run"] for row in study("score", "--json").json if row["superseded"]} == {member.name, old.name}


@pytest.mark.parametrize("allow", [["--yes"], ["--max-cost", 50, "--set", "input_price=1", "--set", "output_price=1"]])
def test_a_paid_member_says_its_cost_and_needs_leave(study, server, allow):
    paid(study, server, **PRICES)
    count = (functions(study).part == "valid").sum()
    refused = study.attempt("run", "-m", "stack:llm,length").error
    # A reply is 100 tokens in and 5 out.
    assert f"{count} requests, about ${count * 0.011:.3g}" in refused and "--yes" in refused
    assert study("run", "-m", "stack:llm,length", "--dry-run", "--json").json[0]["requests"] == count
    assert not server.calls
    study("run", "-m", "stack:llm,length", *allow)
    assert sum("```" in call.query for call in server.calls) == count
    study("clean")
    assert "cache hit" in study("run", "-m", "stack:llm,length").err


@pytest.mark.parametrize(("answer", "code"), [("y", 0), ("n", 1), ("", 1)])
def test_on_a_terminal_it_asks(study, server, monkeypatch, answer, code):
    paid(study, server)

    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdin", Terminal(f"{answer}\n"))
    monkeypatch.setattr("tests.commands.io", type("io", (), {"StringIO": Terminal}))
    result = study.attempt("run", "-m", "stack:llm,length")
    assert "at an unknown price. Go on?" in result.err
    assert (result.code, bool(server.calls)) == (code, not code)


def test_a_member_that_is_down_stops_the_stack_until_it_is_back(study, server):
    paid(study, server)
    working, server.answer = server.answer, lambda call: Status(500) if "```" in call.query else "OK"
    assert study.attempt("run", "-m", "stack:llm,length", "--yes", "--set", "retries=0").code == 1
    assert not list(study.results.glob("runs/stack*"))
    server.answer = working
    assert summary(study.run("-m", "stack:llm,length", "--yes"))["state"] == "finished"


def test_the_marks_of_members_reach_the_tables(study, server, undrawn):
    known = functions(study)
    copies = [{"code": code, "label": label} for code, label in zip(known.code, known.label, strict=True)]
    study("import", "table", jsonl(study.path / "copy.jsonl", copies), "-d", "copy")
    write("ours.toml", 'name = "ours"\nextends = "coin"\nreimplementation = true\n')
    here = ("-d", "default")
    study(*server.command(*here, "--split", "time", "--trials", 3, method="gpt-4"))
    study("run", *here, "-m", "ours.toml", "length", "--train-on", "copy:random")
    study("run", *here, "-m", "tfidf", "--task", "repo", "--context", "upper")
    for kind in ("vote", "stack"):
        row = study("run", *here, "-m", f"{kind}:gpt-4,ours,length,tfidf", "--yes", "--json").json[0]
        assert (row["stand_in"], row["context"], row["task"]) == (True, "upper", "repo")
    study("report", *here)
    page = (study.results / "report.md").read_text()
    assert page.count("the fix's context (oracle, stand-in, reimplementation, leak)") >= 2
    assert "vuleval run -d default --method stack:gpt-4-" in page


def test_a_sweep_and_evaluate_make_the_same_ensembles(study):
    text = '[[runs]]\nmethod = ["stack:length,coin", "length", "coin"]\nsplit = ["time", "random"]'
    write("s.toml", f"baselines = false\n{text}")

    def states(*more):
        return [row["state"] for row in study("sweep", "s.toml", "--json", *more).json["runs"]]

    assert (states("--dry-run"), states(), states("--dry-run")) == (["would run"] * 6, ["ran"] * 6, ["cached"] * 6)
    assert "fits several runs" in study.attempt("run", "-m", "stack:length,coin").error
    dataset = vuleval.load_dataset(workspace=study.path)
    scores = vuleval.evaluate("stack:length,coin", dataset, split="random", name="mix")
    assert (set(scores.split), set(scores.name)) == ({"random"}, {"mix"})
    assert len(list(study.results.glob("runs/stack-*"))) == 2


def test_a_name_serves_wherever_a_run_does_and_leaves_the_run_alone(study, undrawn):
    made = study.run("-m", "tfidf", "length")
    before = content(made)
    study("report")
    assert f"mine ({made.name})" in study("run", "-m", "tfidf", "--name", "mine").out
    assert content(made) == before
    assert f"mine ({made.name}) against length-" in study("compare", "mine", "length").out
    assert f"mine ({made.name})" in study("show", rows(made).index[0]).out
    assert "cache hit" not in study("report", "--vote", "mine,length").err.splitlines()[-1]
    page = (study.results / "report.md").read_text()
    assert "mine: tfidf" in page and "--name mine" in page
    moved = study("run", "-m", "vote:mine,length", "--name", "mine")
    assert f"has moved from {made.name} to vote-" in moved.err
    assert set(pd.read_parquet(study.results / "scores.parquet").dropna(subset="name").method) == {"vote"}


@pytest.mark.parametrize("words", [["a,b"], [""], ["length"], ["stack"], ["x", "never"], ["x", "--seed", "1,2"]])
def test_a_name_that_would_be_ambiguous_is_refused_before_any_work(study, words):
    result = study.attempt("run", "-m", "coin", "--name", *words)
    assert (result.code, "--name" in result.error, list(study.results.glob("runs/*"))) == (2, True, [])


def test_baselines_with_a_training_limit_neither_double_a_member_nor_stand_for_it(study, monkeypatch):
    monkeypatch.setattr("vuleval.runs.run._MOST_TRAINING_FUNCTIONS", 20)
    members = [study.run("-m", name).name for name in ("coin", "length")]
    study.baselines = True
    shown = study("run", "-m", "vote:length,coin", "--json").json
    assert {row["method"] for row in shown} == {"vote", "coin", "length", "tfidf", "always", "never"}
    assert len(list(study.results.glob("runs/length-*"))) == 1
    study("run", "-m", "coin")
    assert len(list(study.results.glob("runs/length-*"))) == 2
    assert summary(study.run("-m", "vote:length,coin"))["members"] == members
