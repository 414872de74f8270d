"""Training on one dataset and testing on another, and several seeds in one command."""

import json
import shlex

import pandas as pd
import pytest

from tests.encoders import tiny_roberta
from tests.samples import needs_torch

TRANSFER = ("-d", "other", "--split", "none", "--protocol", "strict", "--train-on", "default")


def imported(study, rows):
    path = study.path / "other.jsonl"
    path.write_text("".join(json.dumps({"code": code, "label": label}) + "\n" for code, label in rows))
    study("import", "table", path, "-d", "other")


def run(study, dataset, *arguments):
    row = study("run", *arguments, "--json").json[0]
    return row, study.path / "results" / dataset / "runs" / row["run"]


def summary(folder):
    return json.loads((folder / "manifest.json").read_text())["summary"]


@pytest.fixture
def functions(study):
    return study.table("functions").merge(study.table("splits/time"))


def test_the_model_and_threshold_are_those_of_the_other_dataset(study, functions):
    tested = functions[functions.part == "test"]
    # With contrary labels, anything learned from this dataset would show.
    imported(study, zip(tested.code, (1 - tested.label).tolist(), strict=True))
    _, home = run(study, "default", "-d", "default", "-m", "tfidf")
    row, away = run(study, "other", *TRANSFER, "-m", "tfidf")
    assert row["notes"] == ["trained on synthetic default (time split)"]
    assert summary(away)["threshold"] == summary(home)["threshold"] != 0.5
    found, expected = (sorted(pd.read_parquet(each / "predictions.parquet").score) for each in (away, home))
    assert found == pytest.approx(expected)
    assert "cache hit, tfidf" in study(*shlex.split(summary(away)["command"])[1:]).err
    study("report", "-d", "other")
    report = (study.path / "results/other/report.md").read_text()
    assert "trained on synthetic default" in report and "earlier state" not in report
    study("split", "-d", "default", "--by", "random")
    assert run(study, "other", *TRANSFER, "-m", "tfidf")[1] != away


def test_test_texts_that_were_learned_from_are_counted(study, functions):
    picked = pd.concat(
        functions[functions.part == part].head(n) for part, n in (("train", 2), ("valid", 1), ("test", 4))
    )
    imported(study, [(f"/* moved */\n{code}", at % 2) for at, code in enumerate(picked.code)])
    result = study("run", *TRANSFER, "-m", "tfidf", "always", "--json")
    notes = {row["method"]: row["notes"] for row in result.json}
    assert notes["tfidf"][-1] == "leak: 3 of the test functions seen in training"
    assert notes["always"] == []
    assert "3 of 7 test functions also occur" in result.err


def test_at_repository_level_a_dataset_with_the_same_ids_stays_apart(study):
    study("collect", "synthetic:", "-d", "other")
    row, folder = run(study, "other", *TRANSFER, "--task", "repo", "-m", "tfidf")
    _, home = run(study, "default", "-d", "default", "--task", "repo", "-m", "tfidf")
    assert pd.read_parquet(folder / "labels.parquet").function_id.is_unique
    assert summary(folder)["threshold"] == summary(home)["threshold"]
    assert row["notes"][-1].startswith("leak")


@needs_torch
def test_a_trained_model_is_not_trained_again(study, tmp_path):
    imported(study, [("int f() { return 1; }", 0), ("void g(char *s) { gets(s); }", 1)])
    method = ["-m", "codebert", "--set", f"checkpoint={tiny_roberta(tmp_path / 'tiny')}", "--set", "epochs=1"]
    assert "Epoch 1" in study("run", "-d", "default", *method).err
    said = study("run", *TRANSFER, *method).err
    assert "trained earlier" in said and "Epoch 1" not in said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-m tfidf --train-on defualt", "Did you mean 'default'"),
        ("-m tfidf --train-on other", "the dataset under test"),
        ("-m tfidf --train-on default:none", "no training part"),
        ("-m always --train-on default", "none of these methods learns"),
        ("-m bm25 --task dependency --train-on default", "belongs to detectors"),
        ("-m coin --seed 1,x", "--seed 1,x"),
        ("-m coin --seed=-1", "--seed -1"),
    ],
)
def test_wrong_usage_is_named(study, arguments, message):
    imported(study, [("int f() { return 1; }", 0), ("void g(char *s) { gets(s); }", 1)])
    result = study.attempt("run", "-d", "other", *arguments.split())
    assert result.code == 2 and message in result.error


def test_each_seed_is_the_run_that_it_would_be_alone(study):
    runs = {
        row["run"]: row["seed"]
        for row in study("run", "-m", "coin", "--seed", "1,2", "--seed", 3, "--seed", 1, "--json").json
    }
    assert sorted(runs.values()) == [1, 2, 3]
    assert runs[study.run("-m", "coin", "--seed", 2).name] == 2
