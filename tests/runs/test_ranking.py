import json
from dataclasses import replace
from pathlib import Path
from statistics import mean

import pandas as pd
import pytest

import vuleval
from tests.own import folder, summary, write  # noqa: F401
from vuleval.datasets.study import Study
from vuleval.methods.retrievers.lexical import Jaccard
from vuleval.runs.planning import make_plans, request_for
from vuleval.runs.run import gather
from vuleval.store.artifacts import Key, create_artifact
from vuleval.store.dataset import DatasetFolder
from vuleval.store.schemas import DEPENDENCIES, FUNCTIONS
from vuleval.store.tables import read_rows
from vuleval.tasks.retrieval.ranking import rankings_for

pytestmark = pytest.mark.usefixtures("folder")

# Logs, for each function that it ranks, all that it has ever been trained on.
WITNESS = """
import json
class Witness:
    def __init__(self):
        self.seen = []
    def fit(self, train):
        self.seen += [[query.target.id, sorted(query.related), query.changed_lines] for query in train]
    def score(self, target, candidates):
        with open("seen.jsonl", "a") as log:
            print(json.dumps([target.id, self.seen]), file=log)
        return [len(candidate.code) for candidate in candidates]
instance = Witness()
"""


def witnessed():
    return dict(map(json.loads, Path("seen.jsonl").read_text().splitlines()))


def scores(study, *arguments):
    rows = study("run", "--task", "dependency", "--split", "none", *arguments, "--json").json
    return {(row["group"], row["metric"]): row["value"] for row in rows}, rows[0]


def test_random_is_the_mean_of_single_seeds_and_stores_the_first(study):
    singles = [scores(study, "-m", "random", "--set", "seeds=1", "--seed", seed) for seed in (4, 5, 6)]
    found, row = scores(study, "-m", "random", "--set", "seeds=3", "--seed", 4)
    assert len({single["all", "pre@1"] for single, _ in singles}) > 1
    for cell in [("all", "pre@1"), ("all", "pre_capped@3"), ("candidates>1", "rec@1")]:
        assert found[cell] == pytest.approx(mean(single[cell] for single, _ in singles))
    first, stored = (
        pd.read_parquet(study.results / "runs" / r["run"] / "rankings.parquet") for r in (singles[0][1], row)
    )
    assert stored.equals(first) and "mean of 3 seeds" in row["notes"]


def test_random_is_near_its_expectation(study):
    found, row = scores(study, "-m", "random")
    queries = pd.read_parquet(study.results / "runs" / row["run"] / "queries.parquet")
    assert found["all", "pre@1"] == pytest.approx((queries.related.map(len) / queries.candidates).mean(), abs=0.02)


def test_a_retriever_learns_from_the_training_queries_alone(study):
    write("mine.py", WITNESS)
    study.run("--task", "dependency", "-m", "py:mine:Witness")
    functions = study.table("functions").merge(study.table("splits/time")).query("label == 1 and part == 'train'")
    related = study.table("dependencies").query("related").groupby("function_id").dependency_id.agg(sorted)
    expected = sorted(
        [row.function_id, related[row.function_id], [line - row.start_line + 1 for line in row.changed_lines]]
        for row in functions.itertuples()
        if row.function_id in related
    )
    assert len(expected) > 5 and witnessed() and all(seen == expected for seen in witnessed().values())

    study.run("--task", "dependency", "-m", "py:mine:Witness", "--train-limit", 3)
    assert {len(seen) for seen in witnessed().values()} == {3}


@pytest.mark.parametrize(
    ("name", "by", "protocol"),
    [("Witness", "time", "strict"), ("instance", "time", "strict"), ("Witness", "random", "paper")],
)
def test_no_context_comes_from_a_model_that_saw_the_fix(study, name, by, protocol):
    write("mine.py", WITNESS)
    options = "--task", "repo", "--retriever", f"py:mine:{name}", "--split", by, "--protocol", protocol
    study.run(*options, "-m", "tfidf")
    fixes = study.table("functions").set_index("function_id").fix_id
    parts = study.table(f"splits/{by}" + "-paper" * (protocol == "paper")).set_index("function_id").part
    seen = {key: [query[0] for query in queries] for key, queries in witnessed().items()}
    assert set(seen) == set(parts.index) & set(study.table("dependencies").function_id)
    for key, train in seen.items():
        assert set(parts[train]) == {"train"} and fixes[key] not in set(fixes[train])

    Path("seen.jsonl").unlink()
    study.run(*options, "-m", "tfidf", "--train-limit", 100_000)
    assert not Path("seen.jsonl").exists()


def test_the_api_trains_a_copy_of_an_object(study):
    class Counting:
        trained = 0

        def fit(self, train):
            self.trained += isinstance(train[0], vuleval.LabelledQuery)

        def score(self, target, candidates):
            return [1 / self.trained] * len(candidates)

    mine = Counting()
    found = vuleval.evaluate(mine, vuleval.load_dataset(workspace=study.path), task="dependency")
    assert found.query("metric == 'coverage'").value.item() == 1 and mine.trained == 0


def test_flipping_what_the_fixes_outside_training_say_changes_no_ranking(study, tmp_path):
    held = Study(DatasetFolder(study.path, "default"), jobs=1)
    (plan,) = make_plans(held, request_for("dependency", ["ranker"]))
    inputs, parts = gather(held, plan).inputs, study.table("splits/time")
    train = set(parts.query("part == 'train'").function_id)

    def flipped(table, schema, change, chosen):
        rows = read_rows(getattr(inputs, table).path(table))
        rows = [row | change(row) if chosen(row["function_id"]) else row for row in rows]
        return create_artifact(
            tmp_path / table, Key(table, 1, {}, {}), lambda out: out.write(table, schema, rows) or {}
        )

    def ranked(chosen):
        def relabel(row):
            return {"label": 1 - row["label"], "changed_lines": [row["start_line"]], "fixed_code": "x"}

        functions = flipped("functions", FUNCTIONS, relabel, lambda key: chosen(key) and key not in train)
        dependencies = flipped("dependencies", DEPENDENCIES, lambda row: {"related": not row["related"]}, chosen)
        changed = replace(inputs, functions=functions, dependencies=dependencies)
        return read_rows(rankings_for(plan.method, changed, list(parts.function_id)).path("rankings"))

    plain = ranked(lambda key: False)
    assert ranked(lambda key: key not in train) == plain
    assert ranked(lambda key: key in train) != plain


def test_a_crash_on_one_query_is_that_querys_failure(study, monkeypatch):
    blamed, score = [], Jaccard.score

    def faulty(self, target, candidates):
        blamed.append(target.id)
        return 1 / 0 if target.id == blamed[0] else score(self, target, candidates)

    monkeypatch.setattr(Jaccard, "score", faulty)
    monkeypatch.setattr(Jaccard, "prepare", lambda self, queries: 1 / 0, raising=False)
    found, row = scores(study, "-m", "jaccard")
    run = study.results / "runs" / row["run"]
    failed = pd.read_parquet(run / "queries.parquet").query("status != 'ok'")
    assert failed[["function_id", "status"]].values.tolist() == [[blamed[0], "crash"]]
    assert "ZeroDivisionError" in failed.detail.item() and found["all", "coverage"] == 1 - 1 / len(blamed)

    monkeypatch.setattr(Jaccard, "score", score)
    assert scores(study, "-m", "jaccard")[0]["all", "coverage"] == 1 and summary(run)["state"] == "finished"


@pytest.mark.parametrize(
    "arguments", [("--task", "dependency", "-m", "ranker"), ("--task", "repo", "-m", "always", "--retriever", "ranker")]
)
def test_a_learning_retriever_needs_a_training_part(study, arguments):
    assert "ranker learns" in study.attempt("run", *arguments, "--split", "none").error
