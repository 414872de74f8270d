"""Groups, variants, baselines, warnings and comparisons, through the command line."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from scipy.stats import binomtest

from tests.importing import jsonl
from tests.support import needs_program
from vuleval.languages.c.renaming import perturbed
from vuleval.languages.c.tokens import tokens

DETECTORS = """
import vuleval

def constant(code):
    return 0.505

def by_name(code):
    return "v1" in code

def blind(code):
    return False

def crashing(code):
    return 1 / (len(code) % 31) > 0.1

def flaky(code):
    return None if len(code) % 2 else True

class Recording:
    def __init__(self, setup):
        pass

    def fingerprint(self):
        return {}

    def predict(self, samples):
        import json
        with open("seen.json", "w") as file:
            json.dump([[s.code, [c.id for c in s.context]] for s in samples], file)
        for sample in samples:
            yield vuleval.Verdict(sample.id, "if" not in sample.code, lines=(3, 1, 2))
"""


@pytest.fixture(autouse=True)
def detectors(tmp_path, monkeypatch):
    (tmp_path / "scored_detectors.py").write_text(DETECTORS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "scored_detectors", raising=False)


def cells(rows):
    return {(row["group"], row["metric"]): row for row in rows if row["run"] == rows[0]["run"]}


def imported(workspace, rows):
    workspace.path.mkdir(parents=True)
    (workspace.path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    workspace("import", "primevul", workspace.path / "rows.jsonl")


def test_recall_by_cwe_counts_vulnerable_functions_only(workspace):
    given = [(1, []), (0, ["CWE-787"]), (1, ["CWE-787"])]
    imported(workspace, [{"func": f"int f{n}(void) {{}}", "target": t, "cwe": c} for n, (t, c) in enumerate(given)])
    found = cells(workspace("run", "-m", "always", "--split", "none", "--json").json)
    assert [found[f"cwe={name}", "recall"]["n"] for name in ("CWE-787", "unknown")] == [1, 1]


def test_a_constant_model_is_scored_as_such_and_warned_of(workspace):
    imported(workspace, [{"func": f"int f{n}(void) {{}}", "target": int(n < 3)} for n in range(100)])
    command = ["run", "-m", "py:scored_detectors:constant", "--split", "none"]
    found = cells(workspace(*command, "--json").json)
    expected = {"f1": 0.058, "mcc": 0, "roc_auc": 0.5, "vds": 1}
    assert {name: found["all", name]["value"] for name in expected} == pytest.approx(expected, abs=0.0005)
    shown = workspace(*command).prose
    assert "is constant: it calls every function vulnerable" in shown
    assert "Warning: Only 3 vulnerable functions" in shown


def test_groups_match_the_stored_rows(study):
    rows = study("run", "-m", "coin", "--split", "none", "--json").json
    tested = pd.read_parquet(study.results / "runs" / rows[0]["run"] / "predictions.parquet")
    tested = tested.merge(study.table("functions")).merge(study.table("fixes"))
    groups = {f"project={repo}": own for repo, own in tested.groupby("repo")}
    groups["lines=1-10"] = tested[tested.end_line - tested.start_line < 10]
    groups["labels=sole_change"] = tested[tested.sole_change | (tested.label == 0)]
    for name, own in groups.items():
        row = cells(rows)[name, "accuracy"]
        assert (row["n"], row["value"]) == (len(own), pytest.approx((own.label == own.predicted).mean()))
        assert row["low"] < row["value"] < row["high"]


def test_scores_before_and_after_a_training_cutoff(study, tmp_path):
    dates = study.table("fixes").date.sort_values()
    cutoff = dates.iloc[20]
    card = f'name = "dated"\nentry = "vuleval.detectors.baselines:Coin"\ntraining_cutoff = "{cutoff:%Y-%m-%d}"\n'
    (tmp_path / "dated.toml").write_text(card)
    found = cells(study("run", "-m", "dated.toml", "--split", "none", "--protocol", "paper", "--json").json)
    later = (study.table("functions").merge(study.table("fixes")).date > cutoff).sum()
    assert found["cutoff=after", "mcc"]["n"] == later == found["all", "mcc"]["n"] - found["cutoff=before", "mcc"]["n"]


def test_pairs_and_lines(study, tmp_path):
    command = ["--task", "repo", "-m", "py:scored_detectors:Recording", "--split", "none", "--pairs", "--json"]
    found = cells(study("run", *command).json)
    vulnerable = study.table("splits/none").merge(study.table("functions")).query("label == 1")
    correct = ~vulnerable.code.str.contains("if") & vulnerable.fixed_code.str.contains("if")
    assert found["all", "pair_correct"]["value"] == pytest.approx(correct.mean())
    assert found["all", "pair_correct"]["n"] == len(vulnerable)
    assert found["all", "recall"]["value"] == pytest.approx((~vulnerable.code.str.contains("if")).mean())
    contexts = json.loads((tmp_path / "seen.json").read_text())
    for row in vulnerable.itertuples():
        own = [context for code, context in contexts if code == row.code]
        assert own[0]
        assert [row.fixed_code, own[0]] in contexts
    located = vulnerable[vulnerable.changed_lines.map(len) > 0]
    third = [row.start_line + 2 in row.changed_lines for row in located.itertuples()]
    assert (found["all", "line_top@1"]["n"], found["all", "line_top@1"]["value"]) == (
        len(third),
        sum(third) / len(third),
    )


def test_a_detector_that_reads_names_flips_when_they_change(study):
    command = ["run", "--split", "none", "--perturb", "--json", "-m"]
    assert cells(study(*command, "py:scored_detectors:by_name").json)["all", "flip_rate"]["value"] > 0.8
    assert cells(study(*command, "always").json)["all", "flip_rate"]["value"] == 0


def test_perturbing_by_hand():
    code = "int f(struct len *p, int len) /* a\n b */\n{\n  int v1 = g(len), (*cb)(int), h(int); // c\n"
    code += '  extern int e;\n  return cb(p->len) + v1 + e + MAX + s("len /* x */");\n}'
    assert perturbed(code, "c") == (
        "int f(struct len *v2, int v3)\n{\n".replace("\n", "\n\n", 1) + "  int v4 = g(v3), (*v5)(int), h(int);\n"
        '  extern int e;\n  return v5(v2->len) + v4 + e + MAX + s("len /* x */");\n}'
    )
    assert tokens(perturbed("void A::f(const B &b, int n = 1) { for (auto x : b.n) use(x, n, m); }", "c++")) == tokens(
        "void A::f(const B &v1, int v2 = 1) { for (auto v3 : v1.n) use(v3, v2, m); }"
    )


@needs_program("gcc")
def test_perturbing_leaves_the_compiled_code_alone():
    code = """int total(struct item *list, int count) {  /* sum */
    int sum = 0, values[4] = {1, 2};
    for (int i = 0; i < count; i++) { struct item item = list[i]; sum += item.count + values[i & 3] + limit; }
    if (sum < 0) goto out;  // wrapped
    return sum;
out:
    return -1;
}"""

    def compiled(text):
        source = "struct item { int count; }; extern int limit;\n" + text
        return subprocess.run(["gcc", "-S", "-xc", "-", "-o-"], input=source.encode(), capture_output=True, check=True)

    assert "sum" not in perturbed(code, "c")
    assert compiled(perturbed(code, "c")).stdout == compiled(code).stdout


def test_baselines_join_every_detection_table(study):
    study.baselines = True
    result = study("run", "--task", "repo", "-m", "py:scored_detectors:flaky")
    assert "Function level" not in result.out
    assert {line.split()[0] for line in result.out.splitlines() if line} >= {"always", "never", "length", "tfidf"}
    assert "does not beat the baseline 'tfidf'" in result.out
    assert "has low coverage" in result.out
    assert study("report").out == result.out
    rows = study("run", "-m", "coin", "--split", "none", "--json").json
    assert list(dict.fromkeys(row["method"] for row in rows)) == ["coin", "always", "never"]


def test_seeds_show_as_mean_and_spread(study):
    command = ["run", "-m", "coin", "--split", "none", "--seed", "1,2,3"]
    scores = pd.DataFrame(study(*command, "--json").json).query("group == 'all' and metric == 'mcc'").value * 100
    line = next(line for line in study(*command).out.splitlines() if line.startswith("coin"))
    assert f"{scores.mean():.2f} ± {scores.std():.1f}" in line


def test_compare(study):
    study("run", "-m", "tfidf", "coin", "never", "--protocol", "paper", "--split", "random")
    limited = study.run("-m", "coin", "--limit", 8).name
    found = {row["metric"]: row for row in study("compare", "coin", "never", "--json").json}
    assert found["recall"]["difference"] == found["recall"]["first_value"] > 0
    assert found["precision"]["reason"] == "no alarm was raised"
    assert {row["p"] for row in study("compare", "tfidf", "tfidf", "--json").json} <= {1, None}
    assert "different samples" in study.attempt("compare", limited, "tfidf").error
    assert "unknown run 'tfdf'" in study.attempt("compare", "tfdf", "never").error


def test_compare_finds_a_real_lead(study, tmp_path):
    study("run", "-m", "coin", "--split", "none")
    truth = study.table("splits/none").merge(study.table("functions")).rename(columns={"label": "predicted"})
    truth[["function_id", "predicted"]].to_csv(tmp_path / "truth.csv", index=False)
    study("score", "--predictions", tmp_path / "truth.csv", "--name", "truth", "--split", "none")
    (row,) = [row for row in study("compare", "coin", "truth", "--json").json if row["metric"] == "mcc"]
    assert row["low"] < row["difference"] < row["high"] < 0
    assert row["p"] < 0.01
    assert f"{row['second']} leads in mcc" in study("compare", "coin", "truth").out


def test_pairs_and_robustness_stay_on_show_beside_a_repository_table(study):
    study("run", "-m", "tfidf", "--pairs", "--perturb")
    study("run", "--task", "repo", "-m", "tfidf")
    study("report")
    for shown in (study("score").out, (study.results / "report.md").read_text()):
        assert "vulnerable against fixed" in shown and "without comments and local names" in shown


def test_a_share_of_none_or_all_has_an_exact_interval(workspace):
    imported(workspace, [{"func": f"int v{n // 4 + 1}(void) {{ {n}; }}", "target": int(n < 4)} for n in range(9)])
    command = ["run", "--split", "none", "--json", "-m"]
    for method, hits in (("by_name", 4), ("blind", 0)):
        found = cells(workspace(*command, f"py:scored_detectors:{method}").json)
        expected = pytest.approx((hits / 4, *binomtest(hits, 4).proportion_ci()))
        for row in (found["all", "recall"], found["cwe=unknown", "recall"]):
            assert (row["value"], row["low"], row["high"]) == expected
    assert cells(workspace(*command, "always").json)["all", "recall"]["low"] == 1


def test_compare_says_that_a_run_is_provisional(study):
    runs = [study.run("-m", method, "--split", "none").name for method in ("coin", "py:scored_detectors:crashing")]
    assert f"{runs[1]}: synthetic data; provisional." in study("compare", *runs).out


def test_lines_are_scored_on_vulnerable_functions_only(workspace):
    rows = [
        {"code": f"int f{n}(void)\n{{\n  g();\n}}", "label": int(n < 2), "changed_lines": [3 if n < 2 else 4]}
        for n in range(6)
    ]
    workspace("import", "table", jsonl(workspace.path / "rows.jsonl", rows))
    found = cells(workspace("run", "-m", "py:scored_detectors:Recording", "--split", "none", "--json").json)
    assert (found["all", "line_top@1"]["n"], found["all", "line_top@1"]["value"]) == (2, 1)


def test_a_replaced_import_with_the_same_ids_and_labels_is_another_sample(workspace):
    runs = []
    for name in ("v1", "v2"):
        rows = [{"id": n, "code": f"int f{n}(int {name}) {{ }}", "label": n % 2} for n in range(6)]
        workspace("import", "table", jsonl(workspace.path / "rows.jsonl", rows), "--replace")
        runs.append(workspace.run("-m", "py:scored_detectors:by_name", "--split", "none").name)
    assert workspace("score").out.count("Function level") == 2
    assert "different samples" in workspace.attempt("compare", *runs).error
    assert runs[0] not in workspace("report").out

    workspace.table("functions").assign(predicted=1)[["function_id", "predicted"]].to_csv("own.csv", index=False)
    beside = workspace("score", "--predictions", "own.csv", "--name", "own", "--split", "none").out
    assert runs[1] in beside and runs[0] not in beside
