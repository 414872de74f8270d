"""A held-out part of a strict split has one version of each function."""

import pytest

from tests.importing import jsonl
from vuleval.datasets.stages.split import split
from vuleval.datasets.study import Study
from vuleval.store.dataset import find_dataset


def function(name, number, mended=False, kind="int"):
    body = "".join(f"    sum += v[{number + step}] * {name}_{step};\n" for step in range(6))
    check = "    if (!v) return 0;\n" * mended
    return f"int {name}({kind} *v)\n{{\n{check}{body}    return sum;\n}}\n"


def kept(workspace, *options, name="none"):
    workspace("run", "-m", "never", "--split", "none", *options)
    return workspace.table(f"splits/{name}").merge(workspace.table("functions"))


def fix_in_turn(project, files, each):
    """Every file has `each` functions that are mended one by one, and as many that stay."""
    commits = []
    for file in range(files):
        for done in range(each + 1):
            text = "".join(function(f"f{file}_{at}", at, mended=at < done) for at in range(2 * each))
            commits += [project.commit({f"{file}.c": text})][:done]
    return commits


def test_a_fixed_function_does_not_come_back_as_a_safe_one(workspace, project):
    workspace.collect(project, *fix_in_turn(project, 1, 3))
    assert kept(workspace).set_index("name").label.to_dict() == {f"f0_{at}": int(at < 3) for at in range(6)}
    assert len(kept(workspace)) == 6
    assert len(kept(workspace, "--protocol", "paper", name="none-paper")) == 18


def test_the_training_part_keeps_both_versions(workspace, project):
    workspace.collect(project, *fix_in_turn(project, 10, 3))
    workspace("split")
    rows = workspace.table("splits/time").merge(workspace.table("functions"))
    assert rows.groupby(["part", "name"]).size().groupby("part").max().to_dict() == {"train": 2, "valid": 1, "test": 1}


@pytest.mark.parametrize(("path", "name"), [("moved.c", "first"), ("a.c", "renamed")])
def test_a_version_in_another_file_or_under_another_name_goes_too(workspace, project, path, name):
    project.commit({"a.c": function("first", 0) + function("second", 50)})
    one = project.commit({"a.c": function("first", 0, True) + function("second", 50)})
    later = function("first", 0, True).replace("first(", f"{name}(")
    project.commit({"a.c": None} | {path: later + function("second", 50)})
    workspace.collect(project, one, project.commit({path: later + function("second", 50, True)}))
    assert sorted(kept(workspace)[["name", "label"]].values.tolist()) == [["first", 1], ["second", 1]]


def test_overloads_and_namesakes_are_no_versions(workspace, project):
    other = "int get(void)\n{\n    while (busy())\n        wait_for(device);\n    return device->state;\n}\n"
    project.commit({"a.cc": function("get", 0) + function("get", 0, kind="long"), "b.cc": other})
    one = project.commit({"a.cc": function("get", 0, True) + function("get", 0, kind="long")})
    workspace.collect(project, one, project.commit({"b.cc": other.replace("while", "if")}))
    assert sorted(kept(workspace).label) == [0, 1, 1]


def test_an_imports_declared_pairs_stay_whole_and_its_other_versions_do_not(workspace):
    rows = [
        {"code": function(name, 0, not label), "label": label, "repo": "p", "commit": commit * 40, "pair_id": pair}
        for name, commit, pair in (("paired", "a", "1"), ("loose", "b", None))
        for label in (1, 0)
    ]
    workspace("import", "table", jsonl(workspace.path / "rows.jsonl", rows))
    found = kept(workspace)
    assert sorted(zip(found.code.str[4:9], found.label, strict=True)) == [("loose", 1), ("paire", 0), ("paire", 1)]


def test_the_audit_catches_the_split_of_the_first_release_and_passes_todays(workspace, project):
    workspace.collect(project, *fix_in_turn(project, 10, 4))
    checks = ("later_version", "same_name", "near_copy")

    def levels():
        found = {row["check"]: row["level"] for row in workspace("audit", "--json").json}
        return [found[check] for check in checks]

    split(Study(find_dataset(workspace.path, None)), "none", "strict", leaky=True)
    assert levels() == ["leak"] * 3
    kept(workspace)
    assert levels() == ["clean"] * 3


def test_an_import_keeps_functions_that_only_look_alike(workspace):
    """It holds a few functions of each file, so a name's absence from a commit is no sign of a rename."""
    rows = [
        {"code": function("get", 0).replace("get(", f"get{n}("), "label": n % 2, "commit": "abcd"[n] * 40}
        | {"repo": "p", "path": "a.c"}
        for n in range(4)
    ]
    workspace("import", "table", jsonl(workspace.path / "rows.jsonl", rows))
    assert len(kept(workspace)) == 4


@pytest.mark.parametrize("each", [2, 3])
def test_a_second_clone_of_a_project_brings_no_second_version(workspace, project, tmp_path, each):
    first, *later = fix_in_turn(project, 1, each)
    project.git("clone", "-q", str(project.path), str(tmp_path / "clone"))
    assert "share commits" not in workspace.collect(project, *later).err
    workspace.collect(tmp_path / "clone", first)
    assert sorted(kept(workspace).name) == [f"f0_{at}" for at in range(2 * each)]
    assert kept(workspace).label.sum() == each
    assert "share commits" in workspace.collect(tmp_path / "clone", first, later[0]).err


def test_a_function_that_two_clones_each_mend_is_kept_once(workspace, project, tmp_path):
    texts = [f"int f(int n) {{ return n > {n}; }}\nint g(void) {{ return 0; }}\n" for n in range(3)]
    _, first, second = (project.commit({"a.c": text}) for text in texts)
    project.git("clone", "-q", str(project.path), str(tmp_path / "clone"))
    workspace.collect(project, first)
    workspace.collect(tmp_path / "clone", second)
    assert sorted(kept(workspace)[["name", "label"]].values.tolist()) == [["f", 1], ["g", 0]]
