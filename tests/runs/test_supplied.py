import shlex
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import matthews_corrcoef

from tests import own
from tests.importing import jsonl, numbered
from tests.own import functions_of, predictions, summary, write
from vuleval.core.errors import VulevalError
from vuleval.runs.supplied import read_predictions

folder = own.folder
pytestmark = pytest.mark.usefixtures("folder")
SCORE = ("score", "--predictions", "p.csv", "--name", "mine")


def save(header, rows):
    write("p.csv", "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")


def values(study, *options):
    rows = study(*SCORE, *options, "--json").json
    run = study.results / "runs" / rows[0]["run"]
    return {row["metric"]: row["value"] for row in rows if row["group"] == "all"}, run


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("function_id,predicted,score\n007,1,0.75\nab,0,0.25\n", "utf-8"),
        ("My results\r\n\r\nFunction ID;Predicted;Score\r\n007;yes;0,75\r\n;;\r\nab;NO;0,25\r\n", "utf-16"),
        ('```json\n{"id": "007", "pred": 1, "score": 0.75}\n{"id": "ab", "pred": 0, "score": 0.25}\n```\n', "utf-8"),
        ('// saved\n[{"id": "007", "pred": 1, "score": 0.75}, {"id": "ab", "pred": 0, "score": 0.25}]', "utf-8"),
        ("007\t1\t0.75\nab\t0\t0.25\n", "utf-8"),
        ("007;WAHR;0,75;\r\n;;;\r\nab;FALSCH;0,25;\r\n", "utf-16"),
        ("007 1  0.75\nab -1 0.25\n", "utf-8"),
        (
            '{"m": {"f1": 1}, "r": [{"idx": "007", "pred": 1, "prob": 0.75}, {"id": "ab", "pred": -1, "prob": 0.25}]}',
            "utf-8",
        ),
        ('{"007": {"pred": "vulnerable", "score": 0.75}, "ab": {"pred": "benign", "score": 0.25}}', "utf-8"),
        ("id\tlabel\tpred\tprob\n007\t0\t1.0\t7.5E-01\nab\t1\tFalse\t.25", "utf-8-sig"),
        ('{"id": "007", "predicted": true, "score": 0.75}\n\n{"ID": "ab", "predicted": 0, "score": "0,25"}', "utf-16"),
        (
            '[\n {"id": "007", "predicted": 1,\n  "score": 0.75},\n {"id": "ab", "predicted": 0, "score": 0.25}]',
            "utf-8",
        ),
    ],
)
def test_forms(text, encoding):
    Path("p").write_bytes(text.encode(encoding))
    found = read_predictions(Path("p"))
    assert [(row.id, row.predicted, row.score) for row in found] == [("007", 1, 0.75), ("ab", 0, 0.25)]


def test_parquet_with_a_gap():
    pd.DataFrame({"function_id": ["a", "b"], "predicted": [1, None]}).to_parquet("p")
    assert [(row.id, row.place, row.predicted) for row in read_predictions(Path("p"))] == [
        ("a", 1, 1),
        ("b", 2, None),
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("function_id,label\na,1", "no value under 'predicted' or 'score'"),
        ("function_id,predicted\na,1\nb,0.7", "line 3: predicted is '0.7'"),
        ("function_id,score\na,0,7", "line 2: the header has 2 cells"),
        ("function_id,score\na,inf", "line 2: score is 'inf'"),
        ("function_id,score\n", "no rows"),
        ("function_id,score\n,1", "line 2: function_id is empty"),
        ('{"id": "a", "score": 1}\n{"id": "b", "sco', "line 2: not valid JSON"),
        ('{"id": "a", "score": 1}\n{"score": 1}', "line 2: no field named 'function_id'"),
        ('{"id": "a", "score": 1, "score": 0}', "two fields"),
        ("7,1,0\n8,0,0", "Add a header row"),
        ("7,0.2,0.8\n8,0.9,0.1", "Add a header row"),
        ("7,1\n8,0,5", "line 1: this row has fewer cells"),
        ("id,pred\na,-1\nb,0\nc,1", "line 2: predicted is '-1'"),
        ("id,pred\na,1\nb,2", "line 3: predicted is '2'.*--vulnerable"),
        ('{"rows": [{"id": "a", "score": 1}, {"score": 1}]}', "record 2: no field named 'function_id'"),
        ("PAR1 cut short", "not a readable parquet file"),
    ],
)
def test_bad_files(text, said):
    write("p", text)
    with pytest.raises(VulevalError, match=said):
        read_predictions(Path("p"))


def test_it_is_a_run_beside_the_others(study):
    study("run", "-m", "coin")
    test = functions_of(study)
    guess = test["code"].str.len() > test["code"].str.len().median()
    save("function_id,predicted", [*guess.items(), (functions_of(study, "train").index[0], 1)])
    result = study(*SCORE)
    assert result.out.count("Function level") == 1
    assert all(word in result.out for word in ("coin", "mine", "supplied predictions"))
    assert "1 row outside the test sample" in result.err
    found, run = values(study)
    assert found["mcc"] == pytest.approx(matthews_corrcoef(test["label"], guess))
    assert f"cache hit, {run.name}" in study(*shlex.split(summary(run)["command"])[1:]).err
    save("function_id,predicted", (~guess).items())
    assert values(study)[0]["mcc"] == pytest.approx(-found["mcc"])


def test_a_missing_id_is_never_safe(study):
    test = functions_of(study)
    gone, blank = test[test["label"] == 0].index[:2]
    save("function_id,predicted", [(blank, ""), *test["label"].drop([gone, blank]).items()])
    said = study(*SCORE).err
    assert f"no row for 1 test function: {gone}" in said
    assert f"{blank} (line 2)" in said
    found, run = values(study)
    assert found["coverage"] == found["accuracy"] == (len(test) - 2) / len(test)
    assert list(predictions(run).loc[[gone, blank], "status"]) == ["missing", "empty"]


def test_bad_ids_are_named_with_their_lines(study):
    key = functions_of(study).index[0]
    save("function_id,predicted", [(key, 1), ("nobody", 0), (key.upper(), 0), ("1.23457E+19", 1)])
    said = study.attempt(*SCORE).error
    assert "turned into a number, as spreadsheets do: '1.23457E+19' (line 5)" in said
    assert "unknown in the dataset 'default': 'nobody' (line 3)" in said
    assert f"repeated: '{key}' (lines 2, 4)" in said
    save("function_id,predicted", functions_of(study, "train")["label"].items())
    assert "Check --split" in study.attempt(*SCORE).error
    assert not (study.results / "runs").exists()


def test_scores_alone_take_a_threshold_and_never_from_the_test_part(study):
    test = list((functions_of(study)["label"] + 1).items())
    save("function_id,score", test)
    assert "--threshold, or add rows for the validation part" in study.attempt(*SCORE).error
    assert values(study, "--threshold", 2)[0]["mcc"] == 1
    save("function_id,score", [*test, *functions_of(study, "valid")["label"].items()])
    found, run = values(study)
    assert (found["recall"], found["mcc"]) == (1, 0)
    assert "threshold 0.5 from validation" in summary(run)["notes"]


def test_a_limit_gives_the_sample_of_a_limited_run(study):
    save("function_id,predicted", functions_of(study)["label"].items())
    assert summary(values(study, "--limit", 9)[1])["sample"] == summary(study.run("-m", "coin", "--limit", 9))["sample"]


@pytest.mark.parametrize("arguments", [SCORE[:3], ("score", "--threshold", 0), (*SCORE, "--threshold", "nan")])
def test_wrong_usage(study, arguments):
    assert study.attempt(*arguments).code == 2


def test_the_ids_of_the_authors_layout_are_known(study):
    study("export", "out", "--format", "vuleval", "--part", "test")
    rows = pd.read_json("out/test_c_cpp.jsonl", lines=True, dtype={"function_id": str})
    save("function_id,predicted", zip(rows["function_id"], rows["target"], strict=True))
    found, _ = values(study)
    assert (found["coverage"], found["mcc"]) == (1, 1)


def test_a_file_cannot_pass_for_a_baseline(study):
    save("function_id,predicted", ((key, 1) for key in functions_of(study).index))
    assert "is a baseline's" in study.attempt(*SCORE, "--name", "tfidf").error


def test_a_few_missing_scores_are_named_as_the_cause_of_missing_curves(study):
    save("function_id,predicted,score", ((key, 1, at or "") for at, key in enumerate(functions_of(study).index)))
    found, run = values(study)
    assert found["pr_auc"] is None
    assert "1 verdict without a score, so no curves" in summary(run)["notes"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("0\t0\n1\t1\n2\t1\n3\t1\n", ()),
        ("uid,pred\n0.0,-1\n1.0,1\n2.0,1\n3.0,1\n", ()),
        ("0,0.1\n1,0.9\n2,0.6\n3,1\n", ("--threshold", 0.5)),
        ("0,1\n1,2\n2,2\n3,2\n", ("--vulnerable", 2)),
        ('{"model": "m", "test": {"0": false, "1": true, "2": true, "3": true}}', ()),
    ],
)
def test_the_ids_of_an_import_serve_though_each_part_counts_from_0(workspace, text, options):
    for start, part in ((0, "train"), (4, "test")):
        jsonl(Path(f"d/{part}.jsonl"), numbered(4, start, uid=lambda n: n % 4))
    workspace("import", "table", "d", "--column", "id=uid")
    write("p.csv", text)
    found, run = values(workspace, *options)
    assert (found["precision"], found["recall"], found["coverage"]) == (pytest.approx(2 / 3), 1, 1)
    assert f"cache hit, {run.name}" in workspace(*shlex.split(summary(run)["command"])[1:]).err


def test_an_id_that_two_test_functions_share_is_refused(workspace):
    workspace("import", "table", jsonl(Path("test.jsonl"), numbered(4, idx=lambda n: n // 2)))
    write("p.csv", "0,1\n1,0\n")
    assert "line 1: 2 test functions have the id '0'" in workspace.attempt(*SCORE).error
