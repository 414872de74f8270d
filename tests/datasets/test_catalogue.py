"""The three built-in lists. Nothing here clones."""

import csv

import pytest

from tests.support import SHARED
from vuleval.core.resources import configs_dir
from vuleval.datasets.sources.catalogue import download_note, read_catalogue


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize(
    ("source", "commits", "repos"),
    [("catalogue:", 2485, 40), ("catalogue:all", 6856, 219), ("catalogue:unchecked", 11400, 11)],
)
def test_each_source_has_its_fixes_and_every_repository_a_size(source, commits, repos):
    claims = read_catalogue(source)
    assert (len({claim.revision for claim in claims}), len({claim.repo for claim in claims})) == (commits, repos)
    assert f"for {repos} repositories" in download_note({claim.repo for claim in claims})


def test_the_size_is_told_before_anything_is_cloned_and_leaves_out_what_is_there(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("VULEVAL_CLONES", str(tmp_path))
    said = workspace.attempt("collect", "catalogue:all", "--repo", "lua/lua").err
    assert said.splitlines()[0].startswith("collect: about ")
    assert "MB to download, for 1 repository" in said.splitlines()[0]
    (tmp_path / "github.com/lua/lua.git").mkdir(parents=True)
    assert "download" not in workspace("collect", "catalogue:all", "--repo", "lua/lua", "--dry-run").err


@pytest.mark.parametrize(("text", "source"), [("samba", "catalogue:all"), ("ffmpeg", "catalogue:unchecked")])
def test_a_project_outside_the_forty_is_pointed_to(workspace, text, source):
    assert f"vuleval collect {source} --repo {text}" in workspace.attempt("collect", "--repo", text).error


def test_a_misspelt_source_is_refused(workspace):
    assert "catalogue:all" in workspace.attempt("collect", "catalogue:al").error


def test_nearly_all_recent_fixes_of_the_forty_have_a_cwe():
    recent = [row for row in rows(configs_dir() / "catalogue/fixes.csv") if row["date"] >= "2025"]
    assert sum(bool(row["cwe"]) for row in recent) > 0.95 * len(recent) > 0


@pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is missing")
@pytest.mark.parametrize(
    ("ours", "given"), [("fixes", "fixes"), ("more", "fixes-more"), ("unchecked", "fixes-unverified")]
)
def test_only_missing_cwes_differ_from_the_lists_as_given(ours, given):
    for row, original in zip(
        rows(configs_dir() / f"catalogue/{ours}.csv"), rows(SHARED / f"data/{given}.csv"), strict=True
    ):
        assert row | {"cwe": original["cwe"] and row["cwe"]} == original
