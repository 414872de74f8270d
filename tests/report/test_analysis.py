"""The report's own numbers, against `compare`, pandas and scikit-learn."""

import itertools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, f1_score, matthews_corrcoef

from tests.commands import Workspace
from tests.report.studies import answers, exported, imported, supply
from vuleval.documents.document import HeatMap, Overlap
from vuleval.metrics.detection import FAILED
from vuleval.tasks.detection.verdicts import at_least, precision_recall


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Three detectors, one of which sometimes fails, with the report's CSV files and what its figures show."""
    workspace = Workspace(tmp_path_factory.mktemp("analysis"))
    functions, figures = imported(workspace), {}
    runs = {"strong": (3, 0), "fair": (1.5, 0), "flaky": (1.2, 0.08)}
    verdicts = pd.DataFrame({name: supply(workspace, functions, name, *how) for name, how in runs.items()})
    with pytest.MonkeyPatch.context() as patch:
        keep = lambda figure, _: figures.update({type(figure.chart): figure.chart}) or ""  # noqa: E731
        patch.setattr("vuleval.documents.drawing.inline_svg", keep)
        workspace("report", "--export", "csv", "--vote", "strong,fair,flaky")
    return SimpleNamespace(workspace=workspace, functions=functions, verdicts=verdicts, figures=figures)


def test_the_paired_tests_are_those_of_compare(made):
    leads = exported(made.workspace, "the-lead-*")
    for rival in ("fair", "flaky", "always"):
        (row,) = [row for row in made.workspace("compare", "strong", rival, "--json").json if row["metric"] == "mcc"]
        shown = leads.loc[rival, ["Lead of the best", "Lead of the best low", "Lead of the best high"]].tolist()
        assert shown == pytest.approx([100 * row[name] for name in ("difference", "low", "high")], abs=1e-4)
        assert leads.p[rival] == pytest.approx(row["p"])
    best, real, _ = answers(made.workspace)
    assert best.startswith("strong. MCC ") and real.startswith("Yes. Its lead in MCC over fair")


def test_overlap_counts_what_each_finds_alone_and_together(made):
    alarms, vulnerable = made.verdicts == 1, made.functions.label == 1
    table, alone = exported(made.workspace, "alone-and-together-*"), alarms.sum(axis=1) == 1
    for name in alarms:
        expected = [
            (alarms[name] & part).sum() for part in (vulnerable, vulnerable & alone, ~vulnerable, ~vulnerable & alone)
        ]
        assert table.loc[name].tolist()[:4] == expected
    assert table.Found["At least one"] == alarms[vulnerable].any(axis=1).sum()
    assert table.Found["All of them"] == alarms[vulnerable].all(axis=1).sum()
    chart = made.figures[Overlap]
    counts = alarms[vulnerable][list(chart.names)].value_counts().to_dict()
    assert {members: count for members, count in chart.counts.items() if count} == counts


@pytest.mark.parametrize("needed", [1, 2, 3])
def test_a_vote_scores_as_its_verdicts_do(made, needed):
    row, labels = exported(made.workspace, "a-vote-*").iloc[needed - 1], made.functions.label
    alarm = (made.verdicts == 1).sum(axis=1) >= needed
    undecided = ~alarm & ((made.verdicts != 0).sum(axis=1) >= needed)
    # On a vulnerable function a failure is a miss. On a safe one it is no true negative.
    counted = ~undecided | (labels == 1)
    mcc = matthews_corrcoef(labels[counted], alarm[counted])
    assert undecided.any()
    assert [row.MCC, row.F1, row.Coverage] == pytest.approx(
        [100 * mcc, 100 * f1_score(labels, alarm), 100 * (1 - undecided.mean())], abs=1e-4
    )
    assert row.Gain == pytest.approx(100 * (mcc - matthews_corrcoef(labels, made.verdicts.strong)), abs=1e-4)


def test_the_heat_map_has_each_cwes_recall(made):
    chart, vulnerable = made.figures[HeatMap], made.functions[made.functions.label == 1]
    found = (made.verdicts.flaky == 1)[vulnerable.index].groupby(vulnerable.types.str[0]).mean()
    assert chart.columns == ["CWE-125 (50)", "CWE-787 (50)", "Flagged, of all"]
    assert dict(chart.rows)["flaky"] == pytest.approx([*found, (made.verdicts.flaky == 1).mean()])
    assert exported(made.workspace, "by-cwe-*").flaky.tolist() == pytest.approx((100 * found).tolist())


def test_wrong_verdicts_are_wrong_and_counted(made):
    text = (
        (made.workspace.results / "report.md")
        .read_text()
        .partition("### Wrong verdicts of flaky")[2]
        .partition("##")[0]
    )
    verdicts, labels = made.verdicts.flaky, made.functions.label
    misses, false = (set(labels.index[(labels == label) & (verdicts == 1 - label)]) for label in (1, 0))
    assert f"has {len(misses)} misses and {len(false)} false alarms; 6 shown" in text
    for kind, wrong in (("- Missed", misses), ("- False alarm", false)):
        listed = [line[-21:-1] for line in text.splitlines() if line.startswith(kind)]
        assert len(listed) == 3 and wrong.issuperset(listed)


def test_a_vote_fails_just_where_the_failed_voters_could_decide_it():
    codes = np.array(list(itertools.product((0, 1, FAILED), repeat=4)), dtype=np.int8)
    for needed in range(1, 5):
        for votes, result in zip(codes.tolist(), at_least(needed, codes.T), strict=True):
            ways = itertools.product(*((0, 1) if vote == FAILED else (vote,) for vote in votes))
            possible = {sum(way) >= needed for way in ways}
            assert result == (FAILED if len(possible) == 2 else possible.pop())


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([-np.inf, 0.0, 0.2, 0.5, 1.0])), min_size=1, max_size=30))
def test_the_area_under_a_drawn_curve_is_the_pr_auc(pairs):
    labels, scores = np.array([1, *(label for label, _ in pairs)]), np.array([0.5, *(score for _, score in pairs)])
    recall, precision = precision_recall(labels, scores)
    expected = average_precision_score(labels, np.maximum(scores, -9))
    assert np.sum(np.diff(recall, prepend=0) * precision) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--vote strong,fiar", "Did you mean 'fair'?"),
        ("--vote strong", "two or more runs"),
        ("--export xls", "unknown format 'xls'"),
    ],
)
def test_a_bad_option_leaves_the_report_as_it_was(made, options, words):
    before = (made.workspace.results / "report.html").read_bytes()
    result = made.workspace.attempt("report", *options.split())
    assert (result.code, words in result.error) == (2, True)
    assert (made.workspace.results / "report.html").read_bytes() == before
