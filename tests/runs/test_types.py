"""The type task, views and presets, from the command line."""

import dataclasses
import json
import random
import re
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

from tests.importing import jsonl, numbered
from tests.llm import Status
from tests.support import needs_program
from tests.vulbench import CAUSE, by_key, imported, write_tree
from vuleval.core.interfaces import NoVerdict
from vuleval.core.records import Failure, FailureKind, Finding, Verdict
from vuleval.core.type_table import NO_VULNERABILITY as NONE
from vuleval.core.type_table import type_table
from vuleval.methods.analysers.adapter import FileReport, Gap, outcome_of
from vuleval.methods.baselines import Always
from vuleval.methods.llm.prompts import load_template
from vuleval.metrics.resampling import Resamples
from vuleval.metrics.types import type_scores
from vuleval.tasks.types.job import with_type

BO, FS = "Buffer-Overflow", "Format-String-Vulnerability"


@pytest.fixture
def bench(workspace):
    return imported(workspace)


def cells(rows):
    """Of the first run."""
    return {(row["group"], row["metric"]): row for row in rows if row["run"] == rows[0]["run"]}


def predictions(workspace, run):
    return by_key(workspace).reset_index().merge(pd.read_parquet(run / "predictions.parquet")).set_index("key")


def finding(*cwes):
    return Finding("rule", 1, "error", tuple(f"CWE-{number}" for number in cwes))


@pytest.mark.parametrize("seed", range(5))
def test_macro_scores_equal_scikit_learns(seed):
    chance = random.Random(seed)
    # Class 4 is only ever named, class 3 never is, and 5 is a failure.
    truths, said = (np.array(chance.choices(kinds, k=40)) for kinds in ([0, 1, 2, 3], [0, 1, 2, 4, 5]))
    found = type_scores(Resamples(list(map(str, range(40)))), np.arange(40), truths, said, 5)
    macro = precision_recall_fscore_support(truths, said, labels=sorted(set(truths)), average="macro", zero_division=0)
    expected = dict(zip(("macro_precision", "macro_recall", "macro_f1"), macro, strict=False))
    expected |= {"accuracy": accuracy_score(truths, said), "coverage": np.mean(said != 5)}
    assert {name: draws.values[0] for name, draws in found.items()} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [
        (Verdict("a", True, findings=(finding(78), finding(134, 20), finding(120))), FS),
        (Verdict("a", True, findings=(finding(78), finding())), NONE),
        # A race is no answer that the CTF views offer.
        (Verdict("a", True, findings=(finding(362), finding(120))), BO),
        (Verdict("a", True, findings=(finding(362),)), NONE),
        (Verdict("a", False), NONE),
        (Verdict("a", True, predicted_type="cwe-415"), "Use-After-Free"),
        (Verdict("a", True, predicted_type="no-vulnerability"), NONE),
        (Verdict("a", True, predicted_type="Gremlin"), None),
        (Verdict("a", True), None),
        (Failure("a", FailureKind.CRASH), None),
    ],
)
def test_the_type_of_an_outcome(verdict, expected):
    found = with_type(verdict, type_table().choices("ctf_ida"))
    if expected:
        assert (found.predicted_type, found.predicted) == (expected, expected != NONE)
    else:
        assert isinstance(found, Failure)


def test_a_finding_without_a_type_does_not_hide_a_parse_error():
    report = FileReport([finding(78)], [Gap(2, 2, NoVerdict(FailureKind.UNPARSABLE, ""))])
    assert outcome_of("a", range(1, 5), report, {"error": 1.0}).predicted
    assert outcome_of("a", range(1, 5), report, {"error": 1.0}, choices=[BO]).kind == "unparsable"


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        (["--view", "ctf_ida"], ["ctf_ida/shop/echo", "ctf_ida/shop/idle", "ctf_ida/shop/take"]),
        (["--view", "Devign,d2a"], ["d2a/D2A_1", "d2a/D2A_2", "devign/Devign_18951", "devign/Devign_2"]),
        (["--task", "type", "--view", "devign"], ["devign/Devign_2"]),
        (["--task", "type", "--view", "ctf_ida", "--scope", "program"], ["ctf_ida/bare/(all)", "ctf_ida/shop/(all)"]),
    ],
)
def test_a_run_takes_its_own_samples_and_records_its_command(bench, options, keys):
    run = bench.run("-m", "coin", *options)
    assert sorted(predictions(bench, run).index) == keys
    assert bench.run(*json.loads((run / "manifest.json").read_text())["summary"]["command"].split()[2:]) == run


def test_options_that_fit_nothing_are_refused(bench, study):
    for workspace, options, said in (
        (bench, ["--view", "ctf_idea"], "Did you mean 'ctf_ida'"),
        (bench, ["--scope", "program"], "belongs to --task scan and --task type"),
        (bench, ["--task", "type", "--view", "d2a", "--scope", "program"], "no sample of d2a"),
        (bench, ["--preset", "vulbench"], "vulbench-2shot"),
        (bench, ["--preset", "vulbench-2shot"], "language models"),
        (study, ["--view", "d2a"], "has no views"),
        (study, ["tfidf", "--task", "type"], "cannot name a type"),
    ):
        result = workspace.attempt("run", "-m", "always", *options)
        assert result.code == 2 and said in result.error


@pytest.mark.parametrize("task", ["function", "type"])
def test_a_detector_sees_nothing_that_tells_the_label(bench, monkeypatch, task):
    seen, predict = [], Always.predict
    monkeypatch.setattr(Always, "predict", lambda self, samples: seen.extend(samples) or predict(self, samples))
    card = bench.path / "curious.toml"
    card.write_text('name = "curious"\nextends = "always"\norigin = true\n')
    bench("run", "--task", task, "-m", card)
    assert len(seen) == {"function": 28, "type": 39}[task]
    assert [sample.id for sample in seen] == sorted(sample.id for sample in seen)
    assert {(sample.origin.path, sample.origin.name, sample.executable) for sample in seen} == {("", "", None)}
    assert not re.search(f"vulnerable|fixed|before|after|{CAUSE}", repr(list(map(dataclasses.asdict, seen))))


@needs_program("flawfinder")
def test_an_analysers_types_scores_and_tables(bench):
    bench.baselines = True
    rows = bench("run", "--task", "type", "-m", "flawfinder", "--json").json
    said = predictions(bench, bench.results / "runs" / rows[0]["run"])["predicted_type"]
    assert said[[f"ctf_ida/shop/{name}" for name in ("take", "echo", "idle")]].tolist() == [BO, FS, NONE]
    assert {row["method"] for row in rows} == {"flawfinder", "always", "never"}
    value = {key: row["value"] for key, row in cells(rows).items()}
    # Either of the challenge's two types is right. Of the two programs, the one with a use after free is missed.
    assert value["view=ctf_ida", "macro_f1"] == value["mean=ctf", "macro_f1"] == 1
    assert value["view=ctf_ida,scope=program", "macro_f1"] == -value["ablation=context_ctf_ida", "macro_f1"] == 0.5
    assert value["view=ctf_ida,scope=program,truth=Use-After-Free", f"said={NONE}"] == 1
    views = [value[f"view={view}", "macro_f1"] for view in ("magma_src", "magma_bin", "big-vul", "devign", "d2a")]
    assert value["mean=real_world", "macro_f1"] == pytest.approx(np.mean(views))

    bench("run", "-m", "flawfinder")
    bench("report")
    for text in (
        bench("score").out,
        (bench.results / "report.md").read_text(),
        (bench.results / "report.html").read_text(),
    ):
        for words in ("Real-world F1", "Real-world macro F1", "F1 by view", "CTF: raw, reversed", "Confusion of flawf"):
            assert words in text
    ablations = bench("score").prose.split(": ablations, ")[1:]
    assert [bool(re.search(r"MAGMA: source, decompiled (#\d )?always", text)) for text in ablations] == [True, True]


def test_a_models_failures_are_misses_and_show_sets_its_reply_beside_the_cause(bench, server):
    def answer(call):
        if "strcpy" in call.query:
            return f"The till is too small.\nTYPE: {BO}"
        return Status(400) if "printf" in call.query else "It looks fine. TYPE: Memory-Leak"

    server.answer = answer
    command = server.command("--task", "type", "--view", "ctf_ida", "--scope", "function", "--preset", "vulbench-5shot")
    rows = bench(*command, "--json").json
    found = predictions(bench, bench.results / "runs" / rows[0]["run"])
    assert found["status"].value_counts().to_dict() == {"ok": 5, "rejected": 5, "unreadable": 5}
    assert set(found["predicted_type"].dropna()) == {BO}
    # The overflow is right, and the miss counts against the last of the challenge's types: F1 2/3 and 0.
    assert cells(rows)["all", "macro_f1"]["value"] == pytest.approx(1 / 3)
    assert cells(rows)[f"truth={NONE}", "said=failed"]["value"] == 1
    assert re.search(rf"{BO} \(BO\) +5 +0 +5\n", bench("score").out)

    body = server.calls[0].body
    # A rejection may be followed by one small request, which checks that the server takes any at all.
    asked = [call for call in server.calls if "TYPE" in call.query]
    assert (len(asked), len(body["messages"]), body["temperature"]) == (15, 12, 0.6)
    assert f": {BO}, {FS}, Integer-Overflow, {NONE}, Type-Confusion, Use-After-Free?" in server.calls[0].query
    assert CAUSE not in json.dumps([call.body for call in server.calls])
    shown = bench("show", "ctf_ida/shop/take").out
    assert re.search(rf"{BO}.*Annotated root cause.*{CAUSE}.*The till is too small", shown, re.S)


def test_options_override_a_preset_and_views_with_one_text_get_their_own_lists(bench, server):
    server.answer = lambda call: f"TYPE: {NONE}"
    options = ["--task", "type", "--view", "d2a,devign", "--preset", "vulbench-2shot", "--trials", 1]
    bench(*server.command(*options, temperature=0.1))
    assert {(len(call.body["messages"]), call.body["temperature"]) for call in server.calls} == {(6, 0.1)}
    assert sorted("Race-Condition" in call.query for call in server.calls) == [False, True]


@pytest.mark.parametrize(("name", "shots"), [("vulbench", 5), ("reasoning", 5), ("few-shot", 0)])
def test_each_example_answers_with_a_type_that_it_was_offered(name, shots):
    messages = load_template(name, shots).offering(type_table().choices("d2a")).messages("/* TYPE: Integer-Overflow */")
    for asked, said in zip(messages[1:-1:2], messages[2::2], strict=True):
        assert said.content.rpartition("TYPE: ")[2] in asked.content
    assert "Memory-Leak" not in messages[-1].content and "TYPE; Integer-Overflow" in messages[-1].content


def test_other_datasets_get_types_through_their_cwes(workspace, tmp_path):
    cwes = {1: "CWE-787", 3: "CWE-416", 5: "CWE-79", 7: None}
    workspace("import", "table", jsonl(tmp_path / "rows.jsonl", numbered(8, cwe=cwes.get)))
    (tmp_path / "tool.py").write_text('print(\'{"vulnerable": true, "type": "CWE-415"}\')')
    method = f"cmd:{sys.executable} {tmp_path / 'tool.py'} {{file}}"
    found = cells(workspace("run", "--task", "type", "--split", "none", "-m", method, "--json").json)
    overall = found["all", "macro_f1"]
    assert (overall["n"], overall["positives"], overall["value"]) == (6, 2, pytest.approx(2 / 7 / 3))
    assert "2 without a known type left out" in overall["notes"]


def test_a_dataset_without_types_is_refused_and_not_scored_on_its_safe_functions(workspace, tmp_path):
    workspace("import", "table", jsonl(tmp_path / "rows.jsonl", numbered(8, cwe={1: "CWE-79"}.get)))
    result = workspace.attempt("run", "--task", "type", "--split", "none", "-m", "never")
    assert "none of the test part's vulnerable functions (4) has a CWE" in result.error and not result.out


def test_remedies_fit_an_import(bench, tmp_path):
    assert "--train-on another dataset" in bench.attempt("run", "-m", "tfidf").error
    bench("import", "table", jsonl(tmp_path / "rows.jsonl", numbered(30, label=0)), "-d", "safe")
    assert "Import more functions" in bench.attempt("run", "-d", "safe", "-m", "tfidf").error
    assert "undefined. Import more functions" in bench("run", "-d", "safe", "-m", "never").err


def test_a_collected_dataset_runs_the_type_task(study):
    found = cells(study("run", "--task", "type", "--split", "none", "-m", "always", "--json").json)
    assert found[f"truth={BO}", f"said={BO}"]["value"] == 1 and found["all", "coverage"]["value"] == 1


def test_a_model_from_another_dataset_is_tested_on_functions_alone(study, tmp_path):
    study("import", "vulbench", write_tree(tmp_path / "tree"), "-d", "bench")
    options = ["run", "-d", "bench", "-m", "tfidf", "--train-on", "default", "--json"]
    assert cells(study(*options).json)["all", "f1"]["n"] == 28
    assert cells(study(*options, "--view", "magma_src").json)["all", "f1"]["n"] == 8


def test_rare_types_do_not_lift_a_macro_interval():
    # Six types occur once each and are never named. The seventh is always right.
    truths, said = np.array([*range(1, 7), *[0] * 94]), np.zeros(100, dtype=np.intp)
    recall = type_scores(Resamples(list(map(str, range(100)))), np.arange(100), truths, said, 7)["macro_recall"]
    assert recall.values == pytest.approx(1 / 7)
