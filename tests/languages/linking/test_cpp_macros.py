"""C++ members, variables and arguments that macros write."""

import pytest

from tests.languages.linking.test_cpp_types import check
from tests.linking import link
from vuleval.languages.c.paths import language_of, language_to_link

NAMED = "struct Op { void name() { } }; // yes\nstruct Other { void name() { } };\n"
FLAGS = """class Flags {
#define FLAG(name) bool has_##name() { return name##_; } void set_##name() { update(); }
#include "TABLE"
#undef FLAG
  void update();
};"""


@pytest.mark.parametrize("table", ["flags.def", "flag_list.h"])
def test_a_table_that_is_included_in_a_class_gives_it_methods(table):
    user = '#include "flags.h"\nvoid Flags::update() { }\nvoid add() { }\n#define FLAG(name) add();\n'
    user += "void user(Flags *all) { all->has_fast(); }"
    found = link({table: "FLAG(slow)\nFLAG(fast)\n", "flags.h": FLAGS.replace("TABLE", table), "a.cpp": user})
    assert (found.callees["user"], found.callees["Flags::FLAG(fast)"]) == ({f"{table}:2"}, {"a.cpp:2"})


def test_a_table_is_linked_and_never_cut_into_functions():
    assert (language_to_link("a/flags.def"), language_of("a/flags.def")) == ("c", None)


@pytest.mark.parametrize("call", ["box.size()", "Box::size()"])
def test_a_method_that_a_macro_writes_in_a_header(call):
    header = "#define GET(x) static int x() { return 0; }\nclass Box {\nGET(size)\n};\nclass Bag {\nGET(size)\n};"
    found = link({"a.h": header, "a.cpp": f'#include "a.h"\nvoid user(Box box) {{ {call}; }}'})
    assert found.callees["user"] == {"a.h:3"}


@pytest.mark.parametrize(
    "source",
    [
        "#define SHOW(f) void f(Op op) { op.name(); }\nSHOW(user)",
        "#define SHOW(f, T) void f(int n, const T *op) { op->name(); }\nSHOW(user, Op)",
        "#define SHOW() do { Op *op = next(); op->name(); } while (0)\nvoid user() { SHOW(); }",
        "#define HAS(T, x) T x##_;\nstruct S { HAS(Op, first) HAS(Other, last)\nvoid user() { first_.name(); } };",
        "#define HAS(x) static Op x##Op\nstruct S { HAS(Add); };\nvoid user() { S::AddOp.name(); }",
    ],
)
def test_variables_that_a_macro_declares_have_types(source):
    check(NAMED + source)


@pytest.mark.parametrize(
    "source",
    [
        '#define KEY "", 0\nvoid user() { f(KEY); }',
        '#define KEY(n) "", n\n#define FIRST KEY(1)\nvoid user() { f(FIRST); }',
        '#define SAY(text, ...) f(text, 0, ##__VA_ARGS__)\nvoid user() { SAY(""); }',
    ],
)
def test_a_macro_may_stand_for_any_number_of_arguments(source):
    check(
        "void f(const char *) { }\nvoid f(const char *, int) { } // yes\nvoid f(const char *, int, int) { }\n" + source
    )


@pytest.mark.parametrize("constants", ['\n#include "ops.def"\n', "OPS(NAME)"])
def test_the_constants_of_an_enum_may_come_from_a_list(constants):
    check(f"struct Op {{ enum Kind {{ {constants} }}; }};\nvoid f(int) {{ }}\nvoid f(Op::Kind) {{ }} // yes\n"
          "void user() { f(Op::Add); }")  # fmt: skip
