"""A repeated command is a cache hit, and a changed setting redoes only what rests on it."""

import json
import re
import shutil
import subprocess
import sys

import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.commands import Workspace
from tests.support import needs_program

TABLES = ["fixes", "functions", "dependencies", "skipped", "splits/time"]


def rebuilt(result):
    return set(re.findall(r"(?m)^(collect|slice|deps|split|run|score|report): (?!cache hit)", result.err))


def test_every_command_is_a_hit_the_second_time(study):
    commands = [["collect", "synthetic:"], ["slice"], ["deps"], ["split"]]
    commands += [["run", "--task", "repo", "--method", "tfidf"], ["score"], ["report"]]
    first = [study(*command).out for command in commands]
    for command, out in zip(commands, first, strict=True):
        again = study(*command)
        assert (again.out, rebuilt(again)) == (out, set())
        assert f"{command[0]}: cache hit" in again.err


def test_a_seed_redoes_only_the_splits_that_use_it(study):
    study("run", "--method", "length", "--split", "random")
    study("run", "--method", "length", "--split", "time")
    before = study.table("splits/random")
    assert rebuilt(study("split", "--by", "random", "--seed", 7)) == {"split"}
    assert not study.table("splits/random").equals(before)
    assert rebuilt(study("run", "--method", "length", "--split", "time")) == set()
    remembered = study("run", "--method", "length")
    assert rebuilt(remembered) == {"run"}
    assert "random split" in remembered.out


@needs_program("cflow")
def test_an_engine_redoes_only_the_runs_that_read_dependencies(study):
    study("run", "--method", "tfidf")
    study("run", "--task", "repo", "--method", "tfidf")
    assert rebuilt(study("deps", "--engine", "cflow")) == {"deps"}
    assert rebuilt(study("run", "--method", "tfidf")) == set()
    after = study("run", "--task", "repo", "--method", "tfidf")
    assert rebuilt(after) == {"run"}
    assert "cflow engine" in after.out


def test_dates_are_remembered_only_if_they_work(study):
    dates = sorted(study.table("fixes").date.dt.strftime("%Y-%m-%d"))
    study("split", "--dates", f"{dates[15]},{dates[30]}")
    assert "leaves the training part empty" in study.attempt("split", "--dates", "1990-01-01,1991-01-01").error
    assert rebuilt(study("run", "--method", "always")) == {"run"}
    joined = study.table("splits/time").merge(study.table("functions")).merge(study.table("fixes"))
    assert joined.query("part == 'test'").date.min().strftime("%Y-%m-%d") == dates[30]
    assert study("split", "--dates", "none", "--json").json["dates"] is None


def test_two_builds_hold_equal_tables_whatever_the_order_and_the_workers(study, tmp_path):
    other = Workspace(tmp_path / "other")
    other("collect", "synthetic:", "--limit", 15)
    other("deps")
    other("collect", "synthetic:")
    other("deps", "--jobs", 2)
    other("split")
    for name in TABLES:
        pd.testing.assert_frame_equal(study.table(name), other.table(name))
    assert study.run("--task", "repo", "-m", "tfidf").name == other.run("--task", "repo", "-m", "tfidf").name


def test_collecting_more_withdraws_stale_tables_and_leaves_runs_alone(workspace):
    workspace("collect", "synthetic:", "--limit", 25)
    folder = workspace.run("--method", "coin")
    stored, scores = {path: path.read_bytes() for path in folder.iterdir()}, workspace("score", "--json").json
    workspace("collect", "synthetic:")
    assert not (workspace.data / "functions.parquet").exists()
    assert not (workspace.data / "splits" / "time.parquet").exists()
    assert workspace("score", "--json").json == scores
    assert workspace.run("--method", "coin") != folder
    assert {path: path.read_bytes() for path in folder.iterdir()} == stored
    workspace("report")
    titles = re.findall(r"(?m)### Function level[^:\n]*$", (workspace.results / "report.md").read_text())
    assert sorted("earlier state" in title for title in titles) == [False, True]


@pytest.mark.parametrize("lost", ["functions.parquet", "skipped.parquet", ".cache"])
def test_a_lost_file_comes_back(study, lost):
    before = {name: study.table(name) for name in TABLES}
    shutil.rmtree(study.data / lost) if lost == ".cache" else (study.data / lost).unlink()
    assert "Warning" not in study("deps").err + study("split").err
    for name in TABLES:
        pd.testing.assert_frame_equal(study.table(name), before[name])


def test_an_edited_table_is_kept_aside_and_never_scored(study):
    original = study.table("functions")
    original.assign(label=1).to_parquet(study.data / "functions.parquet")
    assert "kept as functions.parquet.changed-1" in study("slice").err
    pd.testing.assert_frame_equal(study.table("functions"), original)
    assert pd.read_parquet(study.data / "functions.parquet.changed-1").label.all()


def test_all_stored_data_is_stamped(study):
    study("run", "--task", "repo", "--method", "tfidf")
    study("report")
    tables, manifests = list(study.path.rglob("*.parquet")), list(study.path.rglob("*.json"))
    assert {pq.read_schema(path).metadata[b"vuleval.format_version"] for path in tables} == {b"1"}
    assert {json.loads(path.read_text())["format_version"] for path in manifests} == {1}


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        (["--help"], {"torch", "pandas", "pyarrow", "sklearn"}),
        (["methods"], {"torch", "pandas", "pyarrow", "sklearn"}),
        (["run", "--task", "repo", "--method", "tfidf"], {"torch", "sklearn"}),
    ],
)
def test_help_and_cache_hits_import_nothing_heavy(study, arguments, absent):
    study.baselines = True
    study(*arguments)
    command = [sys.executable, "-X", "importtime", "-m", "vuleval", "-w", study.path, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))
    assert "click" in imported
    assert imported.isdisjoint(absent)


def test_building_imports_no_learner_and_a_lock_file_still_rebuilds(project, tmp_path):
    project.commit({"a.c": "int f(int n) { return n; }\n"})
    fix = project.commit({"a.c": "int f(int n) { return -n; }\n"})
    (tmp_path / "fixes.csv").write_text(f"repo,commit\n{project.path},{fix}\n")

    def imports(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "vuleval", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr

    imported = imports("collect", "fixes.csv") + imports("slice") + imports("deps")
    assert not {"scipy", "sklearn", "matplotlib", "torch"} & set(imported.split())
    imports("lock")
    imports("-d", "again", "collect", "default.lock.json")


def test_the_store_imports_pandas_only_when_it_is_needed():
    script = """
import sys, pyarrow as pa
import vuleval.store.tables
assert "pandas" not in sys.modules
assert pa.Table.from_pylist([{"a": 1}]).to_pandas().a.tolist() == [1]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
