"""Tables fit 80 columns, and lose nothing for it."""

import re
from collections import Counter

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from tests.report.studies import imported
from vuleval.cli import output
from vuleval.documents.document import Marked, Score, Table, cell_text
from vuleval.documents.formats.terminal import styled_lines, to_text

NAME = "codet5-base_finetuned-on-primevul_lr2e-5_batch32_second-try"
METHOD = "a_detector_whose_name_takes_up_most_of_a_line_all_by_itself_"


def check(table, text):
    assert max(map(cell_len, text.splitlines())) <= 80, text
    words = Counter(word for row in table.rows for cell in row for word in cell_text(cell).split())
    assert not words - Counter(word.lstrip("*") for word in text.split()), text
    assert all(cell_text(cell) in text for row in table.rows for cell in row if isinstance(cell, Score))


WORDS = st.lists(st.sampled_from(["a", "名前", "x" * 20, "y" * 40, "z" * 78]), max_size=5).map(" ".join)
SCORES = st.none() | st.builds(Score, st.floats(-1, 1), st.just(-1.0), st.floats(-1, 1))


@given(st.lists(st.sampled_from([WORDS, SCORES, st.integers(0, 10**9)]), max_size=12), st.integers(1, 4), st.data())
def test_any_table_fits(kinds, rows, data):
    cells = [[data.draw(kind) for kind in (WORDS, *kinds)] for _ in range(rows)]
    table = Table("A title " * 20, [f"Column {at}" for at in range(len(kinds) + 1)], cells, notes=["A note. " * 20])
    check(table, to_text(table))


def test_each_block_says_whose_scores_it_has():
    names = [Marked.of("net", marks, spelled=False) for marks in ([], [], ["oracle"])]
    rows = [[name, *(Score(at / 10 + column / 100, 0, 1) for column in range(6))] for at, name in enumerate(names)]
    table = Table("Scores", ["Method", *"ABCDEF"], rows)
    lines = to_text(table).splitlines()
    for at, name in enumerate(("net #1", "net #2", "net (oracle)")):
        values = re.findall(r"\d+(?=\.00 )", " ".join(line for line in lines if line.startswith(name)))
        assert values == [str(10 * at + column) for column in range(6)]
    assert len(list(styled_lines(table, 200))) == 6 < len(lines)


def test_words_fill_a_gap_beside_the_first_scores():
    rows = [["net", *[Score(0.5, 0.25, 0.75)] * 6, "net-0123456789"]]
    lines = to_text(Table("Scores", ["Method", *"ABCDEF", "Run"], rows)).splitlines()
    assert [line.split()[1:] for line in lines if line.startswith("Method")] == [[*"ABC"], [*"DEF"], ["Run"]]
    lines = to_text(Table("Scores", ["Method", *"ABCDEF", "Run"], [[*rows[0][:-1], "net-01"]])).splitlines()
    assert [line.split()[1:] for line in lines if line.startswith("Method")] == [[*"ABC", "Run"], [*"DEF"]]


@pytest.fixture
def fitting(monkeypatch):
    """Runs a command, and checks what it prints against the tables that it was given."""
    tables = []
    monkeypatch.delenv("COLUMNS")
    # As when the output is piped.
    monkeypatch.setattr("sys.__stdout__", None)
    monkeypatch.setattr(output, "styled_lines", lambda table, width: tables.append(table) or styled_lines(table, width))

    def run(workspace, *command):
        tables.clear()
        printed = workspace(*command).out
        assert tables, command
        # Source code keeps its lines, and a path that is longer than a line stays whole.
        kept = printed[printed.index(f"\n{tables[0].title}\n") :] if command[0] == "show" else printed
        for table in tables:
            check(table, "\n".join(line for line in kept.splitlines() if len(line.split()) > 1 or len(line) <= 80))
        return printed

    return run


def test_every_command_fits(study, fitting, server, tmp_path, undrawn):
    study.table("functions")[["function_id"]].assign(predicted=1)[::2].to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "a.c").write_text(f"int {METHOD}(char *s) {{ return s[0]; }}\n")
    grid = '[[runs]]\nmethod = ["coin", "length"]\nsplit = ["time", "random"]\n'
    (tmp_path / "s.toml").write_text(grid)
    fitting(study, "run", "-m", "tfidf", "--name", NAME, "--pairs", "--perturb")
    function = pd.read_parquet(next(study.results.glob("runs/*/predictions.parquet"))).function_id[0]
    for command in (
        ["collect", "synthetic:"],
        ["collect", "--dry-run", "--repo", "tcpdump", "--limit", 20],
        ["score", "--predictions", tmp_path / "a.csv", "--name", METHOD],
        ["run", "--task", "repo", "--context", "upper", "-m", "tfidf"],
        ["run", "--task", "dependency", "-m", "jaccard"],
        ["run", "--task", "scan", "-m", "length", "--limit", 2],
        ["run", "--task", "type", "-m", "coin"],
        [*server.command("--limit", 2), "--dry-run"],
        ["compare", NAME, METHOD],
        ["show", function],
        ["scan", tmp_path / "a.c", "-m", "length"],
        ["sweep", tmp_path / "s.toml", "--dry-run", "-d", "default"],
        ["lock", "--check", study("lock", "--json").json["file"]],
        ["methods", "codet5"],
        ["methods", "--all"],
        ["clean", "--dry-run"],
        *([name] for name in ("slice", "deps", "split", "audit", "lock", "sweep", "doctor", "table", "report")),
    ):
        fitting(study, *command)
    ids = [row["run"] for row in study("runs", "--json").json]
    assert {*ids, NAME} <= set(fitting(study, "runs").split())
    assert all(name in fitting(study, "score") for name in (NAME, ids[1]))


def test_an_import_fits(workspace, fitting):
    imported(workspace)
    fitting(workspace, "import", "table", workspace.path / "rows.jsonl", "-d", NAME)


def test_methods_that_run_here_come_first_and_retired_ones_on_request(workspace, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: None)
    cards = workspace("methods", "--json").json
    retired = {card["name"] for card in cards if card["retired"]}

    def names(*flags):
        known = {card["name"] for card in cards}
        return [word for word in re.findall(r"(?m)^(\S+)  ", workspace("methods", *flags).out) if word in known]

    here = [card["name"] for card in cards if card["available"] and not card["retired"]]
    assert names()[: len(here)] == here and "cppcheck" in names()[len(here) :]
    assert set(names("--all")) - set(names()) == retired >= {"gpt-4", "chatgpt"}
