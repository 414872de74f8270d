"""A source that was corrected, and a repository or workspace that has moved."""

import json
import shutil
import subprocess

import pytest

from tests.commands import Workspace
from tests.support import Project


def history(project, name="f"):
    texts = (f"int {name}{n}(int *v) {{ return v[{m}]; }}\n" for n in range(9) for m in (9, 0))
    safe = "int ok_{0}{1}(void) {{ return {1}; }}\n".format
    return [project.commit({f"{n // 2}.c": text + safe(name, n // 2)}) for n, text in enumerate(texts)][1::2]


def listed(path, repo, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [",".join([str(repo), *row.split(), "", ""][:4]) for row in rows]
    path.write_text("\n".join(["repo,commit,cve,cwe", *lines]))
    return path


def ids(workspace):
    return {row.commit: " ".join([*row.cves, *row.cwes]) for row in workspace.table("fixes").itertuples()}


def as_released(workspace):
    for path in workspace.data.rglob("sources.json"):
        path.unlink()


@pytest.fixture
def fixes(project):
    return history(project)


@pytest.mark.parametrize("released", [False, True])
def test_a_corrected_list_warns_and_then_replaces(workspace, project, fixes, tmp_path, released):
    a, b, c, d, *_ = fixes
    path = listed(tmp_path / "a.csv", project.path, f"{a} CVE-2020-1001 CWE-20", b, c, "f" * 40)
    workspace("collect", path)
    if released:
        as_released(workspace)
    assert "warning" not in workspace("collect", path).err
    listed(path, project.path, f"{a} CVE-2020-1002 CWE-787", b[:10], d)
    for _ in range(2):
        assert "lost or changed 3 rows" in workspace("collect", path).err
    assert ids(workspace) == {a: "CVE-2020-1001 CVE-2020-1002 CWE-20 CWE-787", b: "", c: "", d: ""}
    workspace("collect", path, "--replace")
    assert ids(workspace) == {a: "CVE-2020-1002 CWE-787", b: "", d: ""}
    assert workspace.table("skipped").empty
    again = workspace("collect", path, "--replace").err
    assert "cache hit" in again
    assert "warning" not in again


def test_what_other_sources_gave_stays(workspace, project, fixes, tmp_path):
    a, b, c, *_ = fixes
    mined = project.commit({"0.c": "int f0(int *v) { return 0; }\n"}, "Fix CVE-2020-1009")
    ours = listed(tmp_path / "a.csv", project.path, f"{a} CVE-2020-1001", f"{b} CVE-2020-1002", c, mined)
    workspace("collect", ours, listed(tmp_path / "b.csv", project.path, f"{b} CVE-2020-1003"), project.path)
    workspace("collect", listed(ours, project.path, a), "--replace")
    assert ids(workspace) == {a: "", b: "CVE-2020-1003", mined: "CVE-2020-1009"}


def test_a_filter_is_no_loss_and_bounds_what_is_replaced(workspace, project, fixes, tmp_path):
    other = Project(tmp_path / "zip")
    theirs = history(other, "g")
    path = listed(tmp_path / "a.csv", project.path, *fixes[:2])
    path.write_text(f"{path.read_text()}\nzip,{theirs[0]},,\nzip,{theirs[1]},,")
    workspace("collect", path)
    assert "warning" not in workspace("collect", path, "--repo", "/zip", "--limit", 1).err
    workspace("collect", listed(path, "zip", theirs[1]), "--repo", "/zip", "--replace")
    assert set(ids(workspace)) == {*fixes[:2], theirs[1]}


def test_what_a_release_collected_from_an_unknown_list_can_be_had_back(workspace, project, fixes, tmp_path):
    elsewhere = history(Project(tmp_path / "zip"), "g")[0]
    ours, second = listed(tmp_path / "a.csv", project.path, *fixes[:3]), listed(tmp_path / "b.csv", "project", fixes[3])
    third = listed(tmp_path / "c.csv", project.path, f"{fixes[4]} CVE-2020-1004")
    workspace("collect", ours, second, third, listed(tmp_path / "d.csv", "zip", elsewhere))
    as_released(workspace)
    workspace("collect", second)
    said = workspace("collect", listed(ours, project.path, *fixes[:2]), "--replace").err
    assert set(ids(workspace)) == {*fixes[:2], fixes[3], elsewhere}
    assert "removed-1.csv" in said
    assert "keeps 1 row" in said
    workspace("collect", workspace.data / "removed-1.csv")
    assert ids(workspace)[fixes[4]] == "CVE-2020-1004"


def test_a_renamed_list_is_known_and_a_useless_one_replaces_nothing(workspace, project, fixes, tmp_path):
    workspace("collect", first := listed(tmp_path / "a.csv", project.path, *fixes[:3]))
    assert "nothing was replaced" in workspace.attempt("collect", listed(first, "typo", "abc1234"), "--replace").error
    assert len(ids(workspace)) == 3
    assert "nothing before" in workspace("collect", listed(tmp_path / "c.csv", "project", fixes[5]), "--replace").err
    first.unlink()
    workspace("collect", listed(tmp_path / "b.csv", project.path, *fixes[:2]), "--replace")
    assert set(ids(workspace)) == {*fixes[:2], fixes[5]}


def test_a_merge_counts_again_once_its_commit_is_taken_back(workspace, project, fixes, tmp_path):
    project.git("checkout", "-qb", "topic")
    fix = project.commit({"0.c": "int f0(int *v) { return 0; }\n"})
    project.git("checkout", "-q", "main")
    project.git("merge", "-q", "--no-ff", "topic", "-m", "Merge")
    merge = project.git("rev-parse", "HEAD")
    workspace("collect", path := listed(tmp_path / "a.csv", project.path, fix, merge))
    assert set(ids(workspace)) == {fix}
    workspace("collect", listed(path, project.path, merge), "--replace")
    assert set(ids(workspace)) == {merge}


@pytest.fixture
def clone(project, fixes, tmp_path, monkeypatch):
    monkeypatch.setenv("VULEVAL_CLONES", str(tmp_path / "clones"))
    path = tmp_path / "clones/github.com/owner/name.git"
    subprocess.run(["git", "clone", "-q", "--bare", project.path, path], check=True)
    return path


def test_corrected_advisories_replace_their_commits_and_cwes(workspace, fixes, clone, tmp_path):
    def advise(cwe, *commits):
        links = [{"type": "FIX", "url": f"https://github.com/owner/name/commit/{commit}"} for commit in commits]
        record = {"id": "CVE-2020-1001", "references": links, "database_specific": {"cwe_ids": [cwe]}}
        (tmp_path / "a.json").write_text(json.dumps(record))
        return tmp_path / "a.json"

    workspace("collect", advise("CWE-20", *fixes[:2]), "--offline")
    workspace("collect", advise("CWE-787", fixes[0]), "--offline", "--replace")
    assert ids(workspace) == {fixes[0]: "CVE-2020-1001 CWE-787"}


RUN = ("run", "--task", "repo", "--method", "coin", "--split", "none")


@pytest.mark.parametrize("inside", [True, False])
def test_a_repository_that_moves_with_its_workspace_is_found_unasked(tmp_path, inside):
    before, after = (Workspace(tmp_path / name / ("" if inside else "study")) for name in ("old", "new place"))
    fixes = history(Project(tmp_path / "old" / "r"))
    before("collect", listed(tmp_path / "old" / "a.csv", "r", *fixes[:3]))
    before(*RUN)
    (tmp_path / "old").rename(moved := tmp_path / "new place")
    said = after(*RUN).err
    assert all(f"{stage}: cache hit" in said for stage in ("slice", "labels", "deps", "split", "run")), said
    assert set(after.table("fixes").repo) == {str(moved / "r")}
    assert "lost or changed 1 row" in after("collect", listed(moved / "a.csv", "r", *fixes[1:4])).err
    after("collect", moved / "a.csv", "--replace")
    after(*RUN)
    assert set(ids(after)) == set(fixes[1:4])


def test_a_repository_that_moves_alone_is_found_by_collecting(workspace, project, fixes, tmp_path):
    workspace.collect(project, *fixes[:3])
    workspace(*RUN)
    project.path.rename(tmp_path / "zip")
    Project(tmp_path / "workspace" / "project").commit({"a.c": "int stranger;\n"})
    assert "If it has moved" in workspace.attempt("slice", "--include-tests").error
    assert "warning" not in workspace.collect(tmp_path / "zip", *fixes[:3]).err
    assert set(workspace.table("claims").repo) == {str(tmp_path / "zip")}
    assert (workspace.data / "dependencies.parquet").exists()
    assert "run: cache hit" in workspace(*RUN).err


@pytest.mark.parametrize("remote", [False, True])
def test_report_and_score_need_no_clone_after_fixes_were_added(workspace, project, fixes, clone, undrawn, remote):
    repo = "https://github.com/owner/name" if remote else project.path
    workspace.collect(repo, *fixes[:3])
    scores = workspace(*RUN, "--json").json
    workspace.collect(repo, *fixes[:5])
    shutil.rmtree(clone if remote else project.path)
    assert "until 'vuleval slice' has cut" in workspace("report").err
    assert "earlier state of the dataset" in (workspace.results / "report.md").read_text()
    assert [row["value"] for row in workspace("score", "--json").json] == [row["value"] for row in scores]


def test_a_damaged_record_of_sources_is_restored(workspace, project, fixes, tmp_path):
    workspace("collect", path := listed(tmp_path / "a.csv", project.path, *fixes[:2]))
    (workspace.data / "sources.json").write_text("{")
    assert "spare copy is back" in workspace("collect", listed(path, project.path, fixes[0]), "--replace").err
    assert set(ids(workspace)) == {fixes[0]}
