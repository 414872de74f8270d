"""What methods are shown, and what becomes of their failures."""

import json
from dataclasses import fields, replace
from typing import ClassVar

import pandas as pd
import pytest
from sklearn import metrics

from tests.support import needs_program
from vuleval.core.errors import VulevalError
from vuleval.core.records import Candidate, Failure, FailureKind, Sample, Verdict
from vuleval.datasets.study import Study
from vuleval.methods.cards.card import Card
from vuleval.runs.planning import make_plans, request_for
from vuleval.runs.run import gather, run
from vuleval.runs.score import scores_of
from vuleval.store import schemas
from vuleval.store.artifacts import Key, create_artifact
from vuleval.store.dataset import DatasetFolder
from vuleval.store.tables import read_rows


class Scripted:
    """Records what it is asked, and fails where the test says."""

    asked: ClassVar[list] = []
    faults: ClassVar[dict] = {}

    def __init__(self, setup):
        pass

    def fingerprint(self):
        return {}

    def predict(self, samples):
        for position, sample in enumerate(samples):
            fault = self.faults.get(position)
            if fault is KeyboardInterrupt:
                raise fault
            self.asked.append(sample)
            if fault != "silence":
                yield Failure(sample.id, fault, "injected") if fault else Verdict(sample.id, True, 1.0)


@pytest.fixture
def scripted(study, monkeypatch):
    monkeypatch.setattr("vuleval.methods.baselines.Scripted", Scripted, raising=False)
    card = Card("scripted", "vuleval.detectors.baselines:Scripted")
    held = Study(DatasetFolder(study.path, "default"), jobs=1)

    def attempt(faults, task="function", **options):
        Scripted.asked, Scripted.faults = [], faults
        plan = make_plans(held, request_for(task, [card], split="none", **options))[0]
        made = run(gather(held, plan))
        return made, {row["metric"]: row["value"] for row in scores_of(held, made) if row["group"] == "all"}

    return attempt


def test_a_lasting_failure_keeps_its_row_and_is_not_asked_again(scripted):
    made, scores = scripted({0: FailureKind.TOO_LONG, 1: FailureKind.UNPARSABLE}, limit=10)
    rows = pd.read_parquet(made.path("predictions"))
    assert rows.status.tolist() == ["too_long", "unparsable"] + ["ok"] * 8
    assert rows.predicted.isna().tolist() == rows.score.isna().tolist() == [True] * 2 + [False] * 8
    assert scores["coverage"] == 0.8
    assert scripted({}, limit=10)[1] == scores
    assert Scripted.asked == []


@pytest.mark.parametrize("fault", [FailureKind.TIMEOUT, "silence"])
def test_a_passing_failure_is_scored_and_then_tried_again(scripted, fault):
    made, scores = scripted({3: fault}, limit=10)
    assert (made.summary["state"], scores["coverage"]) == ("provisional", 0.9)
    made, scores = scripted({}, limit=10)
    assert (made.summary["state"], scores["coverage"], len(Scripted.asked)) == ("finished", 1, 1)


def test_over_a_tenth_of_passing_failures_gives_no_scores(scripted, study):
    with pytest.raises(VulevalError, match="no scores: 2 of 10 samples failed"):
        scripted({0: FailureKind.CRASH, 1: FailureKind.CONNECTION}, limit=10)
    assert "no run to score" in study.attempt("score").error
    assert scripted({}, limit=10)[1]["coverage"] == 1
    assert len(Scripted.asked) == 2


def test_a_run_with_no_success_gives_no_scores_and_starts_afresh(scripted):
    with pytest.raises(VulevalError, match=r"5 of 5 samples failed \(5 rejected"):
        scripted(dict.fromkeys(range(5), FailureKind.REJECTED), limit=5)
    assert scripted({}, limit=5)[1]["coverage"] == 1


def test_an_interrupted_run_resumes(scripted, study):
    with pytest.raises(KeyboardInterrupt):
        scripted({6: KeyboardInterrupt}, limit=10)
    assert list((study.results / "runs").iterdir()) == []
    assert scripted({}, limit=10)[1]["coverage"] == 1
    assert len(Scripted.asked) == 4


def test_samples_cannot_carry_a_label(scripted):
    from_the_fix = {"label", "fixed_code", "changed_lines", "related", "root_cause", "types", "variant", "fix_id"}
    assert from_the_fix.isdisjoint(item.name for record in (Sample, Candidate) for item in fields(record))
    scripted({})
    assert [sample.id for sample in Scripted.asked] == sorted(sample.id for sample in Scripted.asked)
    assert {(sample.context, sample.origin) for sample in Scripted.asked} == {((), None)}


def test_predicted_context_is_the_top_k_for_either_label(scripted, study):
    made, _ = scripted({}, "repo", k=2)
    owned = study.table("dependencies").groupby("function_id").size()
    ranked = pd.read_parquet(made.path("rankings")).sort_values("rank").groupby("function_id").dependency_id.agg(list)
    assert max(owned) > 2
    for sample in Scripted.asked:
        assert len(sample.context) == min(2, owned.get(sample.id, 0))
        assert [candidate.id for candidate in sample.context] == ranked.get(sample.id, [])


def test_upper_context_is_the_related_dependencies_and_is_marked(scripted, study):
    scripted({}, "repo", context="upper")
    related = study.table("dependencies").query("related").groupby("function_id").dependency_id.agg(set)
    assert any(sample.context for sample in Scripted.asked)
    for sample in Scripted.asked:
        assert {candidate.id for candidate in sample.context} == related.get(sample.id, set())
    shown = study("run", "--task", "repo", "--context", "upper", "--method", "tfidf").out
    assert "oracle context" in shown
    assert "has_context" in shown


def flipped(inputs, folder):
    """The same inputs with all that the fixes say about the test part turned around."""
    tested = {row["function_id"] for row in inputs.part("test")}

    def copy(artifact, table, schema, change):
        rows = [row | change(row) if row["function_id"] in tested else row for row in read_rows(artifact.path(table))]
        return create_artifact(folder / table, Key(table, 1), lambda out: out.write(table, schema, rows) or {})

    def other_label(row):
        return {"label": 1 - row["label"], "changed_lines": [], "fixed_code": None, "types": []}

    return replace(
        inputs,
        functions=copy(inputs.functions, "functions", schemas.FUNCTIONS, other_label),
        dependencies=inputs.dependencies
        and copy(inputs.dependencies, "dependencies", schemas.DEPENDENCIES, lambda r: {"related": not r["related"]}),
    )


@pytest.mark.parametrize(
    ("task", "method", "context"),
    [
        *(("function", name, None) for name in ("coin", "length", "tfidf")),
        ("repo", "tfidf", "predicted"),
        ("repo", "tfidf", "upper"),
        pytest.param("repo", "flawfinder", None, marks=needs_program("flawfinder")),
    ],
)
def test_flipping_the_test_labels_changes_no_prediction_outside_upper(study, tmp_path, task, method, context):
    held = Study(DatasetFolder(study.path, "default"), jobs=1)
    plan = make_plans(held, request_for(task, [method], context=context))[0]
    job = gather(held, plan)
    first, second = run(job), run(replace(job, inputs=flipped(job.inputs, tmp_path)))
    assert first.digest("labels") != second.digest("labels")
    assert (first.digest("predictions") == second.digest("predictions")) == (context != "upper")


@pytest.mark.parametrize("protocol", ["strict", "paper"])
def test_scores_and_threshold_follow_from_the_stored_rows(study, protocol):
    rows = study("run", "--method", "tfidf", "--split", "random", "--protocol", protocol, "--json").json
    folder = study.results / "runs" / rows[0]["run"]
    test, valid = (
        pd.read_parquet(folder / f"{name}.parquet").merge(study.table("functions"))
        for name in ("predictions", "validation")
    )
    scores = {row["metric"]: row["value"] for row in rows if row["group"] == "all"}
    assert scores["mcc"] == pytest.approx(metrics.matthews_corrcoef(test.label, test.predicted))
    assert scores["f1"] == pytest.approx(metrics.f1_score(test.label, test.predicted))
    threshold = json.loads((folder / "manifest.json").read_text())["summary"]["threshold"]
    assert (test.predicted == (test.score >= threshold)).all()
    best = max(metrics.matthews_corrcoef(valid.label, valid.score >= cut) for cut in valid.score)
    assert (threshold == 0.5) == (protocol == "paper")
    assert protocol == "paper" or metrics.matthews_corrcoef(valid.label, valid.predicted) == pytest.approx(best)


def test_retrieval_scores_follow_from_the_stored_rows(study):
    rows = study("run", "--task", "dependency", "--method", "bm25", "--split", "none", "--json").json
    ranked = pd.read_parquet(study.results / "runs" / rows[0]["run"] / "rankings.parquet")
    ranked = ranked.merge(study.table("dependencies"))
    scores = {(row["group"], row["metric"]): row["value"] for row in rows}
    hard = ranked.groupby("function_id").filter(lambda own: len(own) > 3)
    assert ranked.groupby("function_id").related.any().all()
    assert scores["all", "pre@1"] == pytest.approx(ranked.query("rank == 1").related.mean())
    assert scores["candidates>3", "rec@3"] == pytest.approx(hard.query("rank <= 3").related.sum() / hard.related.sum())


@needs_program("flawfinder")
def test_findings_count_in_the_file_at_both_levels(study):
    functions = study.table("functions").set_index("function_id")
    for task in ("function", "repo"):
        findings = pd.read_parquet(
            study.run("--task", task, "-m", "flawfinder", "--split", "none") / "findings.parquet"
        )
        assert len(findings) > 5
        for finding in findings.itertuples():
            function = functions.loc[finding.function_id]
            assert 0 <= finding.line - function.start_line <= function.end_line - function.start_line
