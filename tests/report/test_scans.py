"""The report, `compare` and `show` in a study with scan runs."""

import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.commands import Workspace
from tests.report.studies import answers, exported
from tests.runs import scanning
from tests.runs.scanning import flawed_project, function, scan
from tests.support import Project

pytestmark = pytest.mark.usefixtures("undrawn")
OWN = "py:scan_detectors:"
TRAP = "=<img src=x>|$.c"


@pytest.fixture(autouse=True)
def beside_the_detectors(monkeypatch):
    monkeypatch.chdir(Path(scanning.__file__).parent)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(scope="module")
def _flawed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    flawed_project(workspace := Workspace(folder / "workspace"), Project(folder / "project"), fixes=12)
    return workspace


@pytest.fixture
def flawed(_flawed, tmp_path):
    return _flawed.copy(tmp_path / "workspace")


def column(table, name):
    (heading,) = (each for each in table if name in each and not each.endswith(("low", "high")))
    return table[heading].fillna("")


def test_nobody_wins_with_a_net_recall_that_could_be_chance(flawed):
    scan(flawed, "coin")
    flawed("report")
    assert answers(flawed)[0].startswith("None. Only baselines have run.")
    scan(flawed, OWN + "blind")
    _, scores = scan(flawed, OWN + "lucky")
    assert scores["net_recall"]["low"] < 0 < scores["net_recall"]["value"]
    flawed("report")
    best, lead, _ = answers(flawed)
    assert best.startswith("None. No method has a net recall that is above 0 by more than chance.")
    assert ("lucky" in best, "16.67" in best, lead.startswith("There is none")) == (True, True, True)


def test_a_scan_is_not_hidden_by_a_winner_on_functions(flawed):
    flawed.run("-m", OWN + "blind", "--split", "none")
    scan(flawed, OWN + "blind")
    flawed("report")
    assert "Paired scan, on 12 fixes: no method has a net recall that is above 0" in answers(flawed)[0]
    scan(flawed, OWN + "knows")
    flawed("report")
    assert f"Paired scan, on 12 fixes: the best is {OWN}knows" in answers(flawed)[0]


def test_a_real_lead_is_found_and_a_method_that_could_cheat_is_doubted(flawed):
    for method in ("always", OWN + "blind", OWN + "knows"):
        scan(flawed, method)
    printed = flawed("report").prose
    best, lead, _ = answers(flawed)
    assert best.startswith(f"{OWN}knows (not isolated). net recall 100.00")
    assert "It could have looked up the answers. So high a score" in best
    assert lead.startswith("Only if it did not see the answers.")
    assert "It beats each of the 2 others" in lead
    assert "(not isolated) could have looked up the answers" in printed
    assert "A near-perfect score" in printed


def test_each_fix_says_who_found_it_where_and_what_became_of_the_alarm(workspace, project):
    def text(mended):
        return function("large", 30) + function("flaw", 6, True, mended)

    project.commit({TRAP: text(False), "NEWS <b>": "CVE-2020-1000\n"})
    workspace.collect(project, (project.commit({TRAP: text(True)}), "CVE-2020-1000", "CWE-787"))
    place = f"flaw, {TRAP}:31, rank 1"
    expected = {
        "knows": f"cleared: {place}",
        "blind": f"stays: {place}",
        "calmer_once_fixed": f"sinks: {place}",
        "unsure_once_fixed": f"failed once fixed (unreadable): {place}",
        "unsure_of_the_flaw": "failed (unreadable)",
        "backwards": f"only once fixed: {place}",
        "longest": "missed: rank 2",
    }
    runs = [scan(workspace, OWN + name, "--budget-lines", 20) for name in expected]
    workspace("report", "--export", "csv")
    table = exported(workspace, "who-found-each-fix*")
    assert {name: column(table, name).item() for name in expected} == expected
    assert table["Found by"].item() == sum(scores["before_only"]["value"] for _, scores in runs) == 2
    assert sorted(exported(workspace, "failed-scans*")["Tree"]) == ["after", "before"]
    assert exported(workspace, "trees-that-name*")["Files"].to_dict() == {"CVE-2020-1000": "NEWS <b>"}
    assert "For 1 fix, a file of the tree names the CVE" in answers(workspace)[2]
    assert "whose tree" not in (workspace.results / "report.md").read_text()
    page = (workspace.results / "report.html").read_text()
    assert "No sample failed." not in page
    assert ("<img" in page, "<b>" in page, "&lt;img src=x&gt;" in page) == (False, False, True)

    function_id = workspace.table("functions").query("label == 1").function_id.item()
    shown = [row for row in workspace("show", function_id, "--json").json["scans"] if row["run"] == runs[0][0].name]
    assert [(row["side"], row["line"]) for row in shown] == [("before", 31), ("after", None)]
    assert "failed: unreadable" in workspace("show", function_id).out


def test_the_figure_and_the_groups_have_the_runs_scores(flawed, monkeypatch, server):
    figures = []
    monkeypatch.setattr("vuleval.documents.drawing.inline_svg", lambda figure, _: figures.append(figure) or "")
    scan(flawed, OWN + "lucky")
    scan(flawed, OWN + "knows", "--trials", 2)
    flawed(*server.command("--task", "scan", "--split", "none", method="gpt-4"))
    flawed("report", "--export", "csv")
    (chart,) = (each.chart for each in figures if each.title == "Recall against lines read")
    assert chart.tick_names == ["500", "1,000", "2,000", "5,000", "10,000"]
    knows, lucky = chart.curves[:2]
    assert (knows.y, knows.twin, lucky.y) == ([1] * 5, [0] * 5, [1] * 5)
    assert lucky.twin == pytest.approx([10 / 12] * 5)
    assert column(exported(flawed, "by-cwe*"), "lucky").to_dict() == {"CWE-787": pytest.approx(16.6667)}
    assert column(exported(flawed, "by-reliable*"), "knows").to_dict() == {"sole_change": 100, "trusted": 100}
    assert list(exported(flawed, "by-project*")["Fixes"]) == [12]
    assert column(exported(flawed, "who-found*"), "knows").str.endswith("(2 of 2 trials)").all()


def test_amounts_are_never_percent_and_compare_leads_with_the_headline(flawed, server):
    server.answer = lambda call: f"VULNERABLE: {'YES' if 'strcpy' in call.query and '> 8' not in call.query else 'NO'}"
    command = "--task", "scan", "--split", "none", "--set", "output_price=2"
    runs = [flawed.run(*server.command(*command, "--set", f"input_price={price}")[1:]).name for price in (1, 3)]
    rows = {row["metric"]: row for row in flawed("compare", *runs, "--json").json}
    printed = flawed("compare", *runs).out.splitlines()
    cells = {line.split()[0]: line.split()[1:] for line in printed if line and line.split()[0] in rows}
    assert list(cells) == ["net_recall", "recall", "recall_fixed", "coverage", "findings_per_kloc", "cost_per_fix"]
    flawed("report", "--export", "csv")
    table = pd.concat(map(pd.read_csv, (flawed.results / "export").glob("paired-scan-*protocol.csv"))).set_index("Run")
    for metric, heading in (("findings_per_kloc", "Findings/kloc"), ("cost_per_fix", "Dollars per fix found")):
        assert float(cells[metric][0]) == pytest.approx(rows[metric]["first_value"], rel=0.05)
        assert table.loc[runs[0], heading] == pytest.approx(rows[metric]["first_value"])
    assert float(cells["cost_per_fix"][2]) == pytest.approx(rows["cost_per_fix"]["difference"], rel=0.05)


def test_the_other_commands_work_and_the_reports_own_repeat_the_scan(flawed, tmp_path):
    run, _ = scan(flawed, "length", "--scope", "files", "--budget-lines", 7, "--skip-rule", "a b*", "--limit", 5)
    scores = flawed("score", "--json").json
    for command in (("audit",), ("lock",), ("clean", "--replies", "--unfinished"), ("report", "--export", "md,tex")):
        flawed(*command)
    assert flawed("score", "--json").json == scores
    again = Workspace(tmp_path / "again")
    for line in (flawed.results / "report.md").read_text().splitlines():
        if line.startswith("    vuleval "):
            again(*shlex.split(line.replace("report-fixes.csv", str(flawed.results / "report-fixes.csv")))[1:])
    assert scanning.table(again.results / "runs" / run.name, "findings").equals(scanning.table(run, "findings"))
