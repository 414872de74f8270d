"""Any one file may be damaged or deleted, and none from a newer version is read or replaced."""

import json
import os
import random
import shutil

import pyarrow.parquet as pq
import pytest

from tests.faults import STUDY, carry_out, contents, tables
from tests.importing import jsonl, numbered
from vuleval.core.records import Verdict
from vuleval.store import schemas
from vuleval.store.artifacts import Key, create_artifact, open_artifact
from vuleval.store.atomic import DamagedError
from vuleval.store.tables import read_rows
from vuleval.tasks.base.journals import journal_writer, read_journal


def flip(path):
    """As a failing disk does it, which changes neither size nor date. In JSON it hits a digit, and breaks no syntax."""
    stat, data = path.stat(), bytearray(path.read_bytes())
    digits = [at for at, byte in enumerate(data) if chr(byte) in "23456789"] if path.suffix == ".json" else []
    data[digits[-1 if len(digits) < 9 else len(digits) // 2] if digits else len(data) // 10] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


HARMS = {"deleted": os.unlink, "cut": cut, "flipped": flip}
# The files of a group are harmed together. No group holds both copies of anything.
GROUPS = {
    "plain tables": ["data/*/*.parquet", "data/*/splits/*", "data/*/*.json", "results/*/scores.parquet"],
    "cached tables": ["data/*/.cache/*/*/*.parquet", "data/*/.cache/spares/*", "results/*/.cache/*/*/*.parquet"],
    "cached manifests": ["*/*/.cache/*/*/manifest.json", "data/*/.cache/published.json"],
    "runs' tables": ["results/*/runs/*/rankings.parquet"],
    "runs' manifests": ["results/*/runs/*/manifest.json"],
}


def harm_all(workspace, patterns, harm):
    for pattern in patterns:
        found = [path for path in workspace.path.glob(pattern) if path.is_file()]
        assert found, pattern
        for path in found:
            HARMS[harm](path)


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("group", GROUPS)
def test_the_next_commands_end_with_the_same_tables(finished, expected, group, harm, monkeypatch):
    harm_all(finished, GROUPS[group], harm)
    monkeypatch.setattr("vuleval.datasets.fixture.fixture_repository", lambda repo: pytest.fail("needed a clone"))
    # Without the commands that gave the claims and the seed.
    carry_out(finished, STUDY[3:])
    assert tables(finished) == expected


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("also", ["data/*/.cache/shards/*/*/*", "data/.cache/**/*.pack"])
def test_with_both_copies_lost_the_tables_are_built_again(finished, expected, also, harm):
    if "pack" in also:
        shutil.rmtree(finished.data / ".cache" / "shards")
    both = ["data/*/[fd][ue]*.parquet", "data/*/.cache/slice/*/*.parquet", "data/*/.cache/deps/*/*.parquet"]
    harm_all(finished, [*both, also], harm)
    assert "slice: 4" in finished("deps").err
    assert tables(finished) == expected


def test_skipped_rows_come_back_to_the_stage_that_made_them(workspace, project):
    project.commit({"a.c": "int f(void) { return 1; }\n"})
    fix, idle = project.commit({"a.c": "int f(void) { return 2; }\n"}), project.commit({"README": "text"})
    workspace.collect(project, fix, idle, "f" * 40)
    workspace("deps")
    before = tables(workspace)
    assert list(workspace.table("skipped").stage) == ["collect", "slice"]
    shutil.rmtree(workspace.data / ".cache")
    shutil.rmtree(project.path)
    workspace("deps")
    (workspace.data / "skipped.parquet").unlink()
    workspace("slice")
    assert tables(workspace) == before


def test_a_damaged_run_is_named_and_left_out(finished):
    (run,) = finished.results.glob("runs/coin-*")
    flip(run / "predictions.parquet")
    scored = finished("score", "--json")
    assert f"{run} is damaged" in scored.err
    assert {row["method"] for row in scored.json} == {"jaccard"}


@pytest.mark.parametrize("file", ["claims.parquet", "dataset.json"])
def test_a_file_without_a_spare_is_named_and_kept(finished, file):
    shutil.rmtree(finished.data / ".cache" / "spares")
    cut(finished.data / file)
    before = contents(finished.results)
    assert f"{finished.data / file} is " in finished.attempt("slice").error
    assert contents(finished.results) == before
    (finished.data / file).unlink()
    assert "cache hit" in carry_out(finished, STUDY[:2])


@pytest.mark.parametrize("file", ["functions.parquet", "manifest.json"])
def test_an_import_is_restored_without_its_source(workspace, tmp_path, file):
    workspace("import", "table", jsonl(tmp_path / "rows.jsonl", numbered(20)))
    before = tables(workspace)
    (tmp_path / "rows.jsonl").unlink()
    flip(workspace.data / "import" / file)
    workspace("slice")
    assert tables(workspace) == before


def test_unseen_damage_to_a_large_table_stops_one_command_and_is_a_miss_for_the_next(tmp_path):
    rows = [{"sha256": "", "content": random.Random(0).randbytes(2 << 20)}]
    made = create_artifact(tmp_path / "a", Key("x", 1), lambda to: to.write("t", schemas.EXECUTABLES, rows) or {})
    flip(made.path("t"))
    with pytest.raises(DamagedError, match="Run the command again"):
        read_rows(open_artifact(made.folder).path("t"))
    assert open_artifact(made.folder) is None


def test_a_changed_digit_in_a_journal_is_no_outcome(tmp_path):
    with journal_writer(tmp_path / "j") as save:
        save(Verdict("a", True, 0.75))
        save(Verdict("b", False, 0.25))
    (tmp_path / "j").write_text((tmp_path / "j").read_text().replace("0.75", "0.74") + "[]\n7\n")
    assert read_journal(tmp_path / "j") == {"b": Verdict("b", False, 0.25)}


def stamp_newer(path):
    if path.suffix == ".parquet":
        pq.write_table(pq.ParquetFile(path).read().replace_schema_metadata({schemas.VERSION_KEY: b"2"}), path)
    else:
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 2}))


@pytest.mark.parametrize(
    ("pattern", "command"),
    [
        ("data/*/dataset.json", "slice"),
        ("data/*/dataset.json", "score"),
        ("data/*/dataset.json", "clean"),
        ("data/*/tables.json", "report"),
        ("data/*/tables.json", "clean"),
        ("data/*/claims.parquet", "collect synthetic:"),
        ("data/*/functions.parquet", "slice"),
        ("data/*/skipped.parquet", "slice"),
        ("data/*/splits/random.parquet", "report"),
        ("data/*/.cache/slice/*/manifest.json", "slice"),
        ("data/*/.cache/split/*/manifest.json", "report"),
        ("data/*/.cache/deps/*/dependencies.parquet", "deps"),
        ("results/*/runs/coin-*/manifest.json", "score"),
        ("results/*/runs/coin-*/predictions.parquet", "run --task repo --method coin"),
        ("results/*/scores.parquet", "score"),
    ],
)
def test_a_file_from_a_newer_version_is_refused_and_left_as_it_is(finished, pattern, command):
    (path,) = finished.path.glob(pattern)
    stamp_newer(path)
    before = contents(finished.path)
    assert finished.attempt(*command.split()).error.endswith(
        f"{path} has format version 2, and this vuleval reads up to 1. Upgrade vuleval."
    )
    assert contents(finished.path) == before


def test_a_newer_journal_or_import_is_refused(finished, workspace, tmp_path):
    (run,) = finished.results.glob("runs/coin-*")
    shutil.rmtree(run)
    (finished.results / ".cache" / "journals" / f"{run.name}.jsonl").write_text('{"format_version": 2}\n')
    assert "format version 2" in finished.attempt(*STUDY[4]).error
    workspace("import", "table", source := jsonl(tmp_path / "rows.jsonl", numbered(20)))
    stamp_newer(workspace.data / "import" / "manifest.json")
    assert "format version 2" in workspace.attempt("import", "table", source, "--replace").error
