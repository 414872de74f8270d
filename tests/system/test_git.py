import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import Project
from vuleval.core.errors import SetupError
from vuleval.datasets.dependencies.walking import TreeWalker
from vuleval.system.git.repository import MissingFolder, MissingObjectError, Repository, empty_tree
from vuleval.system.git.trees import Trees


def test_missing_and_damaged_blobs_leave_the_others_in_their_places(project):
    texts = [f"int n = {n};\n".encode() * (1 + 9000 * (n == 30)) for n in range(40)]
    project.commit({f"{n:02}.c": text for n, text in enumerate(texts)})
    with Repository(project.path) as repository:
        blobs = list(repository.files("HEAD").values())
        loose = [project.path / ".git/objects" / blob[:2] / blob[2:] for blob in blobs]
        half = loose[30].read_bytes()[:100]
        for at in (3, 17, 30):
            loose[at].unlink()
        loose[17].write_bytes(b"junk")
        loose[30].write_bytes(half)
        expected = [None if at in (3, 17, 30) else text for at, text in enumerate(texts)]
        assert list(repository.read_all(blobs)) == expected


def test_a_machine_without_git_is_told_how_to_get_it(project, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SetupError, match="apt-get install git"):
        Repository(project.path)


def lose(project, revision):
    name = project.git("rev-parse", revision)
    (project.path / ".git/objects" / name[:2] / name[2:]).unlink()
    return name


@pytest.mark.parametrize("hash_name", ["sha1", "sha256"])
def test_changes_follow_renames_whatever_the_names_hold(tmp_path, monkeypatch, hash_name):
    monkeypatch.setenv("GIT_DEFAULT_HASH", hash_name)
    project, odd = Project(tmp_path / "project"), "a\n/\n:1 2 3 4 M.c"
    parent = project.commit({"old.c": "int a;\n" * 9, odd: "int b;"})
    fix = project.commit({"old.c": None, "src/new.c": "int a;\n" * 9, odd: "int c;"})
    with Repository(project.path) as repository:
        paths = {(change.old_path, change.new_path) for change in repository.changes(parent, fix)}
        assert paths == {("old.c", "src/new.c"), (odd, odd)}
        assert repository.changes(fix, fix) == []
        assert set(TreeWalker(repository, include_tests=True).step(fix)) == {"src/new.c", odd}


def test_a_missing_file_costs_only_the_renames_and_a_missing_folder_is_named(project):
    parent = project.commit({"gone.bin": "x" * 99, "src/deep/a.c": "int a;"})
    fix = project.commit({"gone.bin": None, "new.bin": "y" * 99, "src/deep/a.c": "int b;"})
    lose(project, f"{parent}:gone.bin")
    with Repository(project.path) as repository:
        assert [change.new_path for change in repository.changes(parent, fix)] == [None, "new.bin", "src/deep/a.c"]
    folder = lose(project, f"{parent}:src/deep")
    with Repository(project.path) as repository, pytest.raises(MissingObjectError) as raised:
        repository.changes(parent, fix)
    assert raised.value.name == folder


def test_a_walk_goes_round_a_missing_folder_and_on_past_it(project):
    first = project.commit({"a.c": "int a;", "lib/x/b.c": "int b;"})
    second = project.commit({"a.c": "int c;", "lib/x/b.c": "int d;"})
    folder = lose(project, f"{second}:lib/x")
    with Repository(project.path) as repository:
        walker = TreeWalker(repository, include_tests=False)
        whole = walker.step(first)
        step = walker.step(second)
        assert (set(step), step["lib/x/b.c"], walker.missing) == ({"a.c", "lib/x/b.c"}, None, {"lib/x/": folder})
        assert (walker.step(first), walker.missing) == (whole, {})
        assert (walker.step("1" * 40), walker.missing) == (dict.fromkeys(whole), {"": "0" * 40})
        assert (walker.step(first), walker.missing) == (whole, {})


MODES = [b"100644", b"40000", b"120000", b"160000"]
# An id may hold the bytes that part a record.
IDS = [b"\0" * 19 + b"\1", b"100644 a\0" + b"x" * 11, b"\n" * 20]
SHARED = {f"f{number:03}": (MODES[0], IDS[number % 3]) for number in range(200)}

names = st.sampled_from(["a", "a.c", "a0", "z", *list(SHARED)[::9]])
edits = st.dictionaries(names, st.none() | st.tuples(st.sampled_from(MODES), st.sampled_from(IDS)))


def tree(project, entries, backwards=False):
    in_order = sorted(entries, key=lambda name: name + "/" * (entries[name][0] == b"40000"), reverse=backwards)
    content = b"".join(b"%s %s\0%s" % (entries[name][0], name.encode(), entries[name][1]) for name in in_order)
    command = ["git", "hash-object", "-w", "-t", "tree", "--literally", "--stdin"]
    return subprocess.check_output(command, cwd=project.path, input=content).decode().strip()


def only_in(one, other):
    listed = [(name, *entry) for name, entry in one.items() - other.items()]
    return {(name + "/" * (mode == b"40000"), raw.hex()) for name, mode, raw in listed if mode in MODES[:2]}


def sides(differences):
    """What went and what came. No folder of these trees is in the repository."""
    gone, come = set(), set()
    for found in differences:
        if isinstance(found, MissingFolder):
            (gone if found.in_old_tree else come).add((found.path, found.tree))
        else:
            gone.add((found.old_path, found.old_blob))
            come.add((found.new_path, found.new_blob))
    return gone - come - {(None, None)}, come - gone - {(None, None)}


@settings(max_examples=25)
@given(edits, edits, st.booleans())
def test_differences_are_those_of_the_entries_in_any_order(first, second, backwards):
    old, new = ({name: entry for name, entry in (SHARED | side).items() if entry} for side in (first, second))
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder, "project"))
        before, after = tree(project, old), tree(project, new, backwards)
        with Repository(project.path) as repository:
            assert sides(repository.differences(before, after)) == (only_in(old, new), only_in(new, old))
            assert sides(repository.differences(empty_tree(after), after)) == (set(), only_in(new, {}))


def test_trees_listed_one_from_another_are_as_git_lists_them(project):
    changes = [
        {"b/x.c": "1", "c.c": "2"},
        {"a.c": "3", "b/x.c": None},
        {"c.c": None, "b.c": "4"},
        {"c.c/y.c": "5", "a.c": "6"},
    ]
    commits = [project.commit(files) for files in changes]
    with closing(Trees(Path)) as trees, Repository(project.path) as repository:
        for commit in (commits[2], commits[0], commits[3], commits[1]):
            assert list(trees.files(str(project.path), commit).items()) == list(repository.files(commit).items())
