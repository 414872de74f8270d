"""Sweeps on this machine."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from tests.importing import jsonl
from vuleval.tasks.base.journals import SampleShard
from vuleval.tasks.retrieval import ranking


def swept(workspace, text, *more):
    workspace.path.mkdir(exist_ok=True)
    (workspace.path / "s.toml").write_text(f"baselines = false\n{text}")
    return workspace.attempt("sweep", workspace.path / "s.toml", "--json", *more)


def states(result):
    return [row["state"] for row in result.json["runs"]]


def files(workspace):
    kept = (path for folder in ("data", "results") for path in (workspace.path / folder).rglob("*"))
    return {path: path.stat().st_mtime_ns for path in kept if path.suffix in (".parquet", ".json")}


def test_a_sweep_makes_the_runs_that_run_would_and_shares_their_rankings(study, monkeypatch):
    built, build = [], ranking._build
    monkeypatch.setattr(ranking, "_build", lambda *arguments: built.append(1) or build(*arguments))
    settings = (study.data / "dataset.json").read_bytes()
    text = (
        '[[runs]]\ntask = "repo"\nmethod = ["has_context", "tfidf"]\nk = [1, 2]\nsplit = "random"\nprotocol = "paper"'
    )

    result = swept(study, text)

    assert (result.code, states(result)) == (0, ["ran"] * 4)
    # One for each part, whatever the method and k.
    assert len(built) == 3
    by_hand = study("run", "--task", "repo", "-m", "tfidf", "-k", "2", "--split", "random", "--protocol", "paper")
    assert f"run: cache hit, {result.json['runs'][-1]['run']}" in by_hand.err
    assert (study.data / "dataset.json").read_bytes() == settings
    assert result.json["runs"][0]["run"] in Path(result.json["reports"][0]["markdown"]).read_text()


def test_a_dry_run_tells_cached_from_new_from_impossible_and_changes_nothing(study, monkeypatch, tmp_path):
    study("run", "-m", "coin")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    shutil.rmtree(study.data / ".cache" / "deps")
    before = files(study)
    text = """[[runs]]
    method = "coin"
    split = ["time", "project"]
    [[runs]]
    method = ["never", "cmd:no-such-program {file}"]
    [[runs]]
    method = "llm"
    set = { model = "m", base_url = "http://127.0.0.1:1/v1", api_key_env = "UNSET_KEY" }
    [[runs]]
    method = "tfidf"
    train_on = "devign"
    """

    runs = swept(study, text, "--dry-run").json["runs"]

    assert [row["state"] for row in runs] == ["cached", "would run", "would run", *["cannot run"] * 3]
    assert [row["detail"] for row in runs[:3]] == ["", "after split", ""]
    for row, words in zip(runs[3:], ("no-such-program", "no key", "vuleval import -d devign"), strict=True):
        assert words in row["detail"]
    assert files(study) == before


def test_a_dry_run_downloads_no_checkpoint(study):
    pytest.importorskip("transformers")

    (row,) = swept(study, '[[runs]]\nmethod = "codebert"\nset.checkpoint = "no/such"', "--dry-run").json["runs"]

    assert (row["state"], row["detail"]) == ("would run", "after downloading no/such")


def test_neither_a_failed_run_nor_one_that_kills_its_process_stops_the_rest(study):
    (study.path / "fatal.py").write_text("import os\ndef judge(code):\n    os._exit(9)\n")
    (study.path / "fatal.toml").write_text('name = "fatal"\nentry = "py:fatal:judge"\n')
    text = """[[runs]]
    method = "cmd:no-such-program {file}"
    optional = true
    [[runs]]
    method = ["cmd:false {file}", "fatal.toml", "coin"]
    """

    result = swept(study, text)

    assert states(result) == ["cannot run", "failed", "failed", "ran"]
    assert "its process crashed" in result.json["runs"][2]["detail"]
    assert (result.code, result.error[:31]) == (1, "Error: 2 of 4 runs did not fini")
    again = swept(study, text, "-m", "coin", "-m", "cmd:no-such-program {file}")
    assert (again.code, states(again)) == (0, ["cannot run", "cached"])


def test_a_sweep_gives_its_settings_only_to_a_dataset_that_it_makes(study):
    recipe = 'sources = ["synthetic:"]\nsplit_seed = 7\n[[runs]]\nmethod = "coin"\nsplit = "random"'
    before = files(study)

    refused = [
        swept(study, f"[datasets.default]\n{recipe}"),
        swept(study, f"[datasets.new]\n{recipe}", "-d", "default"),
    ]

    assert all(result.error.endswith("vuleval split -d default --seed 7") for result in refused)
    assert files(study) == before
    assert states(swept(study, f"[datasets.new]\n{recipe}")) == ["ran"]
    settings = json.loads((study.path / "data" / "new" / "dataset.json").read_text())["settings"]
    assert (settings["seed"], settings["by"]) == (7, "time")
    assert states(swept(study, f"[datasets.new]\n{recipe}", "--dry-run")) == ["cached"]


def test_an_import_is_read_from_beside_the_file_and_one_that_fails_stops_no_other(workspace):
    workspace.path.mkdir()
    rows = [{"code": f"int f{at}(void) {{ return {at}; }}", "label": at % 2} for at in range(8)]
    pd.DataFrame(rows).to_csv(workspace.path / "own.csv", index=False)
    text = """[datasets]
    lost = { import = "table", paths = "absent.csv" }
    own = { import = "table", paths = "own.csv" }
    [[runs]]
    method = "coin"
    split = "none"
    """

    result = swept(workspace, text)

    assert [(row["dataset"], row["state"]) for row in result.json["runs"]] == [("lost", "failed"), ("own", "ran")]
    assert "absent.csv" in result.error


def test_contrasts_agree_with_compare_and_with_scikit_learn(workspace):
    workspace.path.mkdir()
    # Each text occurs once, twice or thrice, and longer ones are more often vulnerable.
    texts = [(f"int f{at}(void) {{ {'g();' * (at % 7)} }}", int(at % 7 + at % 4 > 6)) for at in range(400)]
    rows = [{"code": code, "label": label} for at, (code, label) in enumerate(texts) for _ in range(1 + at % 3)]
    pd.DataFrame(rows).to_csv(workspace.path / "own.csv", index=False)
    text = """[datasets.default]
    import = "table"
    paths = "own.csv"
    [defaults]
    split = "random"
    protocol = "paper"
    [[contrasts]]
    name = "paired"
    first.method = "length"
    second.method = "coin"
    [[contrasts]]
    name = "copies"
    method = "length"
    first = {}
    second.unseen = true
    """

    found = {(row["contrast"], row["metric"]): row for row in swept(workspace, text).json["contrasts"]}

    compared = {row["metric"]: row for row in workspace("compare", "length", "coin", "--json").json}
    for metric in ("roc_auc", "pr_auc", "f1", "mcc"):
        for key in ("difference", "low", "high", "p"):
            assert found["paired", metric][key] == pytest.approx(compared[metric][key])
    run = workspace.results / "runs" / found["copies", "mcc"]["first"]["run"]
    every = workspace.table("functions").merge(workspace.table("splits/random-paper"))
    test = every.merge(pd.read_parquet(run / "predictions.parquet"), on="function_id")
    unseen = test[~test["code"].isin(every.query("part != 'test'")["code"])].drop_duplicates("code")
    assert 10 < len(unseen) == found["copies", "mcc"]["second"]["n"] < len(test)
    measures = {"roc_auc": roc_auc_score, "pr_auc": average_precision_score, "prevalence": lambda y, _: y.mean()}
    for metric, measure in measures.items():
        first, second = (measure(part["label"], part["score"]) for part in (test, unseen))
        assert found["copies", metric]["difference"] == pytest.approx(first - second)


@pytest.mark.parametrize("count", [1, 2, 3, 7, 12])
def test_shards_hold_each_function_once(count):
    rows = [{"function_id": f"f{at}", "fix_id": None if at % 5 == 0 else f"x{at % 3}"} for at in range(10)]

    held = [key for index in range(count) for key in SampleShard(index, count).of(rows)]

    assert sorted(held) == sorted(row["function_id"] for row in rows)


def test_a_dataset_that_holds_more_than_the_file_asks_for_is_not_used_in_silence(study):
    text = '[datasets.default]\nsources = ["synthetic:"]\n{}\n[[runs]]\nmethod = "never"'
    assert "more than" not in swept(study, text.format("")).err
    assert "holds 42 fixes, 32 more than this asks for" in swept(study, text.format("limit = 10")).err
    error = swept(study, text.format('repos = ["beacon"]')).error
    assert "s.toml, [datasets.default]: the dataset holds fixes of other repositories. Give it a new name" in error


@pytest.mark.parametrize("more", [(), ("--dry-run",)])
def test_a_wrong_source_is_named_with_its_place(workspace, more):
    error = swept(workspace, '[datasets.d]\nsources = ["gone.csv"]\n[[runs]]\nmethod = "never"', *more).error
    assert "s.toml, [datasets.d]: gone.csv: no such file" in error


def test_unseen_means_the_same_functions_whether_or_not_a_method_learns(workspace):
    # Of the 20 test functions, 10 have a copy in training.
    rows = [
        {"id": n, "code": f"int f{n % 70}(void) {{ return {n % 2}; }}", "label": n % 2}
        | {"part": "train" if n < 50 else "valid" if n < 60 else "test"}
        for n in range(80)
    ]
    workspace("import", "table", jsonl(workspace.path / "rows.jsonl", rows))
    workspace("import", "-d", "home", "table", jsonl(workspace.path / "home.jsonl", rows[:65]))
    contrast = '[[contrasts]]\nname = "x"\nfirst = {}\nsecond = { unseen = true }\n'
    text = f'[defaults]\ndataset = "default"\nprotocol = "paper"\n{contrast}method = ["tfidf", "coin"]\n'
    text += f'{contrast}method = "length"\ntrain_on = "home"\nsplit = "none"'
    found = [row for row in swept(workspace, text).json["contrasts"] if row["metric"] == "prevalence"]
    assert [(row["first"]["n"], row["second"]["n"]) for row in found] == [(20, 10), (20, 10), (80, 10)]
    assert "Warning: Only 5 vulnerable functions" in workspace("sweep", workspace.path / "s.toml").out.split("x (")[1]
