import pytest

from tests.support import Project
from vuleval.datasets.functions.slicing import NO_FUNCTION_CHANGED, NO_KNOWN_SUFFIX, UNPARSED_CHANGE, slice_fix
from vuleval.languages.c.engines.registry import open_engine
from vuleval.system.git.repository import Repository

ENGINE = open_engine("builtin")
AT = "static int at(int n)\n{\n    return table[n];\n}\n"
KEPT = "int size(void)\n{\n    return 4;\n}\n"
# A macro in small letters stands for the whole parameter list.
UNREADABLE = "static int bind arguments {\n    return first + 1;\n}\n"


@pytest.fixture
def cut(tmp_path):
    def cut(before, after):
        project = Project(tmp_path / "project")
        fix = {"parent": project.commit(before), "commit": project.commit(after), "repo": "", "fix_id": "", "cwes": []}
        with Repository(project.path) as repository:
            return slice_fix(repository, lambda version, data: ENGINE.summarise(data, version.language), fix, False)

    return cut


def vulnerable(found):
    return [(row["name"], row["changed_lines"], row["sole_change"]) for row in found.functions if row["label"]]


@pytest.mark.parametrize("home", ["other.c", "at.inc", "tests/at.c"])
def test_a_move_is_no_change_wherever_it_goes(cut, home):
    found = cut({"a.c": AT + KEPT}, {"a.c": KEPT, home: AT.replace("    ", "\t")})
    assert (found.functions, found.skipped[-1].reason) == ([], NO_FUNCTION_CHANGED)


def test_a_copy_that_a_test_already_had_does_not_hide_a_deletion(cut):
    found = cut({"a.c": AT + KEPT, "tests/at.c": AT}, {"a.c": KEPT, "tests/at.c": AT + KEPT})
    assert vulnerable(found) == [("at", [1, 2, 3, 4], True)]


def test_a_copy_of_the_old_text_does_not_hide_an_edit(cut):
    found = cut({"a.c": AT + KEPT}, {"a.c": AT.replace("[n]", "[n & 3]") + KEPT, "legacy.c": AT})
    assert vulnerable(found) == [("at", [3], True)]


def test_a_fix_to_unparsed_code_is_skipped_for_that_reason(cut):
    found = cut({"a.c": KEPT + UNREADABLE}, {"a.c": KEPT + UNREADABLE.replace("+", "-")})
    assert (found.functions, found.skipped[-1].reason) == ([], UNPARSED_CHANGE)


@pytest.mark.parametrize(("operator", "sole"), [("-", False), ("/* more */\n +", True)])
def test_a_change_is_not_the_sole_one_if_unparsed_code_changes_too(cut, operator, sole):
    found = cut({"a.c": KEPT + UNREADABLE}, {"a.c": KEPT.replace("4", "5") + UNREADABLE.replace("+", operator)})
    assert vulnerable(found) == [("size", [3], sole)]


def test_functions_that_share_a_line_get_their_own_text(cut):
    ok, bad = "int ok(void) { return 1; }", "void bad(char *b) { gets(b); }"
    found = cut({"a.c": f"{ok} {bad} /* end */\n"}, {"a.c": f"{ok} {bad.replace('gets', 'puts')}\n"})
    rows = [(row["code"], row["label"], row["fixed_code"]) for row in found.functions]
    assert rows == [(ok, 0, None), (bad, 1, bad.replace("gets", "puts"))]


def test_only_a_function_that_shares_a_line_loses_the_rest_of_it(cut):
    first, second, alone = "int a() {\r\n return 1; }", "int b() { /* é */\r\n}", "  int c() { return 3; } }; // c\r"
    text = f"struct S {{ {first} int n; {second}\r\n{alone}\n"
    found = cut({"a.cpp": text}, {"a.cpp": text.replace("3", "4")})
    assert [(row["code"], row["start_line"]) for row in found.functions] == [(first, 1), (second, 2), (alone, 4)]


@pytest.mark.parametrize("clause", ["requires requires { t.x; }", "requires Big<T> && requires (T u) { u.x; }"])
def test_a_constrained_function_is_labelled_with_its_body(cut, clause):
    poke = f"template <class T>\nint poke(T t) {clause}\n{{\n  return t.x + 1;\n}}\n"
    found = cut({"a.cpp": poke + KEPT}, {"a.cpp": poke.replace("+", "-") + KEPT.replace("4", "5")})
    assert vulnerable(found) == [("poke", [4], False), ("size", [8], False)]
    assert found.functions[0]["code"] == poke.rstrip()


@pytest.mark.parametrize("others", [{}, {"b.c": "int other(void) { return 0; }\n"}])
def test_a_function_that_is_renamed_and_moved_keeps_its_pair(cut, others):
    fixed = AT.replace("at(", "at2(").replace("[n]", "[n & 3]")
    found = cut({"a.c": AT + KEPT} | others, {"a.c": KEPT, "b.c": others.get("b.c", "") + fixed})
    assert vulnerable(found) == [("at", [1, 3], True)]
    assert found.functions[0]["fixed_code"] == fixed.rstrip()


def test_an_unlike_new_function_is_not_taken_for_a_deleted_one(cut):
    found = cut({"a.c": AT + KEPT}, {"a.c": KEPT, "b.c": "void stop(char *why) { puts(why); exit(1); }\n"})
    assert (vulnerable(found), found.functions[0]["fixed_code"]) == ([("at", [1, 2, 3, 4], True)], None)


@pytest.mark.parametrize("path", ["m.ixx", "m.cppm", "k.cu", "k.cuh", "sketch.ino"])
def test_modules_cuda_and_sketches_are_cut(cut, path):
    assert vulnerable(cut({path: AT + KEPT}, {path: AT.replace("[n]", "[0]") + KEPT})) == [("at", [3], True)]


@pytest.mark.parametrize(("also", "reason"), [({}, NO_KNOWN_SUFFIX), ({"a.h": "int n;\n"}, NO_FUNCTION_CHANGED)])
def test_a_fix_names_the_files_that_were_not_read(cut, also, reason):
    (skipped,) = cut({"at.inc": AT}, {"at.inc": AT.replace("[n]", "[0]")} | also).skipped
    assert (skipped.reason, skipped.detail) == (reason, "not read: at.inc")
