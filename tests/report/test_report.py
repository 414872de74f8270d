"""The report's contents, its cache, its exports and its commands."""

import csv
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.commands import Workspace
from tests.report.studies import exported
from tests.support import needs_program
from vuleval.core.resources import configs_dir
from vuleval.methods.registry import builtin_cards
from vuleval.tasks.registry import task_named
from vuleval.tasks.tables.papers import card_of

pytestmark = pytest.mark.usefixtures("undrawn")


def test_the_report_holds_every_task_the_statistics_and_what_was_skipped(study):
    study("run", "--task", "dependency", "--method", "jaccard")
    study("run", "--method", "always", "--limit", 10)
    study("run", "--method", "coin")
    rows = study("run", "--task", "repo", "--method", "tfidf", "--json").json
    assert {row["run"] for row in study("report", "--json").json} >= {rows[0]["run"]}
    markdown, page = ((study.results / name).read_text() for name in ("report.md", "report.html"))
    assert len(re.findall(r"(?m)### Function level, time split[^:\n]*$", markdown)) == 2
    functions, dependencies = study.table("functions"), study.table("dependencies")
    totals = f"| {len(functions)} | {functions.label.sum()} | {len(dependencies)} | {dependencies.related.sum()} |"
    assert totals in next(line for line in markdown.splitlines() if line.startswith("| All |"))
    for words in (
        "collect -d default synthetic:",
        "Dependency retrieval",
        "Repository level",
        "no function changed",
        rows[0]["run"],
    ):
        assert words in markdown
        assert words in page
    assert not re.search(r'(src|href)="(?!#|data:)', page)


def test_dependencies_are_counted_by_part(study):
    study("report", "--export", "csv")
    placed = study.table("dependencies").merge(study.table("splits/time")).groupby("part").related
    table = exported(study, "time-split-*").sort_index()
    assert (table.Dependencies.tolist(), table.Related.tolist()) == (placed.size().tolist(), placed.sum().tolist())


def test_context_and_split_are_set_side_by_side_and_every_export_says_synthetic(study):
    def mcc(*options):
        rows = study("run", "-m", "tfidf", *options, "--json").json
        return next(row for row in rows if (row["group"], row["metric"]) == ("all", "mcc"))

    alone, context, shuffled = mcc(), mcc("--task", "repo"), mcc("--split", "random")
    study("report", "--export", "csv,svg")
    (compared,) = [
        row for row in study("compare", context["run"], alone["run"], "--json").json if row["metric"] == "mcc"
    ]
    row = exported(study, "what-context-changes-*").loc["tfidf + jaccard, k=3"]
    expected = [100 * alone["value"], 100 * context["value"], 100 * compared["difference"], compared["p"]]
    assert row[["Function level", "Repository level", "Change", "p"]].tolist() == pytest.approx(expected, abs=1e-4)
    values = re.findall(r"text-anchor: end[^>]*>(-?\d+\.\d)<", exported(study, "random-against-time-split*"))
    assert values == [f"{100 * each['value']:.1f}" for each in (alone, shuffled)]
    files = [path for path in (study.results / "export").iterdir() if "as-published" not in path.name]
    assert len(files) > 20
    assert [path.name for path in files if "synthetic" not in path.read_text()] == []


def test_the_commands_make_the_same_runs_in_an_empty_folder(workspace, tmp_path, monkeypatch):
    workspace("collect", "synthetic:", "--limit", 30)
    for seed in (7, 8):
        workspace("split", "--by", "random", "--seed", seed)
        workspace("run", "-m", "coin", "--limit", 12)
    workspace("run", "--task", "repo", "-m", "has_context", "--retriever", "bm25", "-k", 1, "--split", "time")
    workspace("report", "--cases", 1)
    first = (workspace.results / "report.md").read_text()
    assert "vuleval collect -d default report-fixes.csv" in first
    again = Workspace(tmp_path / "again")
    monkeypatch.chdir(workspace.results)
    for command in re.findall(r"(?m)^    vuleval (.*)", first):
        again(*shlex.split(command))
    assert {path.name for path in (again.results / "runs").iterdir()} == {path.name for path in Path("runs").iterdir()}
    assert (again.results / "report.md").read_text().partition("## Time")[0] == first.partition("## Time")[0]


def test_a_repeated_report_imports_nothing_heavy_and_a_change_ends_the_hit(study):
    study("run", "-m", "length")
    first = study("report", "--export", "csv", "--json")
    program = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    program += "from vuleval.cli.main import main; main()"
    command = [sys.executable, "-c", program, "-w", study.path, "report", "--export", "csv", "--json"]
    again = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "report: cache hit" in again.stderr and "export: cache hit" in again.stderr
    assert again.stdout == first.out
    assert not {"matplotlib", "pandas", "scipy", "sklearn", "jinja2"} & set(again.stderr.split())
    for lost in ("report.html", "scores.parquet"):
        (study.results / lost).unlink()
        assert "report: cache hit" not in study("report").err and (study.results / lost).exists()
    assert "report: cache hit" not in study("report", "--cases", 1).err
    study("run", "-m", "coin")
    assert "the csv files in" in study("report").err
    assert "coin" in (study.results / "report.md").read_text()


def test_an_export_removes_its_own_stale_files_and_no_others(study):
    study("run", "-m", "length")
    study("report", "--export", "tex")
    folder = study.results / "export"
    edited, stale = sorted(folder.glob("function-level-*"))[:2]
    edited.write_text("mine")
    (folder / "paper.tex").write_text("mine")
    (study.results / "runs").rename(study.results / "old runs")
    study("report", "--export", "latex")
    assert not stale.exists() and edited.read_text() == (folder / "paper.tex").read_text() == "mine"
    assert "No method has been scored yet." in (study.results / "report.md").read_text()


@needs_program("flawfinder")
def test_published_figures_stand_beside_ours_and_code_can_be_left_out(study):
    study("run", "-m", "flawfinder")
    study("run", "--task", "dependency", "-m", "bm25plus")
    study("report", "--export", "csv")
    detectors, retrievers = (exported(study, f"beside-the-paper-{name}-*") for name in ("time", "retrieval"))
    assert detectors.index.tolist() == ["flawfinder", "Flawfinder (paper, other data)"]
    assert detectors.iloc[1][["MCC", "F1", "Precision", "Recall"]].tolist() == [9.73, 13.54, 8.55, 32.52]
    assert retrievers.loc["BM25+ (paper, other data)", ["pre_capped@3", "rec@5"]].tolist() == [71.45, 77.37]
    assert "queries: scores and intervals are mostly noise" in (study.results / "report.md").read_text()
    assert 'class="code"' in (study.results / "report.html").read_text()
    study("report", "--cases", 0)
    assert 'class="code"' not in (study.results / "report.html").read_text()


def test_every_published_figure_is_shown_and_names_a_card():
    papers = [task_named(task).paper(split, ()) for task in ("function", "dependency") for split in ("time", "random")]
    papers += [task_named(task).paper("none", ["view=d2a"]) for task in ("function", "type")]
    cards = {card.name for kind in ("detector", "retriever") for card in builtin_cards(kind)}
    assert {card_of(row.method) for paper in papers for row in paper.rows} <= cards
    tables = [path for path in (configs_dir() / "published").glob("*.csv") if "dataset" not in path.name]
    stored = sum(len(list(csv.DictReader(path.read_text().splitlines()))) for path in tables)
    assert sum(len(paper.rows) * len(paper.metrics) for paper in papers) == stored
