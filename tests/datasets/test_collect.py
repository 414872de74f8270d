"""Histories, as `collect` and `slice` read them."""

import os
import subprocess

import pytest

from tests.support import Project

BUGGY = """void fill(char *b, int n)
{
    for (int i = 0; i <= n; i++)
        b[i] = 0;
}

int one(void) { return 1; }
"""
FIXED = BUGGY.replace("<=", "<")


def labels(workspace):
    workspace("slice")
    return {(row.path, row.name): row.label for row in workspace.table("functions").itertuples()}


def reasons(workspace):
    return dict(workspace.table("skipped")[["item", "reason"]].values)


@pytest.fixture
def fix(project):
    project.commit({"a.c": BUGGY})
    return project.commit({"a.c": FIXED}, "Stay inside the buffer")


def test_a_merge_is_compared_with_its_first_parent(workspace, project):
    project.commit({"a.c": BUGGY, "b.c": "int two(void) { return 1; }\n"})
    project.git("checkout", "-qb", "topic")
    project.commit({"a.c": FIXED})
    project.git("checkout", "-q", "main")
    parent = project.commit({"b.c": "int two(void) { return 2; }\n"})
    project.git("merge", "-q", "--no-ff", "topic", "-m", "Merge")
    workspace.collect(project, project.git("rev-parse", "HEAD"))
    assert labels(workspace) == {("a.c", "fill"): 1, ("a.c", "one"): 0}
    assert workspace.table("fixes").parent.tolist() == [parent]


def test_a_fix_to_a_macro_alone_is_skipped(workspace, project, fix):
    project.commit({"b.c": "#define CAP 16\nint cap(void) { return CAP; }\n"})
    macro = project.commit({"b.c": "#define CAP 32\nint cap(void) { return CAP; }\n"})
    workspace.collect(project, macro)
    assert "no fix is left (1 no function changed)" in workspace.attempt("slice").error
    workspace.collect(project, fix)
    assert "no function changed" in workspace("slice").out
    assert reasons(workspace) == {macro: "no function changed"}
    assert set(workspace.table("functions").path) == {"a.c"}


def test_odd_and_absent_cwes_are_collected(workspace, project):
    commits = [project.commit({"a.c": f"int f(void) {{ return {n}; }}\n"}) for n in range(4)][1:]
    cwes = ["CWE-99999", "NVD-CWE-noinfo", ""]
    workspace.collect(project, *[(c, f"CVE-2020-100{n}", cwes[n]) for n, c in enumerate(commits)])
    assert [list(found) for found in workspace.table("fixes").cwes] == [["CWE-99999"], [], []]


def test_changed_lines_count_in_the_file_and_an_insertion_has_none(workspace, project):
    text = "\n" * 39 + "int get(int *v, int i)\n{\n    int x = v[i + 1];\n    return x;\n}\n"
    project.commit({"a.c": text})
    replaced = project.commit({"a.c": text.replace("i + 1", "i")})
    project.commit({"a.c": text.replace("i + 1", "i").replace("{\n", "{\n    if (!v) return 0;\n")})
    workspace.collect(project, replaced, "HEAD")
    workspace("slice")
    functions = workspace.table("functions")
    assert functions[["start_line", "end_line", "label"]].values.tolist() == [[40, 44, 1], [40, 44, 1]]
    assert [list(lines) for lines in functions.changed_lines] == [[42], []]
    assert functions.code[0] == text.strip()
    assert functions.fixed_code[0] == functions.code[1]


def test_bad_rows_are_skipped_and_the_rest_goes_on(workspace, project, fix, tmp_path):
    root = project.git("rev-parse", "HEAD~1")
    rows = [(project.path, fix), (project.path, root), (project.path, "f" * 40), (tmp_path / "gone", "a" * 40)]
    rows.append(("https://example.invalid/owner/name", "b" * 40))
    (tmp_path / "list.csv").write_text("repo,commit\n" + "".join(f"{repo},{commit}\n" for repo, commit in rows))
    shown = workspace("collect", tmp_path / "list.csv").out
    assert reasons(workspace) == {
        root: "root commit",
        "f" * 40: "commit not found",
        "a" * 40: "not a git repository",
        "b" * 40: "repository unreachable",
    }
    assert all(reason in shown for reason in reasons(workspace).values())
    assert workspace.table("fixes").commit.tolist() == [fix]


def test_nothing_left_exits_1_and_says_why(workspace, project, fix):
    result = workspace.collect(project, "f" * 40)
    assert result.code == 1
    assert "no fix is left (1 commit not found)" in result.error
    assert "commit not found" in workspace.attempt("run", "--method", "always").error


def test_a_commit_that_arrives_later_is_collected_then(workspace, project, fix):
    assert workspace.collect(project, fix, "v2").code == 0
    project.commit({"a.c": FIXED.replace("1;", "2;")})
    project.git("tag", "v2")
    workspace.collect(project, "v2")
    assert len(workspace.table("fixes")) == 2
    assert reasons(workspace) == {}


def test_every_spelling_of_a_commit_is_one_fix(workspace, project, fix, tmp_path):
    project.git("tag", "-a", "v1.0", "-m", "Release")
    subprocess.run(["git", "clone", "-q", project.path, tmp_path / "fork"], check=True)
    spellings = [fix.upper(), fix[:10], "v1.0"]
    workspace.collect(project, *[(text, f"CVE-2020-100{n}", "CWE-787") for n, text in enumerate(spellings)])
    workspace.collect(tmp_path / "fork", (fix, "CVE-2020-1003", "CWE-193"))
    (row,) = workspace.table("fixes").itertuples()
    assert (row.commit, row.date.isoformat()) == (fix, "2020-01-03T00:00:00+00:00")
    assert list(row.cves) == [f"CVE-2020-100{n}" for n in range(4)]
    assert list(row.cwes) == ["CWE-193", "CWE-787"]


def test_one_cve_may_have_several_fixes_and_one_fix_several_cves(workspace, project, fix):
    second = project.commit({"a.c": FIXED.replace("1;", "2;")})
    workspace.collect(project, (fix, "CVE-2020-1001"), (second, "CVE-2020-1001"), (second, "CVE-2020-1002"))
    assert [(row.commit, list(row.cves)) for row in workspace.table("fixes").itertuples()] == [
        (fix, ["CVE-2020-1001"]),
        (second, ["CVE-2020-1001", "CVE-2020-1002"]),
    ]
    workspace("slice")
    assert workspace.table("functions").query("label == 1").name.tolist() == ["fill", "one"]


def test_a_commit_link_is_read_from_the_clone_at_hand(workspace, project, fix, tmp_path, monkeypatch):
    clone = tmp_path / "clones" / "github.com" / "owner" / "name.git"
    subprocess.run(["git", "clone", "-q", "--bare", project.path, clone], check=True)
    (clone / "config").unlink()
    monkeypatch.setenv("VULEVAL_CLONES", str(tmp_path / "clones"))
    workspace("collect", "--offline", f"https://github.com/owner/name/commit/{fix}")
    assert workspace.table("fixes").repo.tolist() == ["https://github.com/owner/name"]
    assert labels(workspace)["a.c", "fill"] == 1


def test_the_edge_of_a_shallow_clone_is_no_root_commit(workspace, project, fix, tmp_path):
    subprocess.run(["git", "clone", "-q", "--depth=1", project.path.as_uri(), tmp_path / "shallow"], check=True)
    assert "--unshallow" in workspace.collect(tmp_path / "shallow", fix).error
    assert reasons(workspace) == {fix: "parent missing from the clone"}


def test_a_missing_blob_does_not_make_its_functions_look_deleted(workspace, project, fix):
    project.commit({"b.c": "int b(void) { return 1; }\n"})
    both = project.commit({"a.c": FIXED.replace("0;\n}", "1;\n}"), "b.c": "int b(void) { return 2; }\n"})
    blob = project.git("rev-parse", "HEAD:b.c")
    (project.path / ".git" / "objects" / blob[:2] / blob[2:]).unlink()
    workspace.collect(project, both)
    assert labels(workspace) == {("a.c", "fill"): 1, ("a.c", "one"): 0}
    assert reasons(workspace) == {f"{both}:b.c": "object missing from the clone"}
    assert not workspace.table("functions").sole_change.any()
    workspace("deps")
    assert "slice: cache hit" in workspace("deps").err
    project.git("hash-object", "-w", "b.c")
    assert labels(workspace)["b.c", "b"] == 1


def test_dependencies_are_found_again_once_the_clone_is_mended(workspace, project):
    project.commit({"a.c": BUGGY, "b.c": "int two(void) { return one(); }\n"})
    workspace.collect(project, project.commit({"a.c": FIXED}))
    blob = project.git("rev-parse", "HEAD:b.c")
    (project.path / ".git" / "objects" / blob[:2] / blob[2:]).unlink()
    assert workspace("deps", "--json").json["dependencies"] == 0
    project.git("hash-object", "-w", "b.c")
    assert workspace("deps", "--json").json["dependencies"] == 1


def test_ids_count_even_from_a_row_whose_repository_is_gone(workspace, project, fix, tmp_path):
    workspace.collect(project, (fix, "CVE-2020-1001"))
    workspace.collect(tmp_path / "gone", (fix, "CVE-2020-1002", "CWE-787"))
    (row,) = workspace.table("fixes").itertuples()
    assert (list(row.cves), list(row.cwes)) == (["CVE-2020-1001", "CVE-2020-1002"], ["CWE-787"])


def test_renamed_deleted_and_added_files(workspace, project):
    moved = "int kept(int x) { return x * 31 + 7; }\n"
    project.commit({"old.c": BUGGY, "gone.c": moved + "int dropped(char *s) { return *s; }\n"})
    added = "struct other { long a, b, c, d; };\n" * 9 + moved + "void fresh(void) {}\n"
    workspace.collect(project, project.commit({"old.c": None, "src/new.c": FIXED, "gone.c": None, "added.c": added}))
    assert labels(workspace) == {
        ("gone.c", "kept"): 0,
        ("gone.c", "dropped"): 1,
        ("old.c", "fill"): 1,
        ("old.c", "one"): 0,
    }
    functions = workspace.table("functions").set_index("name")
    assert functions.fixed_code.notna().to_dict() == {"kept": False, "dropped": False, "fill": True, "one": False}
    assert not functions.sole_change.any()


def test_links_submodules_and_odd_names(workspace, project):
    names = ["a b.c", 'q"uote.c', "-dash.c", "new\nline.c", "é.c", os.fsdecode(b"\xe8.c")]
    (project.path / "link.c").symlink_to("a b.c")
    project.commit(dict.fromkeys(names, BUGGY))
    (project.path / "link.c").unlink()
    (project.path / "link.c").symlink_to("int f(void) { return 1; }")
    for name in names:
        (project.path / name).write_text(FIXED)
    project.git("add", "-A")
    project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor.c")
    project.git("commit", "-qm", "Fix")
    workspace.collect(project, "HEAD")
    assert {path for (path, _), label in labels(workspace).items() if label} == {*names[:-1], "è.c"}
    workspace("deps")
    assert reasons(workspace) == {}


def test_tests_are_skipped_unless_asked_for(workspace, project):
    project.commit({"a.c": BUGGY, "tests/t.c": BUGGY})
    fix = project.commit({"a.c": FIXED, "tests/t.c": FIXED})
    workspace.collect(project, fix)
    assert labels(workspace) == {("a.c", "fill"): 1, ("a.c", "one"): 0}
    assert workspace.table("functions").sole_change.tolist() == [True, False]
    assert reasons(workspace) == {f"{fix}:tests/t.c": "test, fuzzer or example file"}
    workspace("slice", "--include-tests")
    assert labels(workspace)["tests/t.c", "fill"] == 1


def test_two_methods_on_one_line_have_their_own_ids_and_labels(workspace, project):
    text = "class API Pool { public: int at(int i) { return v[i]; } int at(long i) { return v[i & 3]; } int v[4]; };\n"
    project.commit({"pool.h": text})
    workspace.collect(project, project.commit({"pool.h": text.replace("v[i];", "v[i % 4];")}))
    workspace("slice")
    functions = workspace.table("functions")
    assert functions[["name", "language", "label"]].values.tolist() == [["Pool::at", "c++", 1], ["Pool::at", "c++", 0]]
    assert functions.function_id.is_unique


@pytest.mark.parametrize(
    ("filler", "reason"),
    [(" " * 2**24, "file larger than 16 MiB"), ("int deep() " + "{" * 300 + "}" * 300, "nested more than 256 deep")],
    ids=["size", "nesting"],
)
def test_a_file_past_a_limit_is_skipped_with_that_reason(workspace, project, filler, reason):
    project.commit({"a.c": BUGGY, "huge.c": BUGGY + filler})
    blob = project.git("rev-parse", "HEAD:huge.c")
    fix = project.commit({"a.c": FIXED, "huge.c": FIXED + filler})
    workspace.collect(project, fix)
    workspace("deps")
    assert labels(workspace) == {("a.c", "fill"): 1, ("a.c", "one"): 0}
    assert reasons(workspace) == {f"{fix}:huge.c": reason, f"{blob}:huge.c": reason}


def test_mining_takes_only_commits_that_fix_a_function(workspace, project):
    project.commit({"a.c": BUGGY, "b.c": BUGGY.replace("fill", "wipe"), "tests/t.c": BUGGY})
    project.git("branch", "stable")
    real = project.commit({"a.c": FIXED}, "Fix CVE-2020-1001 and CVE-2020-1002")
    changelog = project.commit({"NEWS": "fixed"}, "Fix CVE-2020-1001 in the notes too")
    test = project.commit({"tests/t.c": FIXED}, "CVE-2020-1001: fix the test")
    undone = project.commit({"b.c": FIXED.replace("fill", "wipe")}, "Fix CVE-2020-1003")
    project.git("revert", "--no-edit", undone)
    project.git("checkout", "-q", "stable")
    backport = project.commit({"a.c": "/* stable */\n" + FIXED}, "Fix CVE-2020-1001")
    workspace("collect", project.path)
    assert [(row.commit, list(row.cves)) for row in workspace.table("fixes").itertuples()] == [
        (real, ["CVE-2020-1001", "CVE-2020-1002"])
    ]
    skipped = reasons(workspace)
    assert (skipped[undone], skipped[backport]) == ("reverted later", "same change as an earlier fix")
    assert (skipped[changelog], skipped[test]) == ("no changed file has a known C or C++ suffix", "no function changed")
    assert "cache hit" in workspace("collect", project.path).err


def test_mining_keeps_a_second_fix_for_one_cve(workspace, project):
    project.commit({"a.c": BUGGY})
    first = project.commit({"a.c": FIXED}, "Fix CVE-2020-1001")
    second = project.commit({"a.c": FIXED.replace("1;", "2;")}, "Complete the fix for CVE-2020-1001")
    workspace("collect", project.path)
    assert workspace.table("fixes").commit.tolist() == [first, second]


def test_mining_does_not_count_a_merge_and_its_commits_twice(workspace, project):
    project.commit({"a.c": BUGGY})
    project.git("checkout", "-qb", "topic")
    first = project.commit({"a.c": FIXED}, "Fix CVE-2020-1001")
    project.commit({"a.c": FIXED.replace("1;", "2;")}, "Tidy up")
    project.git("checkout", "-q", "main")
    project.git("merge", "-q", "--no-ff", "topic", "-m", "Merge the fix for CVE-2020-1001")
    workspace("collect", project.path)
    assert workspace.table("fixes").commit.tolist() == [first]


def test_a_fix_that_was_reverted_and_restored_counts(workspace, project):
    project.commit({"a.c": BUGGY})
    fix = project.commit({"a.c": FIXED}, "Fix CVE-2020-1001")
    project.git("revert", "--no-edit", "HEAD")
    project.git("revert", "--no-edit", "HEAD")
    workspace("collect", project.path)
    assert workspace.table("fixes").commit.tolist() == [fix]


def test_a_repository_with_no_cve_in_its_messages(workspace, project, fix):
    assert "no message names a fixed CVE" in workspace.attempt("collect", project.path).error


def test_limit_counts_fixes_that_were_found(workspace, tmp_path):
    project = Project(tmp_path / "many")
    commits = [project.commit({"a.c": f"int f(void) {{ return {n}; }}\n"}) for n in range(5)]
    (tmp_path / "list.csv").write_text("repo,commit\n" + "".join(f"many,{commit}\n" for commit in commits))
    workspace("collect", tmp_path / "list.csv", "--limit", 2)
    assert workspace.table("fixes").commit.tolist() == commits[1:3]


def test_a_dry_run_lists_the_catalogue_and_stores_nothing(workspace):
    listed = workspace("collect", "--dry-run", "--json").json
    assert (len(listed), len({row["repo"] for row in listed})) == (2485, 40)
    kept = workspace("collect", "--dry-run", "--repo", "TCPDUMP", "--repo", "libexpat", "--json").json
    assert {row["repo"].rpartition("/")[2] for row in kept} == {"tcpdump", "libexpat"}
    assert not workspace.path.exists()
    assert "no repository contains 'tcpdmp'" in workspace.attempt("collect", "--repo", "tcpdmp").error


def test_a_fix_to_a_test_alone_says_where_no_function_changed(workspace, project, fix):
    project.commit({"tests/a.c": BUGGY})
    workspace.collect(project, fix, tested := project.commit({"tests/a.c": FIXED}))
    workspace("slice")
    assert "outside tests" in workspace.table("skipped").set_index("item").detail[tested]
