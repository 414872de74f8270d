"""Listing, naming and deleting runs."""

import pandas as pd
import pytest

import vuleval
from vuleval.store.in_use import at_work


def listed(workspace, column="run"):
    return [row[column] for row in workspace("runs", "--json").json]


def test_a_name_serves_wherever_a_run_does(study):
    assert listed(study) == [] and "no runs yet" in study("runs").out
    coin, length = (study.run("-m", method).name for method in ("coin", "length"))
    study("runs", "rename", coin[:7], "first")
    study("runs", "rename", "first", "toss")
    study("runs", "rename", "length", "long")
    assert (listed(study), listed(study, "name")) == ([coin, length], ["toss", "long"])
    assert study("compare", "toss", "long", "--json").json[0]["first"] == coin
    assert [row["runs"] for row in study("table", "long", "--metric", "f1", "--json").json] == [[length]]
    study("run", "-m", "vote:toss,long")
    assert listed(study, "members")[-1] == [coin, length]
    for name, words in (("long", "belongs to length-"), ("tfidf", "already means"), ("a b", "use letters")):
        assert words in study.attempt("runs", "rename", "toss", name).error
    assert "unknown run 'first'" in study.attempt("runs", "rename", "first", "other").error
    assert listed(study, "name")[:2] == ["toss", "long"]


def test_deleting_a_run_leaves_no_trace_and_the_one_that_it_superseded_counts_again(study):
    def supply(verdict):
        study.table("functions")[["function_id"]].assign(predicted=verdict).to_csv(study.path / "a.csv", index=False)
        return study("score", "--predictions", study.path / "a.csv", "--name", "mine", "--json").json[0]["run"]

    first, second, _ = supply(1), supply(0), supply(1)
    study("runs", "rename", first, "best")
    assert (study.results / ".reused" / f"{first}.json").exists()
    assert [row["run"] for row in study("runs", "--json").json if row["superseded"]] == [second]
    assert "fits several runs" in study.attempt("runs", "rm", "mine").error
    study("runs", "rm", "best")
    assert not list(study.results.glob(f"*/{first}*")) and first not in (study.results / "names.json").read_text()
    assert not any(listed(study, "superseded"))
    assert set(pd.read_parquet(study.results / "scores.parquet").run) == set(listed(study)) > {second}
    study("runs", "rm", *listed(study))
    assert listed(study) == [] and not (study.results / "scores.parquet").exists()


@pytest.mark.parametrize("wrong", ["nothing", "", "..", "../../../data", "coin-", "always"])
def test_one_wrong_argument_deletes_nothing(study, wrong):
    study("run", "-m", "coin", "--seed", "1,2")
    study("run", "-m", "never", "always", "length", "vote:always,length")
    before = listed(study)
    assert study.attempt("runs", "rm", "never", wrong).code in (1, 2)
    assert listed(study) == before


def test_a_member_goes_only_with_its_ensemble_and_never_while_a_command_is_at_work(study):
    study("run", "-m", "always", "coin", "vote:always,coin")
    assert "is a member of vote-" in study.attempt("runs", "rm", "coin").error
    with at_work(study.path):
        assert "may be in use" in study.attempt("runs", "rm", "vote").error
    assert len(listed(study)) == 3
    study("runs", "rm", "coin", "vote", "coin")
    assert listed(study, "method") == ["always"]


def test_a_damaged_run_can_be_deleted(study):
    folder = study.run("-m", "coin")
    (folder / "predictions.parquet").write_bytes(b"torn")
    assert "is damaged" in study("runs").err
    study("runs", "rm", folder)
    assert not folder.exists()


def test_paid_replies_outlive_their_run(study, server):
    command = server.command("--limit", 3)
    first = study(*command, "--json").json
    asked = len(server.calls)
    study("runs", "rm", "llm")
    assert study(*command, "--json").json == first and len(server.calls) == asked > 0


def test_predictions_of_every_task_load_in_python(study):
    dataset = vuleval.load_dataset(workspace=study.path)
    assert list(vuleval.list_runs(dataset).query("superseded").run) == []
    study("run", "-m", "length", "--pairs")
    study("run", "--task", "dependency", "-m", "jaccard")
    study("run", "--task", "scan", "-m", "always", "--limit", 1)
    rows, labels = vuleval.load_predictions("length", dataset), study.table("functions").set_index("function_id").label
    assert rows.label.tolist() == (labels[rows.function_id].to_numpy() * (rows.variant == "original")).tolist()
    assert (rows.variant == "fixed").any()
    valid = vuleval.load_predictions("length", dataset, part="valid")
    assert set(valid.function_id) == set(dataset.part("valid").function_id)
    assert "dependency_id" in vuleval.load_predictions("jaccard", dataset)
    assert set(vuleval.load_predictions("always", dataset).side) == {"before", "after"}


@pytest.mark.parametrize("meant", ["bm25", "bm", "runs/bm25"])
def test_the_start_of_another_methods_name_deletes_and_relabels_nothing(study, meant):
    study("run", "--task", "dependency", "-m", "bm25plus", "--no-baselines")
    (run,) = listed(study)
    for command in (["runs", "rm", meant], ["table", f"{meant}=BM25"]):
        assert f"only the start of {run}" in study.attempt(*command).error
    assert "bm25plus" in study("table", meant).out
    study("runs", "rm", run[:-6])
    assert listed(study) == []
