import pytest

from tests.linking import index_of, link, summaries_of
from vuleval.datasets.dependencies.snapshots import fault_of
from vuleval.languages.c.linking import macros as expanding
from vuleval.languages.c.linking.linker import Linker

LIBRARY = "int read_u8(int n) { return n; }\nint read_u16(int n) { return n; }\nint other(int n) { return n; }\n"
U8, U16, OTHER = "lib.c:1", "lib.c:2", "lib.c:3"


def callees(macros, body, parameters="int n"):
    user = f'#include "outer.h"\nint user({parameters}) {{\n{body}\n}}\n'
    files = {"lib.c": LIBRARY, "outer.h": '#include "inc/macros.h"\n', "inc/macros.h": macros + "\n", "user.c": user}
    return link(files).callees["user"]


@pytest.mark.parametrize(
    ("macros", "body", "expected"),
    [
        ("#define GET(x) read_u8(x)", "return GET(n);", {U8}),
        ("#define GET(x) (A(x) + other(x))\n#define A(y) read_u16(y)", "return GET(n);", {U16, OTHER}),
        ("#define get read_u8", "return get(n);", {U8}),
        ("#define get GET\n#define GET(x) read_u8(x)", "return get(n);", {U8}),
        ("#define get (read_u8)", "return get(n);", {U8}),
        ("#define NEXT read_u8(0)", "return NEXT + n;", {U8}),
        ("#define CHECK do { if (other(0)) return 1; } while (0)", "CHECK;\nreturn n;", {OTHER}),
        ("#define GET(bits, x) read_u##bits(x)", "return GET(16, n) + GET(8, n);", {U8, U16}),
        ("#define GET(kind, x) read_##kind(x)", "return GET(u16, n);", {U16}),
        ("#define SMALL(verb, x) verb##_u8(x)", "return SMALL(read, n);", {U8}),
        ("#define JOIN(a, b, x) a##b(x)", "return JOIN(read_, u8, n);", {U8}),
        ("#define CAT(a, b) a##b\n#define GET(k, x) CAT(read_, k)(x)", "return GET(u8, n);", {U8}),
        ("#define C(a, b) a##b\n#define X(a, b) C(a, b)\n#define NS read_\n#define F(k) X(NS, k)", "F(u8)(n);", {U8}),
        ("#define DO(k) DO_##k(1)\n#define DO_A(x) other(x)\n#define DO_B(x) read_u8(x)", "return DO(A);", {OTHER}),
        ("#define EACH(X) X(u8) X(u16)\n#define GET(k) read_##k(1);", "EACH(GET)\nreturn n;", {U8, U16}),
        ("#define EACH(X) X(u8)\n#define GET(k) read_##k(1);\n#define ALL EACH(GET)", "ALL\nreturn n;", {U8}),
        ("#define GET(k) read_##k(1)\n#define UNSIGNED(b) GET(u##b)\n#define BYTE UNSIGNED(8)", "BYTE;", {U8}),
        ("#define APPLY(f, x) f(x)", "return APPLY(other, n);", {OTHER}),
        ("#define APPLY(f, x) (*(f))(x)\n#define ONE(g) APPLY(g, 1)", "return ONE(other);", {OTHER}),
        ("#define APPLY(f, x) f(x)\n#define GET(x) read_u8(x)", "return APPLY(GET, n);", {U8}),
        ("#define APPLY(f, x) f(x)\n#define ALL(...) APPLY(__VA_ARGS__)", "return ALL(other, n);", {OTHER}),
        ("#define LOG(f, ...) other(f, ##__VA_ARGS__)", "return LOG(n);", {OTHER}),
        ("#ifdef BIG\n#define GET read_u16\n#else\n#define GET read_u8\n#endif", "return GET(n);", {U8, U16}),
        ("#define other(x) other((x) + read_u8(x))", "return other(n);", {OTHER, U8}),
        ("#define A(x) B(x)\n#define B(x) A(x) + other(x)", "return A(n);", {OTHER}),
        ("#define LOG(on, list) if (on) { other list; }", 'LOG(1, ("%d", n));', {OTHER}),
        ("#define LOG(list) (void) say list\n#define say(...) read_u8(__VA_ARGS__)", "LOG((n));", {U8}),
        ("#define APPLY(f, list) (f list)", "return APPLY(read_u16, (n));", {U16}),
        ("#define DECLARE(name) struct other name;", "DECLARE(it)\nreturn n;", set()),
        ("#define KEEP(f) table[0] = f", "KEEP(other);\nreturn n;", set()),
        ("#define NAME(f) puts(#f)", "NAME(other);\nreturn n;", set()),
        ("#define GET(p) (p)->other(1)", "return GET(n);", set()),
        ("#define DECLARE extern int other(int)", "DECLARE;\nreturn n;", set()),
        ("#define get read_u8", "table[0] = get;\nreturn n;", set()),
        ("#if 0\n#define GET(x) read_u8(x)\n#endif", "return GET(n);", set()),
    ],
)
def test_calls_through_macros(macros, body, expected):
    assert callees(macros, body) == expected


def test_a_pointer_handed_to_a_macro_is_not_the_function_of_that_name():
    assert callees("#define APPLY(f) f(1)", "return APPLY(other);", "int (*other)(int)") == set()


def test_a_macro_counts_only_where_it_is_included():
    files = {"lib.c": LIBRARY, "a.h": "#define GET(x) read_u8(x)\n", "b.h": "#define GET(x) read_u16(x)\n"}
    assert link(files | {"user.c": '#include "b.h"\nint user(void) { return GET(1); }\n'}).callees["user"] == {U16}


def test_a_macro_that_is_defined_anew_applies_from_there_on():
    user = (
        "#define GET(x) read_u8(x)\nint first(void) { return GET(1); }\n#undef GET\n"
        "#define GET(x) read_u16(x)\nint second(void) { return GET(1); }\n"
    )
    graph = link({"lib.c": LIBRARY, "user.c": user})
    assert (graph.callees["first"], graph.callees["second"]) == ({U8}, {U16})


def test_a_macro_hides_an_unrelated_function_of_its_name():
    user = "#define other(x) ((x) + 1)\nint user(void) { return other(1); }\n"
    assert link({"lib.c": LIBRARY, "user.c": user}).callees["user"] == set()


def test_a_function_and_its_stub_macro_are_alternatives():
    header = "#ifdef TRACE\nvoid trace(int);\n#else\n#define trace(x)\n#endif\n"
    files = {"t.h": header, "t.c": '#include "t.h"\nvoid trace(int n) { }\n'}
    assert link(files | {"u.c": '#include "t.h"\nvoid user(void) { trace(1); }\n'}).callees["user"] == {"t.c:2"}


def test_names_made_by_a_macro_in_an_included_source():
    files = {
        "impl.c": "static int PREFIX(scan)(int n) { return WIDTH(n); }\n"
        "int PREFIX(run)(int n) { return PREFIX(scan)(n); }\n",
        "both.c": "static int wide(int n) { return n; }\n#define WIDTH(n) wide(n)\n"
        '#define PREFIX(name) big_##name\n#include "impl.c"\n#undef PREFIX\n'
        '#define PREFIX(name) small_##name\n#include "impl.c"\n',
        "user.c": "int user(void) { return small_run(1); }\nint stranger(void) { return big_scan(1); }\n",
    }
    assert link(files).callees == {
        "PREFIX(scan)": {"both.c:1"},
        "PREFIX(run)": {"impl.c:1"},
        "wide": set(),
        "user": {"impl.c:2"},
        "stranger": set(),
    }


def test_a_call_through_a_macro_spans_the_lines_of_its_use():
    user = "#define GET(x) read_u8(x)\n#define NEXT other(0)\nint user(int n) {\nGET(\nn);\nreturn NEXT;\n}\n"
    index = index_of({"lib.c": LIBRARY, "user.c": user})
    found = Linker(index).links(index.functions("user")[0]).callees
    assert {callee.definition.name: spans for callee, spans in found.items()} == {
        "read_u8": [(4, 5)],
        "other": [(6, 6)],
    }


def test_renaming_every_function_by_pasting_does_not_make_each_a_lead():
    renames = "".join(f"#define api{n}_call PREFIXED(api{n}_call)\n" for n in range(20))
    index = index_of({"api.h": "#define GLUE(a, b) a##b\n#define PREFIXED(name) GLUE(VENDOR, name)\n" + renames})
    assert {name for lead in index.triggers.leads("api7_call") for name in lead.names} == {"api7_call"}


@pytest.mark.parametrize(("parameter", "doubled"), [("x", "x##x"), ("...", "__VA_ARGS__, __VA_ARGS__")])
def test_macros_that_double_their_arguments_end(parameter, doubled):
    macros = "".join(f"#define M{n}({parameter}) M{n + 1}({doubled})\n" for n in range(60))
    assert callees(macros + "#define M60(...) other(1)", "return M0(n);") == {OTHER}


def test_a_macro_without_practical_end_is_reported():
    macros = "".join(f"#define M{n}(x) M{n + 1}(x##a) M{n + 1}(x##b)\n" for n in range(40))
    assert link({"a.c": macros + "void user(void) { M0(x); }\n"}).unresolved["user"] == {"M0"}


GETTERS = """#define GETTER(field) int get_##field(struct s *s) { return checked(s->field); }
#define BOTH(a, b) static GETTER(a) static GETTER(b)
int checked(int n) { return n; }
"""


@pytest.mark.parametrize(("use", "name"), [("GETTER(size)", "get_size"), ("BOTH(kind, size);", "BOTH(kind, size)")])
def test_a_function_that_a_macro_writes_is_a_caller_and_a_callee(use, name):
    found = link({"a.c": f"{GETTERS}{use}\nEXPORT(checked);\nint user(struct s *s) {{ return get_size(s); }}\n"})
    assert found.callees == {"checked": set(), name: {"a.c:3"}, "user": {"a.c:4"}}


def test_a_macro_may_write_some_functions_itself_and_leave_others_to_another():
    both = "#define BOTH(a) void set_##a(int n) { OTHER(n); } GETTER(a)\n#define OTHER(n) int no(void) { }\n"
    source = GETTERS.partition("\n")[0] + f"\n{both}BOTH(size)\n" + "int user(void) { return get_size(0); }\n"
    found = link({"a.c": source + "int stranger(void) { return no(); }\n"}).callees
    assert (found["user"], found["stranger"]) == ({"a.c:4"}, set())


@pytest.mark.parametrize(
    ("home", "use", "is_found"),
    [
        ("inc/box.h", "static GETTER(size)", True),
        ("lib/box.c", "GETTER(size);", True),
        ("src/other.c", "/* Its\n size. */ GETTER(kind) GETTER(size)", True),
        ("src/other.c", "\fGETTER(size)", True),
        ("src/other.h", "GETTER(size)", False),
        ("far/other.c", "GETTER(size)", False),
        ("src/other.c", "EXPORT(size);", False),
    ],
)
def test_a_function_that_a_macro_writes_in_another_file(home, use, is_found):
    files = {"inc/box.h": "", "src/a.c": '#include "box.h"\nint user(struct s *s) { return get_size(s); }\n'}
    files[home] = f"{GETTERS}{use}\n"
    assert link(files).callees["user"] == ({f"{home}:{files[home].count(chr(10))}"} if is_found else set())


SIZE_USER = {"a.c": "int user(void) { return get_size(); }\n"}
PUBLIC = "#define GET(x) int get_##x(void) { return 1; }\n"


@pytest.mark.parametrize(
    "macros", [PUBLIC.replace("int", "static int"), "#define GET(x) OWN(x)\n#define OWN(x) static T *get_##x() { }\n"]
)
def test_a_static_function_that_a_macro_writes_stays_in_its_unit(macros):
    files = SIZE_USER | {"b.c": f"{macros}GET(size)\n"}
    assert link(files).callees["user"] == set()
    assert link(files | {"c.c": f"{PUBLIC}GET(size)\n"}).callees["user"] == {"c.c:2"}


@pytest.mark.parametrize("use", ["GET(size)", "GET(\\\n size \\\n)", "GET \\\n(size)"])
def test_a_stand_in_among_the_tests_hides_no_function_that_a_macro_writes(use):
    files = SIZE_USER | {"b.c": f"{PUBLIC}{use}\n", "tests/mock.c": "int get_size(void) { return 0; }\n"}
    assert link(files).callees["user"] == {"b.c:2"}


def test_arguments_that_are_not_known_name_no_function():
    assert link({"a.c": f"{PUBLIC}#define WRAP(list) GET list\nWRAP((size))\n"}).callees == {}


@pytest.mark.parametrize("text", ["An example:\n.nf\n;\nmain() {\n api();\n}\n", "proc check {} {\n api()\n}\n{ a { }"])
def test_a_def_file_that_is_no_table_has_no_functions_and_no_faults(text):
    files = {"man/api.3.def": text, "a.c": "void api(void) { }\n"}
    assert link(files).callees == {"api": set()}
    assert not fault_of(summaries_of(files, "builtin")["man/api.3.def"], "man/api.3.def")


@pytest.mark.parametrize("comment", ["// #define ALL src/*", "// #define A a /* b\n// #define C c /* d"])
def test_a_definition_in_a_comment_hides_no_real_one(comment):
    assert callees(f"{comment}\n#define GET(x) read_u8(x)\n#define NEXT other(0)\n/* End */", "GET(NEXT);") == {
        U8,
        OTHER,
    }


def test_a_method_that_a_macro_writes():
    source = "#define ON(name) void Log::name() { put(); }\nstruct Log { void put() { } void open(); };\nON(open)\n"
    assert link({"a.cpp": source}).callees["Log::open"] == {"a.cpp:2"}


@pytest.mark.parametrize("head", ["int handle STD_ARGLIST", "int handle ___((int n), (n), (int n;))"])
def test_a_function_whose_parameters_are_a_macro_is_found_from_another_file(head):
    files = {"a.c": f"{head} {{\n  return 1;\n}}\n", "b.c": "int user(void) {\n  return handle(1);\n}\n"}
    assert link(files).callees["user"] == {"a.c:1"}


@pytest.mark.parametrize("argument", ["size", "1 + 1"])
def test_macros_that_fan_out_are_followed_only_so_far(argument, monkeypatch):
    rows = [(outer, inner, at) for outer, inner in ("AB", "BC", "CD") for at in range(3)]
    source = "".join(
        f"#define {outer}(x, y) {' '.join(f'{inner}(x, n{at}_{each})' for each in range(32))}\n"
        for outer, inner, at in rows
    )
    index = index_of({"a.c": f"{source}#define D(x, y) int get_##x(void) {{ }}\nA({argument}, 0)\n"})
    steps, heads_of = [], expanding.heads_of
    monkeypatch.setattr(expanding, "heads_of", lambda *macro: steps.append(1) or heads_of(*macro))
    names = [each.definition.name for each in Linker(index).functions(index.files["a.c"])]
    assert names == ["get_size"] * (argument == "size") and len(steps) < 2 * expanding.MOST_STEPS
