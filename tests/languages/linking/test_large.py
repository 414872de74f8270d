"""What keeps the work in step with the question, and not with the size of the tree."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.linking import index_of, link, unsurveyed
from vuleval.languages.c.linking import index as indexing
from vuleval.languages.c.linking.includes import Includes
from vuleval.languages.c.linking.linker import Linker
from vuleval.languages.c.syntax.engine import OutlineEngine


def function(head, body=""):
    return f"{head}\n{{\n\t{body}\n}}\n"


def callers_and_outlined(files, name, most=None):
    outlined = set()
    index = index_of(files, "outlines", outlined)
    (target,) = [it for it in index.files["lib/lib.c"].functions() if it.definition.name == name]
    linker = Linker(index)
    linker.links(target)
    found = linker.callers([target], most=most)[target]
    return [f"{it.file.path}:{it.definition.name}" for it in found], outlined


def test_files_that_only_call_the_same_functions_are_not_outlined():
    files = {f"d/{n}.c": function(f"int f{n}(void)", "each(x) {\n\t\tdrop(x);\n\t}") for n in range(20)}
    files["drop.c"] = function("void drop(int x)")
    files["lib/lib.c"] = function("int api(void)", "each(x) { drop(x); }")
    files["user.c"] = function("int user(void)", "api();")
    assert callers_and_outlined(files, "api") == (["user.c:user"], {"lib/lib.c", "drop.c", "user.c"})


def test_static_namesakes_are_not_outlined():
    text = function("static int probe(void)") + function("int run(void)", "probe();")
    files = {f"d/{n}.c": text for n in range(20)} | {"lib/lib.c": text}
    assert callers_and_outlined(files, "probe") == (["lib/lib.c:run"], {"lib/lib.c"})


def test_users_of_a_macro_are_outlined_only_if_they_see_the_one_that_leads_there():
    files = {f"d/{n}.c": '#include "io.h"\n' + function(f"int f{n}(void)", "READ(1);") for n in range(20)}
    files |= {"io.h": "#define READ(x) (x)\n", "odd.h": "#define READ(x) api(x)\n"}
    files |= {"odd.c": '#include "odd.h"\n' + function("int odd(void)", "READ(1);")}
    files["lib/lib.c"] = function("int api(int x)")
    assert callers_and_outlined(files, "api") == (["odd.c:odd"], {"lib/lib.c", "odd.c", "odd.h"})


def test_users_of_a_pasting_macro_are_outlined_only_if_they_write_the_pieces():
    text = '#include "do.h"\n' + function("int f(void)", "DO(tcp, %s);")
    files = {f"d/{n}.c": text % f"other{n}" for n in range(20)} | {"yes.c": text % "ack"}
    files |= {"do.h": "#define CAT(a, b) a##_##b\n#define DO(a, b) CAT(a, b)()\n"}
    files["lib/lib.c"] = function("int tcp_ack(void)")
    assert callers_and_outlined(files, "tcp_ack") == (["yes.c:f"], {"lib/lib.c", "yes.c", "do.h"})


def test_the_search_ends_with_the_nearest_callers():
    user = function("int user(void)", "api();")
    files = dict.fromkeys(["a/far.c", "b/far.c", "c/far.c", "lib/z.c", "lib/sub/deep.c"], user)
    files["lib/lib.c"] = function("int api(void)") + function("int own(void)", "api();")
    found, outlined = callers_and_outlined(files, "api", most=4)
    assert found == ["lib/lib.c:own", "lib/z.c:user", "lib/sub/deep.c:user", "a/far.c:user"]
    assert outlined.isdisjoint(["b/far.c", "c/far.c"])


def test_a_deep_chain_of_includes_is_followed_to_its_end():
    files = {f"h{n}.h": f'#include "h{n + 1}.h"\n' for n in range(3000)} | {"h3000.h": "#define GET() api()\n"}
    files["user.c"] = '#include "h0.h"\n' + function("int user(void)", "GET();")
    files["lib/lib.c"] = function("int api(void)")
    assert callers_and_outlined(files, "api") == (["user.c:user"], {"lib/lib.c", "user.c", "h3000.h"})


def test_outlines_that_are_dropped_from_memory_change_nothing(monkeypatch):
    files = {f"{n}.c": function(f"int f{n}(void)", f"f{(n + 1) % 5}(); f{(n + 2) % 5}();") for n in range(5)}
    expected = link(files)
    monkeypatch.setattr(indexing, "_MOST_BYTES", 0)
    assert link(files) == expected
    assert expected.callees["f4"] == {"0.c:1", "1.c:1"}


def reached(edges, start):
    found = set(start)
    while more := {after for before in found for after in edges[before]} - found:
        found |= more
    return found


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 6), st.sets(st.integers(0, 6), max_size=3)), max_size=12))
def test_units_are_right_in_any_circle_and_after_any_change(changes):
    includes, edges = Includes(), {f"{n}.h": set() for n in range(7)}
    for path in edges:
        includes.replace(path, ())
    for number, included in changes:
        edges[f"{number}.h"] = {f"{n}.h" for n in included}
        includes.replace(f"{number}.h", tuple(edges[f"{number}.h"]))
        for path in edges:
            assert set(includes.unit(path)) == reached(edges, [path])
            above = [other for other in edges if path in reached(edges, [other])]
            assert set(includes.surroundings(path)) == reached(edges, above)


@pytest.mark.parametrize(
    "text",
    [
        function("int f(a, b)\n\tint a; /* first */\n\tchar *b;"),
        function("void (*f(int a))(void)") + function("int (g)(int a)") + function("int h PROTO((int a))"),
        function("EXPORT(int, f, (int a), WARN)") + function("int PREFIX(g)(int a)") + function("TEST(a, b)"),
        function("#ifdef A\nint f(void)\n#else\nint g(int a)\n#endif"),
        "int f(void) { return 1; }\nint g(void) {\n\treturn '{';\n}\nint h(void) {\n  }\nint i(void) {\n}\n",
        "#define END \\\n} while (0)\n" + function("int f(void)", "\n#define INNER g()\n"),
        "/* int old(void) {\n}\n*/\n" + function("int f(void)") + "// /*\n" + function("int g(void)") + "/* */",
        "namespace n VISIBLE(default) {\n  int f() { return 1; }\n}\n",
        "struct A : B(c) {\n  A() : x{1} { }\n  ~A() { }\n  int operator()() const { }\n};\n",
        "class A {\n#if X\n  int f() {\n#else\n  int f(int) {\n#endif\n  }\n  int g() { }\n}\n;",
        function("int caf\u00e9(void)", "th\u00e9();") + "#define N\u00c9 1\n",
        '#if 0\n#include "dead.h"\n#endif\n/*\n#include "old.h"\n*/\n# include <live.h>\n' + function("int f(void)"),
    ],
)
def test_a_survey_has_all_that_the_parser_finds(text):
    summary = OutlineEngine().summarise(text.encode(), "c")
    assert summary.definitions
    assert unsurveyed(text.encode(), summary) == []


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "user",
    [
        "int user(void)\n//======\n{\n\treturn api();\n}\n",
        "int user(void) // gives n =\n{\n\treturn api();\n}\n",
        "namespace n // see g()\n{\n  int user() { return api(); }\n}\n",
        "#define GET() do { \\ \n} while (api())\nint user(void)\n{\n\tGET();\n}\n",
        'namespace n [[gone("x")]] VISIBLE(y) {\n  int user() { return api(); }\n}\n',
        "char opener() { return '{'; }\nint user() {\n\treturn api() == '}';\n}\n",
        "char marks[] = { '{' }; int user() {\n\treturn api() == '}';\n}\n",
        "int user()\n{\n\tint a[] = {\n\t\t1,\n};\n\tint b[] = {\n\t\tapi(),\n};\n}\n",
        "/*\n}\n see http://a.b */ int user() { return api(); }\n",
        "#endif /* of\n}\n*/\n" + function("int user()", "api();"),
        "".join(f'auto json{n} = R"x(\n{{\n}}\n)x";\n' + function("int user()", "api();") * (n == 4) for n in range(9)),
        'auto glob = R"(\n}\n/*\n)";\nint user() { return api(); } /* end */\n',
    ],
)
def test_braces_comments_and_raw_strings_hide_no_function_and_no_call(user, end):
    files = {"api.c": function("int api(void)"), "top.cpp": function("int top()", "using namespace n; user();")}
    found = link(files | {"user.cpp": user.replace("\n", end)})
    assert found.callees["top"] and found.callees.get("user", found.callees.get("n::user")) == {"api.c:1"}


@pytest.mark.parametrize("key", ["struct", "union"])
def test_a_header_is_cpp_if_it_includes_a_struct_with_a_method(key):
    files = {"box.h": f"{key} Box {{\n  enum {{ A }} kind;\n  int size() const {{ return 1; }}\n}};\n"}
    files["user.h"] = '#include "box.h"\n' + function("inline int user(Box *box)", "return box->size();")
    assert link(files).callees["user"] == {"box.h:3"}


@pytest.mark.parametrize(
    ("text", "macro"),
    [
        ("template <class T> void f(int) { }\nvoid f(int) { }\nvoid user() { f<char>(1); }", "f(x)"),
        ("struct L { int *stop; int *end() { } };\nvoid user(Other all) { for (int n : all) { } }", "end"),
    ],
)
def test_a_macro_that_a_file_does_not_see_changes_nothing(text, macro):
    assert link({"a.cpp": text, "far.h": f"#define {macro} 0\n"}) == link({"a.cpp": text})


@pytest.mark.parametrize("head", ["static inline void drop(int x)", "void drop(int x)"])
def test_the_callers_of_a_namesake_are_not_outlined(head):
    user = '#include "%s"\n' + function("void user(void)", "drop(1);")
    files = {f"core/{n}.c": user % "core.h" for n in range(20)} | {"core/core.h": "void drop(int x);\n"}
    files |= {"core/drop.c": '#include "core.h"\n' + function("void drop(int x)")}
    files |= {"lib/lib.c": function(head), "lib/user.c": user % "lib.c"}
    assert callers_and_outlined(files, "drop") == (["lib/user.c:user"], {"lib/lib.c", "lib/user.c", "core/drop.c"})


WRAPPING = """
#define CAST(t, a) (t)(a)
#define EACH(m, t, a) m(t, a)
#define HELPER(name, type, argument) \\
    static long inner_##name(type argument); \\
    int check_##name(void); \\
    typedef word (*type_##name)(type); \\
    long name(word a) { trace_##name(); return inner_##name(EACH(CAST, type, argument)) + argument(a); } \\
    static long inner_##name(EACH(DECLARE, type, argument))
"""


def test_a_macro_that_writes_a_wrapper_names_the_function_only_by_its_heads():
    names = ["update", "inner_update", "check_update", "trace_update", "type_update", "word", "flags"]
    files = {"w.h": WRAPPING, "w.c": '#include "w.h"\n' + function("HELPER(update, word, flags)", "return 1;")}
    files["user.c"] = "".join(function(f"int calls_{name}(void)", f"return {name}(1);") for name in names)
    callees = link(files).callees
    assert [name for name in names if callees[f"calls_{name}"]] == ["update", "inner_update"]


@pytest.mark.parametrize(
    "text",
    [
        function("int f(HANDLE(void) one, void (*two)(int))"),
        function("HANDLE(1) int f(void (*two)(int))"),
        "HANDLE(a, b) = {\n\t1\n};\n",
        "class A {\n\tint f() {\n\t\tHANDLE(x);\n\t\t{\n\t\t}\n\t}\n};\n",
    ],
)
def test_a_macro_that_makes_no_name_gets_no_file_outlined(text):
    files = {"h.h": "#define HANDLE(x) x\n", "other.c": text, "lib/lib.c": function("int api(void)", "unknown();")}
    assert callers_and_outlined(files, "api") == ([], {"lib/lib.c"})
