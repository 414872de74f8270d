"""Exporting the trees of a scan, and scoring findings that were made elsewhere."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.own import summary
from tests.runs.scanning import CHECK, flawed_project, function, scan, table
from tests.support import needs_program

PAIRED = "net_recall", "recall", "recall_fixed", "coverage"


@pytest.fixture
def flawed(workspace, project):
    flawed_project(workspace, project)
    return workspace


def export(workspace, folder, *more):
    return workspace.attempt("export", folder, "--format", "trees", "--split", "none", *more)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def found(flawed, tmp_path):
    """The files of a scanner that knows the answers."""
    export(flawed, tmp_path / "trees")
    (folder := tmp_path / "found").mkdir()
    for tree in (tmp_path / "trees").iterdir():
        unmended = [path for path in sorted(tree.rglob("*.c")) if CHECK not in path.read_text()]
        rows = [{"path": str(path), "line": 14, "rule": "copy", "level": "warning"} for path in unmended]
        (folder / f"{tree.name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    shutil.rmtree(tmp_path / "trees")
    return folder


def score(workspace, folder, *more):
    return workspace.attempt("score", "--findings", folder, "--name", "mine", "--split", "none", "--json", *more)


def scored(workspace, result):
    assert result.code == 0, result.err
    cells = {row["metric"]: row["value"] for row in result.json if row["group"] == "all"}
    return workspace.results / "runs" / result.json[0]["run"], tuple(map(cells.get, PAIRED))


@pytest.mark.parametrize("limit", [(), ("--limit", 2)])
def test_the_trees_are_those_of_a_run(flawed, tmp_path, limit):
    result = export(flawed, tmp_path / "trees", *limit)
    scans = table(scan(flawed, "always", *limit)[0], "scans")
    assert sorted(path.name for path in (tmp_path / "trees").iterdir()) == sorted(scans.tree_id)
    for _, pair in scans.groupby("fix_id"):
        before, after = (
            contents(tmp_path / "trees" / key) for key in pair.set_index("side").tree_id[["before", "after"]]
        )
        (changed,) = (path for path in before if before[path] != after[path])
        assert after[changed].replace(CHECK.encode(), b"") == before[changed]
    assert f"writing {len(scans)} trees: {7 * len(scans)} files" in result.err


def test_only_their_content_tells_the_trees_apart(workspace, project, tmp_path):
    project.commit({"m.c": function("one"), "z.c": function("two")})
    first = project.commit({"m.c": function("one", mended=True), "a.c": function("new")})
    workspace.collect(project, first, project.commit({"z.c": function("two", mended=True), "b.h": "int b;\n"}))
    totals = export(workspace, folder := tmp_path / "trees", "--json").json
    paths = sorted(folder.rglob("*"))
    files = [path.stat() for path in paths if path.is_file()]
    assert len({path.stat().st_mtime_ns for path in paths}) == 1
    assert {each.st_nlink for each in files} == {1}
    assert [each.st_ctime_ns for each in files] == sorted(each.st_ctime_ns for each in files)
    assert (totals["files"], totals["bytes"]) == (len(files), sum(each.st_size for each in files))


def test_an_export_goes_on_and_replaces_nothing(flawed, tmp_path):
    (folder := tmp_path / "trees").mkdir()
    (folder / "notes.txt").write_text("mine")
    export(flawed, folder)
    first, *_, last = sorted(folder.glob("*/"))
    (first / "README").write_text("edited")
    whole = contents(folder)
    assert list(whole.values()).count(b"edited") == 1
    shutil.rmtree(last)
    assert export(flawed, folder, "--json").json["written"] == 1
    assert "other trees" in export(flawed, folder, "--limit", 1).error
    assert "replaces nothing" in export(flawed, folder, "--replace").error
    assert "is a file" in export(flawed, folder / "notes.txt").error
    assert "--format trees" in flawed.attempt("export", tmp_path / "a.csv", "--limit", 1).error
    assert contents(folder) == whole


def test_findings_become_a_run_whose_key_holds_their_content(flawed, found):
    run, values = scored(flawed, score(flawed, found))
    assert values == (1, 1, 0, 1)
    assert "supplied findings" in summary(run)["notes"]
    assert {row["method"] for row in flawed("score", "--json").json} == {"mine", "always", "length", "coin"}
    assert f"cache hit, {run.name}" in flawed(*shlex.split(summary(run)["command"])[1:]).err
    for option in (("--level", "error"), ("--skip-rule", "co*")):
        assert scored(flawed, score(flawed, found, *option))[1] == (0, 0, 0, 1)
    for path in found.iterdir():
        path.write_text("")
    assert scored(flawed, score(flawed, found))[1] == (0, 0, 0, 1)


def test_a_missing_or_unreadable_file_is_a_failed_scan_however_many_there_are(flawed, found):
    scans = table(scored(flawed, score(flawed, found))[0], "scans")
    before, after = (
        [found / f"{key}.jsonl" for key in scans[scans.side == side].tree_id] for side in ("before", "after")
    )
    before[0].unlink()
    before[1].write_text("Segmentation fault\n")
    after[0].rename(found / "results.jsonl")
    after[1].write_text('{"error": "out of credit"}')
    after[2].unlink()
    after[2].with_suffix(".sarif").write_text(json.dumps({"runs": [{"invocations": [{"executionSuccessful": False}]}]}))
    after[3].unlink()
    after[3].mkdir()
    result = score(flawed, found)
    run, values = scored(flawed, result)
    assert values == pytest.approx((0, 4 / 6, 4 / 6, 0.5))
    assert summary(run)["state"] == "finished"
    assert all(text in result.err for text in ("results.jsonl", before[0].stem, "6 of 12 samples failed"))
    for path in filter(Path.is_file, found.iterdir()):
        path.write_text("<html>")
    assert "has no scores" in score(flawed, found).error


def test_wrong_folders_and_options_are_named(flawed, found, tmp_path):
    assert "10 files for no tree" in score(flawed, found, "--limit", 1).err
    assert "has no file named" in score(flawed, tmp_path).error
    assert "not a folder" in score(flawed, tmp_path / "absent").error
    assert "belongs to --predictions" in score(flawed, found, "--threshold", 0).error
    assert "belongs to --findings" in flawed.attempt("score", "--budget-lines", 5).error
    next(found.iterdir()).with_suffix(".SARIF").touch()
    assert "for the same tree" in score(flawed, found).error


@needs_program("flawfinder")
def test_a_real_tool_scores_alike_here_and_elsewhere(flawed, tmp_path):
    export(flawed, folder := tmp_path / "trees", "--limit", 2)
    for tree in list(folder.iterdir()):
        done = subprocess.run(["flawfinder", "--sarif", f"trees/{tree.name}"], cwd=tmp_path, capture_output=True)
        tree.with_suffix(".sarif").write_bytes(done.stdout)
    runs = scored(flawed, score(flawed, folder, "--limit", 2))[0], scan(flawed, "flawfinder", "--limit", 2)[0]
    there, here = (sorted(table(run, "findings")[["fix_id", "side", "path", "line"]].values.tolist()) for run in runs)
    assert len(here) == 24 and there == here


@pytest.mark.parametrize("text", [b"", "\r\n".encode("utf-16")])
def test_an_empty_sarif_file_is_what_a_crash_leaves(flawed, found, text):
    (empty,) = (path for path in found.iterdir() if not path.read_text())
    empty.write_bytes(text)
    assert scored(flawed, score(flawed, found))[1] == (1, 1, 0, 1)
    empty.rename(empty.with_suffix(".sarif"))
    assert scored(flawed, score(flawed, found))[1] == pytest.approx((5 / 6, 1, 1 / 6, 11 / 12))
