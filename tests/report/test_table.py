"""`table`, `compare` on a group, and choosing what a report exports."""

import io
import re

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from sklearn.metrics import matthews_corrcoef, recall_score

import vuleval
from tests.commands import Workspace
from tests.latex import compiled, needs_latex
from tests.report.studies import imported, supply
from tests.report.test_text import PIECES, table_of
from vuleval.documents.formats.exports import FORMATS
from vuleval.documents.formats.latex import to_latex

HASH = re.compile(r"[0-9a-f]{10}")


@pytest.fixture(scope="module")
def made(tmp_path_factory, private_cache):
    workspace = Workspace(tmp_path_factory.mktemp("tables") / "workspace")
    workspace.functions = functions = imported(workspace)
    skills = {"good": (2, 0), "weak": (0.5, 0), "holey": (1, 0.3)}
    workspace.said = {name: supply(workspace, functions, name, *skill) for name, skill in skills.items()}
    return workspace


def frame(workspace, *arguments):
    return pd.read_csv(io.StringIO(workspace("table", *arguments, "--format", "csv").out), index_col=0)


def prose(workspace, *arguments):
    """The table in each format, without its escapes and line breaks."""
    return [
        " ".join(workspace("table", *arguments, "--format", name).out.replace("\\", "").split()) for name in FORMATS
    ]


def test_it_has_the_chosen_runs_metrics_and_groups(made):
    found = frame(made, "weak", "good=Ours, large", "--metric", "MCC,recall", "--group", "all", "--group", "project1")
    assert list(found.index) == ["weak", "Ours, large"]
    part = made.functions[made.functions.name.str[1:].astype(int) // 4 % 3 == 1]
    for ending, rows in (("", made.functions), (", project1", part)):
        for heading, metric in (("MCC", matthews_corrcoef), ("Recall", recall_score)):
            expected = [100 * metric(rows.label, made.said[name][rows.index]) for name in ("weak", "good")]
            assert list(found[heading + ending]) == pytest.approx(expected, abs=1e-3)
    assert found["Best in"].fillna("").tolist() == ["", "MCC; Recall; MCC, project1; Recall, project1"]
    assert "Coverage" not in found and "F1" not in found
    # A CWE has only vulnerable functions, and so of the usual metrics only recall.
    assert [name for name in frame(made, "good", "--group", "cwe-787") if name.endswith("787")] == ["Recall, CWE-787"]


def test_the_best_is_bold_where_less_is_better_too(made):
    records = made("table", "weak", "good", "--metric", "mcc", "--metric", "vds", "--json").json
    best = [row for row in records if row["best"]]
    assert [(row["name"], row["metric"]) for row in best] == [("good", "mcc"), ("good", "vds")]
    assert best[1]["value"] < records[1]["value"]
    values = [f"{100 * row['value']:.2f}" for row in best]
    shown = {name: made("table", "weak", "good", "--metric", "mcc,vds", "--format", name).out for name in FORMATS}
    assert re.findall(r"\\textbf\{(.*?)\}", shown["tex"]) == re.findall(r"\*([\d.]+)", shown["text"]) == values
    assert re.findall("<strong>([\\d.]+)<", MarkdownIt().enable("table").render(shown["md"])) == values
    assert "[" not in made("table", "good", "--no-intervals").out


def test_low_coverage_shows_in_every_format_and_no_hash_does(made):
    share = int(100 * made.said["holey"].notna().mean())
    for text in prose(made, "--metric", "f1"):
        assert "holey (low coverage)" in text and f"an answer on {share}% of the sample" in text and "Coverage" in text
        assert not HASH.search(text)
    assert frame(made).index[0] == "good" and frame(made).MCC.is_monotonic_decreasing


def test_an_oracle_a_stand_in_and_a_leaking_split_say_so_in_every_format(study, tmp_path):
    card = tmp_path / "net.toml"
    card.write_text('name = "net"\nextends = "length"\nreimplementation = true\n[params]\ncheckpoint = "big"\n')
    leaky = "--split", "random", "--protocol", "paper"
    study("run", "-m", card, "--set", "checkpoint=/models/tiny", "--name", "mine", *leaky)
    study("run", "--task", "repo", "--context", "upper", "-m", "tfidf", *leaky)
    study("run", "-m", "never", *leaky)
    for text in prose(study, "--caption", "Results", "--metric", "recall"):
        assert all(
            word in text for word in ("stand-in", "reimplementation", "oracle", "synthetic data", "leaks in this split")
        )
        assert not HASH.search(text)
    records = study("table", "--json").json
    assert {"oracle" in row["marks"] for row in records if row["best"]} == {False}
    # An audit of the new split says nothing of runs on the old one.
    study("split", "--by", "random", "--protocol", "paper", "--seed", 5)
    assert all("not been audited" in text and "earlier state" in text for text in prose(study, "mine"))


def test_runs_on_different_samples_are_never_ranked_together(study):
    study("run", "-m", "coin", "never")
    study("run", "-m", "coin", "--split", "random", "--name", "shuffled")
    study("run", "-m", "coin", "--limit", 9, "--name", "few")
    study("run", "--task", "dependency", "-m", "jaccard")
    for other in ("shuffled", "few", "jaccard"):
        result = study.attempt("table", "never", other)
        assert (result.code, result.out) == (1, "") and "different samples" in result.error
    result = study("table")
    assert "left out: 3 runs on other samples" in result.err and "time split" in result.out
    assert list(frame(study, "--split", "random").index) == ["shuffled"]
    assert list(frame(study, "--metric", "rec@3").index) == ["jaccard"]
    assert list(frame(study, "coin", "never").index) == ["coin", "never"]


def test_a_scan_that_shows_nothing_says_so(study):
    study("run", "--task", "scan", "-m", "always", "length", "--limit", 3)
    assert all("No method is shown to have a net recall above 0" in text for text in prose(study))
    assert {"Net recall", "Findings/kloc"} <= set(frame(study).columns)


def test_seeds_share_a_row_and_settings_are_told_apart(study):
    rows = study("run", "-m", "coin", "--seed", "1,2,3", "--json").json
    values = pd.Series([100 * row["value"] for row in rows if (row["group"], row["metric"]) == ("all", "f1")])
    assert frame(study, "--metric", "f1").loc["coin", ["F1", "F1 SD"]].tolist() == pytest.approx(
        [values.mean(), values.std()], abs=1e-3
    )
    assert list(frame(study, *sorted({row["run"] for row in rows if row["seed"] < 3})).index.sort_values()) == [
        "coin, seed 1",
        "coin, seed 2",
    ]
    study("run", "-m", "tfidf")
    study("run", "-m", "tfidf", "--set", "c=5")
    assert set(frame(study, "tfidf").index) == {"tfidf", "tfidf, c=5.0"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("goood", "Did you mean 'good'?"),
        ("--metric mc", "Did you mean 'mcc'?"),
        ("--group CWE-1", "They have cwe=CWE-125, cwe=CWE-787"),
        ("--group trusted", "no label tiers"),
        ("--group CWE-787 --metric mcc", "has no mcc. Choose from coverage, recall"),
        ("--format docx", "unknown format"),
        ("--label a}b", "cannot be a label"),
        ("good --split time", "no run of 'good' has --split time"),
    ],
)
def test_bad_input_gets_one_line(made, arguments, words):
    result = made.attempt("table", *arguments.split())
    assert (result.code, result.out) == (2, "") and words in result.error


@needs_latex
@pytest.mark.parametrize("encoding", ["OT1", "T1"])
def test_latex_compiles_it_whatever_users_typed(made, tmp_path, encoding):
    odd = "".join(PIECES) + " ~ <é> Dvořák ő ł — \u2013 “\u03b1” ≤ ± '' ,, ?` 😀"
    ours = made("table", f"good={odd}", "holey", "--caption", odd, "--label", "tab:main_1", "--format", "latex").out
    plain = made("table", "--format", "tex", "--caption", "All runs").out
    others = [to_latex(table_of(piece), f"tab:{at}") for at, piece in enumerate(PIECES)]
    labels = compiled(tmp_path, ours, plain, *others, encoding=encoding)
    assert labels[:2] == ["tab:main_1", "tab:all-runs-function-level-no-split-strict-protocol"]
    assert len(labels) == 2 + len(PIECES)
    assert r"Dvo\v{r}ák" in ours and r"\textquotedblleft{}$\alpha$" in ours


def test_a_label_is_no_formula_in_a_spreadsheet(made):
    assert list(frame(made, "good==SUM(A1)", "weak=@x").index) == ["'=SUM(A1)", "'@x"]


def test_compare_on_a_group(made):
    cwe = made.functions[made.functions.types.map(lambda types: "CWE-125" in list(types)) & (made.functions.label == 1)]
    rows = {row["metric"]: row for row in made("compare", "good", "weak", "--group", "CWE-125", "--json").json}
    lead = made.said["good"][cwe.index].mean() - made.said["weak"][cwe.index].mean()
    assert (rows["recall"]["n"], rows["recall"]["difference"]) == (len(cwe), pytest.approx(lead))
    assert "leads in recall" in made("compare", "good", "weak", "--group", "cwe=CWE-125").out
    assert {row["n"] for row in made("compare", "good", "weak", "--group", "project0", "--json").json} == {136}
    assert "no label tiers" in made.attempt("compare", "good", "weak", "--labels", "trusted").error


def test_trusted_labels_in_compare_and_for_supplied_predictions(study):
    functions = study.table("functions").set_index("function_id")
    tiers = study.table("labels").set_index("function_id").tier
    alarms = (functions.code.str.len() > functions.code.str.len().median()).astype(int).rename("predicted")
    alarms.to_csv(path := study.path / "said.csv")
    everything = "--split", "none"
    study("score", "--predictions", path, "--name", "all", *everything)
    rows = study("score", "--predictions", path, "--name", "kept", "--labels", "trusted", *everything, "--json").json
    tested = vuleval.load_predictions("kept", vuleval.load_dataset(workspace=study.path)).function_id
    assert set(tiers.reindex(tested).dropna()) == {"trusted"} != set(tiers)
    expected = matthews_corrcoef(functions.label[tested], alarms[tested])
    assert [row["value"] for row in rows if (row["group"], row["metric"]) == ("all", "mcc")] == [
        pytest.approx(expected)
    ]
    assert "--labels trusted" in next(row["command"] for row in study("runs", "--json").json if row["method"] == "kept")

    def mcc(*arguments):
        return next(row for row in study("compare", *arguments, "--json").json if row["metric"] == "mcc")

    assert mcc("all", "never", "--labels", "trusted")["difference"] == pytest.approx(expected)
    assert mcc("all", "never", "--group", "trusted")["n"] == len(tested) < mcc("all", "never")["n"]
    # The two samples differ, but not in their trusted functions, on which the two runs are paired.
    across, alone = mcc("all", "kept", "--labels", "trusted"), mcc("kept", "kept")
    assert [across[name] for name in ("first_value", "difference", "p")] == pytest.approx([expected, 0, alone["p"]])
    assert across["high"] == pytest.approx(alone["high"], rel=0.2)
    assert "different samples" in study.attempt("compare", "all", "kept").error
    study("run", "-m", "coin")
    assert "different samples" in study.attempt("compare", "coin", "kept", "--labels", "trusted").error


def test_python_gives_what_the_commands_do(made):
    dataset = vuleval.load_dataset(workspace=made.path)
    assert vuleval.list_runs(dataset).run.tolist() == [row["run"] for row in made("runs", "--json").json]
    rows = vuleval.load_predictions("holey", dataset).set_index("function_id").loc[made.functions.index]
    assert rows.label.tolist() == made.functions.label.tolist()
    assert rows.predicted.astype(float).equals(made.said["holey"].rename("predicted"))
    compared = vuleval.compare("good", "weak", dataset, group="project2")
    assert compared.p.dropna().tolist() == [
        row["p"]
        for row in made("compare", "good", "weak", "--group", "project2", "--json").json
        if row["p"] is not None
    ]
    tex = vuleval.make_table({"good": "Ours", "weak": "Theirs"}, dataset, metrics="f1", format="tex", label="tab:x")
    assert tex == made("table", "good=Ours", "weak=Theirs", "--metric", "f1", "--format", "tex", "--label", "tab:x").out
    assert vuleval.make_table("good", dataset) + "\n" == made("table", "good").out
    with pytest.raises(vuleval.VulevalError, match="validation part"):
        vuleval.load_predictions("good", dataset, part="valid")


def test_a_report_exports_what_was_chosen_and_keeps_earlier_files(made, tmp_path, undrawn):
    workspace = made.copy(tmp_path / "copy")

    def files():
        return sorted(path.name for path in workspace.results.glob("export/*"))

    result = workspace.attempt("report", "--export", "tex", "--only", "by CWE", "--only", "nonsense")
    assert (result.code, files()) == (2, []) and "By project" in result.error
    workspace("report", "--export", "tex,csv", "--only", "by CWE")
    assert files() == [f"by-cwe-no-split-strict-protocol.{suffix}" for suffix in ("csv", "tex")]
    assert "cache hit, 1 tex file" in workspace("report", "--export", "tex", "--only", "by CWE").err
    workspace("runs", "rm", "weak")
    result = workspace("report", "--export", "tex", "--only", "function-level-no-split-strict-protocol.tex")
    assert len(files()) == 3 and "the other tex files" in result.err
    assert "earlier report" not in workspace("report", "--export", "tex,csv").err and len(files()) > 20


def test_every_command_warns_of_an_audited_leak_in_the_same_words(study, undrawn):
    def warnings(*command):
        return re.findall(r"The audit finds \d leaks in this split.*?\.", " ".join(study(*command).out.split()))

    leaky = "run", "-m", "coin", "--split", "random", "--protocol", "paper"
    assert warnings("run", "-m", "coin") == warnings(*leaky) == []
    study("audit")
    (said,) = warnings("score")
    assert warnings("run", "-m", "coin") == [] and said in study("score", "--json").err
    study("deps")
    for command in (leaky, ["table", "--split", "random"], ["report"]):
        assert warnings(*command) == [said]
    assert said in (study.results / "report.md").read_text()
    study("split", "--by", "random", "--protocol", "paper", "--seed", 5)
    study("audit")
    assert warnings("score") == []
