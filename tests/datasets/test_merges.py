"""A merge never counts a fix twice, and never labels what the main branch changed."""

import itertools

import pytest

from tests.commands import Workspace

GRAB = "int grab(int n)\n{\n    return n > 8;\n}\n"
LOW = "\n" * 9 + "int low(int n)\n{\n    return n & 15;\n}\n"


def merge(project, branch, message="Merge"):
    project.git("merge", "-q", "--no-ff", branch, "-m", message)
    return project.git("rev-parse", "HEAD")


@pytest.fixture
def fix(project):
    """On the branch `fix`. The main branch has gone on, and is checked out."""
    project.commit({"o.c": GRAB + LOW})
    project.git("checkout", "-qb", "fix")
    commit = project.commit({"o.c": GRAB.replace(">", ">=") + LOW}, "Mend the bound")
    project.git("checkout", "-q", "main")
    project.commit({"o.c": GRAB + LOW.replace("15", "31")})
    return commit


def vulnerable(workspace):
    workspace("slice")
    return workspace.table("functions").query("label == 1").name.tolist()


def test_a_fix_and_its_merge_are_one_in_any_order(project, fix, tmp_path):
    merged = merge(project, "fix", "Merge the branch that fixes CVE-2020-1001")
    sources = {"listed": (fix, "CVE-2020-1000"), "merged": (merged, "CVE-2020-1002", "CWE-193"), "mined": None}
    for order in itertools.permutations(sources):
        workspace = Workspace(tmp_path / "-".join(order))
        for name in order:
            done = workspace.collect(project, sources[name]) if sources[name] else workspace("collect", project.path)
            assert done.code == 0, done.err
        (row,) = workspace.table("fixes").itertuples()
        assert (row.commit, list(row.cwes)) == (fix, ["CWE-193"])
        assert list(row.cves) == ["CVE-2020-1000", "CVE-2020-1001", "CVE-2020-1002"]
        assert set(workspace.table("skipped").reason) == {"merge of a collected fix"}
    assert vulnerable(workspace) == ["grab"]


def test_a_merge_of_a_merge_is_no_second_fix(workspace, project, fix):
    project.git("checkout", "-qb", "staging")
    inner = merge(project, "fix")
    project.git("checkout", "-q", "main")
    workspace.collect(project, merge(project, "staging"), inner)
    assert len(workspace.table("fixes")) == 1
    assert vulnerable(workspace) == ["grab"]


def test_a_merge_of_a_fix_and_more_is_skipped_with_the_fix_named(workspace, project, fix):
    project.git("checkout", "-q", "fix")
    project.commit({"p.c": "int p(void) { return 1; }\n"})
    project.commit({"p.c": "int p(void) { return 2; }\n"})
    project.git("checkout", "-q", "main")
    workspace.collect(project, merged := merge(project, "fix"), fix)
    (row,) = workspace.table("skipped").itertuples()
    assert (row.item, row.reason) == (merged, "merge of a collected fix and other changes")
    assert fix in row.detail


@pytest.mark.parametrize(
    ("message", "lands"), [("Catch up", None), ("Catch up", "--no-ff"), ("Merge branch 'main' into fix", "--ff-only")]
)
def test_a_merge_of_the_main_branch_into_a_fix_labels_nothing(workspace, project, fix, message, lands):
    project.git("checkout", "-q", "fix")
    backwards = merge(project, "main", message)
    if lands:
        project.git("checkout", "-q", "main")
        project.git("merge", "-q", lands, "fix", "-m", "Land")
    error = workspace.collect(project, backwards).error
    assert "1 merge of the main branch into another" in error
    assert fix in workspace.table("skipped").detail[0]
    workspace.collect(project, fix)
    assert vulnerable(workspace) == ["grab"]


@pytest.mark.parametrize("message", ["Merge branch 'main' into fix-CVE-2020-1000", "Catch up, to fix CVE-2020-1000"])
def test_mining_keeps_a_fix_whose_branch_first_caught_up(workspace, project, fix, message):
    project.git("checkout", "-q", "fix")
    backwards = merge(project, "main", message)
    project.git("checkout", "-q", "main")
    merged = merge(project, "fix", "Merge branch 'fix-CVE-2020-1000'")
    workspace("collect", project.path)
    assert workspace.table("fixes").commit.tolist() == [merged]
    assert workspace.table("skipped").item.tolist() == [backwards]
    assert vulnerable(workspace) == ["grab"]


@pytest.mark.parametrize("branch", ["dev", "develop"])
def test_the_main_branch_is_no_fix_in_a_development_branch(workspace, project, fix, branch):
    project.git("checkout", "-qb", branch, "fix")
    backwards = merge(project, "main", f"Merge branch 'main' into {branch}")
    assert "1 merge of the main branch into another" in workspace.collect(project, backwards).error


def test_a_clone_knows_its_main_branch_under_any_name(workspace, project, fix):
    project.git("branch", "-m", "main", "unstable")
    project.git("update-ref", "refs/remotes/origin/unstable", "unstable")
    project.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/unstable")
    project.git("checkout", "-q", "fix")
    assert "1 merge of the main branch into another" in workspace.collect(project, merge(project, "unstable")).error
