"""`run --after`, in every task."""

import pandas as pd
import pytest

from tests.llm import says


@pytest.fixture(autouse=True)
def _with_baselines(study):
    study.baselines = True


def days(study):
    fixes = study.table("fixes")
    return fixes.set_index("fix_id").date.dt.strftime("%Y-%m-%d")


def fixes_of(study, run, table):
    rows = pd.read_parquet(study.results / "runs" / run / f"{table}.parquet")
    return set(rows[rows.part == "test"].fix_id if table == "labels" else rows.fix_id)


@pytest.mark.parametrize(
    ("task", "method", "table"),
    [
        ("function", "length", "labels"),
        ("repo", "always", "labels"),
        ("type", "never", "labels"),
        ("dependency", "jaccard", "queries"),
        ("scan", "always", "fixes"),
    ],
)
def test_only_later_fixes_are_tested_and_the_baselines_share_them(study, task, method, table):
    dated = days(study)
    day = sorted(dated)[-8]
    split = "time" if method == "length" else "none"
    rows = study("run", "--task", task, "-m", method, "--split", split, "--after", day, "--json").json
    assert len({row["sample"] for row in rows}) == 1 and all(f"after {day}" in row["notes"] for row in rows)
    assert len({row["method"] for row in rows}) > 1 or task in ("type", "dependency")
    for run in {row["run"] for row in rows}:
        assert {dated[fix] > day for fix in fixes_of(study, run, table)} == {True}


def test_each_card_has_its_own_cutoff_and_other_methods_take_both(study, server, tmp_path):
    server.answer = lambda call: says("VULNERABLE: NO")
    ordered, cards = sorted(days(study)), []
    for name, day in (("early", ordered[-4]), ("late", ordered[-2])):
        (card := tmp_path / f"{name}.toml").write_text(f'name = "{name}"\nextends = "llm"\ntraining_cutoff = {day}\n')
        cards += ["-m", card]
    rows = study(
        *server.command(*cards, "--after", "cutoff", "--limit", 4, "--json", "--split", "time", method="always")
    ).json
    found = {(row["method"], note[6:]) for row in rows for note in row["notes"] if note.startswith("after ")}
    shared = {(name, ordered[at]) for name in ("always", "never", "length", "tfidf") for at in (-4, -2)}
    assert found == {("early", ordered[-4]), ("late", ordered[-2]), *shared}
    words = "--after", ordered[-2], "--limit", 4, "--no-baselines", "--split", "time"
    again = study(*server.command(*words, method=str(cards[-1])))
    assert "run: cache hit" in again.err


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("-m always --after 30/06/2025", 2, "such as 2025-06-30"),
        ("-m always --after 2025-02-30", 2, "such as 2025-06-30"),
        ("-m always --after cutoff", 2, "no method here has a training cut-off"),
        ("-m gpt-4 --set model=other --after cutoff", 2, "cut-off of other is not known"),
        ("-m always --after 2999-01-01", 1, "no fix after 2999-01-01; its last is of"),
    ],
)
def test_a_day_that_cannot_serve_is_explained(study, words, code, message):
    result = study.attempt("run", *words.split())
    assert result.code == code and message in result.error
