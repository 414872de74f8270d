"""`deps` on the kinds of input that large projects have."""

import weakref
from dataclasses import replace

import pytest

from tests.datasets.test_deps import described, study_of, table
from tests.support import Project
from vuleval.datasets.dependencies import finding
from vuleval.datasets.stages import deps as stage
from vuleval.store import schemas
from vuleval.store.artifacts import Output
from vuleval.store.tables import read_rows

LIB = "int flawed(int n)\n{\n\treturn n;\n}\nint safe(int n)\n{\n\treturn n;\n}\nint rare(void)\n{\n}\n"
USER = "int user(void)\n{\n\treturn flawed(1) + safe(1);\n}\n"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.mark.parametrize(("most", "limit"), [(2, 2), (3, 3), (4, None)])
def test_both_labels_keep_the_same_nearest_callers(project, monkeypatch, most, limit):
    monkeypatch.setattr(finding, "MOST_CALLERS", most)
    users = ["lib/near.c", "a/far.c", "b/far.c", "z/changed.c"]
    project.commit({"lib/lib.c": LIB, "one.c": "int one(void) { return rare(); }"} | dict.fromkeys(users, USER))
    fix = {"lib/lib.c": LIB.replace("return n", "return 0", 1), "z/changed.c": USER.replace("(1)", "(2)")}
    study = study_of(project, [project.commit(fix)])
    rows = table(study)
    for name in ("flawed", "safe"):
        found = {(row["path"], row["caller_limit"]) for row in rows if row["of"]["name"] == name}
        assert found == {(path, limit) for path in users[:most]}
    assert [row["caller_limit"] for row in rows if row["of"]["name"] == "rare"] == [None]
    assert stage.deps(study).summary["limited"] == (2 if limit else 0)


def test_the_limit_is_in_a_digest_only_where_it_was_applied(tmp_path):
    output, row = Output(tmp_path), {"dependency_id": "a", "related": True}
    output.write("old", schemas.DEPENDENCIES, [row])
    output.write("new", schemas.FOUND_DEPENDENCIES, [row])
    output.write("cut", schemas.FOUND_DEPENDENCIES, [row | {"caller_limit": 5}])
    old, new, cut = (table["digest"] for table in output.tables.values())
    assert old == new != cut


def test_only_files_that_can_matter_are_parsed_or_listed_as_unread(project):
    others = {f"other{n}.c": f"int other{n}(void)\n{{\n\treturn {n};\n}}\n" for n in range(9)}
    broken = {"lost.c": "int lost(void) {\n if (safe(1)) {\n", "idle.c": "int idle(void) {\n if (other1()) {\n"}
    project.commit({"lib.c": LIB, "user.c": USER} | others | broken)
    built = stage.deps(study_of(project, [project.commit({"lib.c": LIB.replace("return n", "return 0", 1)})]))
    assert built.summary["parsed"] == 2
    assert [row["item"].partition(":")[2] for row in read_rows(built.path("skipped"))] == ["lost.c"]


def test_in_a_large_tree_each_fix_is_a_shard_and_made_names_follow_their_macro(project, monkeypatch):
    monkeypatch.setattr(stage, "_LARGE_TREE", 1)
    made, user = '#include "name.h"\nint NAME(get)(void) { return 1; }\n', "int %s(void) { return new_get() + %d; }\n"
    project.commit({"name.h": "#define NAME(x) old_##x\n", "made.c": made})
    fixes = []
    for name, change in [
        ("before", {}),
        ("renamed", {"name.h": "#define NAME(x) new_##x\n"}),
        ("hidden", {"name.h": "\n", "other.h": "#define NAME(x) new_##x\n"}),
        ("included", {"name.h": '#include "other.h"\n'}),
    ]:
        project.commit(change | {"user.c": user % (name, 1)})
        fixes.append(project.commit({"user.c": user % (name, 2)}))
    study = study_of(project, fixes)
    found = [bool(described(study, name)) for name in ("before", "renamed", "hidden", "included")]
    assert found == [False, True, False, True]
    assert len(list((study.dataset.cache_dir / "shards" / "deps").iterdir())) == len(fixes)
    assert not list(study.dataset.shared_cache_dir.glob(".tmp-*"))


def test_functions_that_a_macro_writes_in_another_file_follow_their_macro(project):
    writer, user = "#define GETTER(x) int %s_##x(void) { return 1; }\n", "int %s(void) { return get_size() + %d; }\n"
    project.commit({"getter.h": writer % "read", "made.c": '#include "getter.h"\nGETTER(size)\n'})
    changes = {
        "before": {},
        "renamed": {"getter.h": writer % "get"},
        "kept": {"idle.c": "int idle;\n"},
        "hidden": {"getter.h": "\n", "other.h": writer % "get"},
        "included": {"getter.h": '#include "other.h"\n'},
        "unused": {"made.c": '#include "getter.h"\nGETTER(size_of)\n'},
    }
    fixes = []
    for name, change in changes.items():
        project.commit(change | {"user.c": user % (name, 1)})
        fixes.append(project.commit({"user.c": user % (name, 2)}))
    study = study_of(project, fixes)
    assert [name for name in changes if described(study, name)] == ["renamed", "kept", "included"]


def test_a_made_name_follows_the_definition_that_its_header_comes_to_include(project):
    user = '#include "get.h"\n#include "read.h"\n#include "made.h"\nint %s(void) { return read_size() + %d; }\n'
    project.commit({f"{verb}.h": f"#define NAME(x) {verb}_##x\n" for verb in ("get", "read")})
    project.commit({"made.h": '#include "base.h"\nint NAME(size)(void) { return 1; }\n'})
    fixes, bases = [], {"both": "\n", "other": '#include "get.h"\n', "own": '#include "read.h"\n'}
    for name, base in bases.items():
        project.commit({"base.h": base, "user.c": user % (name, 1)})
        fixes.append(project.commit({"user.c": user % (name, 2)}))
    study = study_of(project, fixes)
    assert [name for name in bases if described(study, name)] == ["both", "own"]


def test_no_linker_outlives_its_fix(project, monkeypatch):
    linkers, alive, made = weakref.WeakSet(), [], finding.Linker

    def counted(index):
        alive.append(len(linkers))
        linkers.add(linker := made(index))
        return linker

    monkeypatch.setattr(finding, "Linker", counted)
    project.commit({"lib.c": LIB, "user.c": USER})
    fixes = [project.commit({"lib.c": LIB.replace("return n", f"return {n}", 1)}) for n in range(3)]
    stage.deps(replace(study_of(project, fixes), jobs=1))
    assert alive == [0, 0, 0]
