"""`builtin` and `tree-sitter` are one engine. The first is shown, and the second is stored."""

import json
import tarfile
from pathlib import Path

import pytest

from tests.commands import Workspace
from tests.faults import contents
from vuleval.store.atomic import read_manifest, write_manifest

both_spellings = pytest.mark.parametrize("spelling", ["builtin", "tree-sitter"])


@both_spellings
def test_either_spelling_is_a_hit_and_stores_the_id(finished, spelling):
    before = contents(finished.path / "data")
    said = finished("deps", "--engine", spelling).err
    assert "deps: cache hit" in said and "by builtin" in said
    assert contents(finished.path / "data") == before
    (manifest,) = map(read_manifest, finished.data.glob(".cache/deps/*/manifest.json"))
    assert manifest["key"]["params"]["engine"] == "tree-sitter"
    assert list(manifest["key"]["fingerprints"]) == ["tree-sitter"]
    assert read_manifest(finished.data / "dataset.json")["settings"]["engine"] == "tree-sitter"


@both_spellings
def test_either_remembered_spelling_leaves_a_run_a_hit(finished, spelling):
    path = finished.data / "dataset.json"
    write_manifest(path, {"settings": read_manifest(path)["settings"] | {"engine": spelling}})
    again = finished("run", "--task", "repo", "--method", "coin")
    assert "deps: cache hit" in again.err and "run: cache hit" in again.err
    assert "engine" not in finished("run", "--task", "repo", "--method", "always").out


@both_spellings
def test_a_lock_file_with_either_spelling_is_identical(finished, workspace, spelling):
    finished("lock")
    path = finished.path / "default.lock.json"
    content = json.loads(path.read_text())
    assert content["settings"]["engine"] == "tree-sitter"
    content["settings"]["engine"] = spelling
    path.write_text(json.dumps(content))
    for result in (finished("lock", "--check", path, "--json"), finished("collect", path, "--json")):
        assert (result.json["identical"], result.json["causes"]) == (True, [])
        assert "Warning" not in result.err
    assert workspace("collect", path, "--json").json["identical"]


@both_spellings
def test_a_sweep_takes_either_spelling_for_what_the_dataset_remembers(finished, tmp_path, spelling):
    (tmp_path / "s.toml").write_text(f'[datasets.default]\nengine = "{spelling}"\n[[runs]]\nmethod = "coin"\n')
    assert "coin" in finished("sweep", tmp_path / "s.toml", "--dry-run").out


@both_spellings
def test_graph_takes_either_spelling(workspace, tmp_path, spelling):
    (tmp_path / "a.c").write_text("int g(void) { return 1; }\nint f(void) { return g(); }\n")
    assert workspace("graph", tmp_path / "a.c", "--engine", spelling).out == workspace("graph", tmp_path / "a.c").out


@pytest.mark.parametrize("command", [["deps", "--help"], ["graph", "--help"], ["deps", "--engine", "other"]])
def test_help_and_errors_say_builtin(workspace, command):
    result = workspace.attempt(*command)
    assert "builtin" in result.out + result.err
    assert "tree-sitter" not in result.out + result.err


@pytest.mark.usefixtures("undrawn")
def test_the_report_of_a_stored_workspace_says_builtin_and_its_lock_file_holds(tmp_path):
    with tarfile.open(Path(__file__).with_name("version-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    stored = Workspace(tmp_path)
    stored("report", "-d", "default")
    report = (stored.results / "report.md").read_text()
    assert "--engine builtin" in report and "tree-sitter" not in report
    assert stored("lock", "--check", tmp_path / "default.lock.json", "-d", "default", "--json").json["identical"]
