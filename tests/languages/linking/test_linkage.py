import pytest

from tests.linking import concordance_of, graph_of, index_of, link
from tests.support import needs_program
from vuleval.languages.c.linking.index import Index

ENGINES = ["builtin", pytest.param("cflow", marks=needs_program("cflow"))]
MAIN = "int main(void) { return 0; }\n"


def define(name, static=""):
    return f"{static} int {name}(int n) {{ return n; }}\n"


def call(name, caller="user"):
    return f"int {caller}(int n) {{ return {name}(n); }}\n"


@pytest.mark.parametrize("engine", ENGINES)
def test_a_static_function_belongs_to_its_file(engine):
    files = {
        "a.c": define("step", "static") + call("step", "in_a"),
        "b.c": define("step", "static") + call("step", "in_b"),
        "c.c": define("step"),
        "d.c": call("step", "in_d"),
    }
    found = link(files, engine).callees
    assert [found[name] for name in ("in_a", "in_b", "in_d")] == [{"a.c:1"}, {"b.c:1"}, {"c.c:1"}]


def test_a_macro_may_make_a_function_static():
    files = {"h.h": "#define private_ static\n#define local private_\n", "b.c": call("step"), "c.c": define("step")}
    assert link(files | {"a.c": '#include "h.h"\n' + define("step", "local")}).callees["user"] == {"c.c:1"}


def test_a_static_function_elsewhere_is_no_candidate():
    graph = link({"a.c": define("step", "static"), "b.c": call("step")})
    assert graph.callees["user"] == graph.unresolved["user"] == set()


@pytest.mark.parametrize("engine", ENGINES)
def test_an_inline_function_comes_from_the_header_that_is_included(engine):
    files = {name: define("clamp", "static inline") for name in ("include/one/util.h", "include/two/util.h")}
    files["src/a.c"] = "#include <two/util.h>\n" + call("clamp")
    assert link(files, engine).callees["user"] == {"include/two/util.h:1"}


def test_a_header_beside_the_file_comes_first_and_dots_are_followed():
    files = {name: define("clamp", "static inline") for name in ("util.h", "a/util.h")}
    files |= {
        "a/x.c": '#include "util.h"\n' + call("clamp", "x"),
        "a/y.c": '#include "../util.h"\n' + call("clamp", "y"),
    }
    found = link(files).callees
    assert (found["x"], found["y"]) == ({"a/util.h:1"}, {"util.h:1"})


def test_an_include_in_the_wrong_case_is_found():
    files = {"util.h": define("clamp", "static inline"), "a.c": '#include "Util.h"\n' + call("clamp")}
    assert link(files).callees["user"] == {"util.h:1"}


def test_a_system_header_is_not_a_port_of_the_same_name():
    files = {"port/stdio.h": "#define puts(s) step(s)\n", "a.c": define("step")}
    assert link(files | {"b.c": "#include <stdio.h>\n" + call("puts")}).callees["user"] == set()


def test_headers_may_include_each_other():
    files = {"a.h": '#include "b.h"\n', "b.h": '#include "a.h"\n' + define("step", "static")}
    assert link(files | {"a.c": '#include "a.h"\n' + call("step")}).callees["user"] == {"b.h:2"}


def test_an_included_source_and_its_includer_see_each_others_statics():
    files = {
        "part.c": "static " + call("base", "part"),
        "whole.c": define("base", "static") + '#include "part.c"\n' + call("part"),
        "apart.c": define("base", "static"),
    }
    found = link(files).callees
    assert (found["part"], found["user"]) == ({"whole.c:1"}, {"part.c:1"})


def test_each_program_gets_its_own_function():
    files = {}
    for program in ("client", "server"):
        files[f"{program}/main.c"] = call("setup", f"{program}_start") + MAIN
        files[f"{program}/setup.c"] = define("setup")
    found = link(files).callees
    assert (found["client_start"], found["server_start"]) == ({"client/setup.c:1"}, {"server/setup.c:1"})


def test_programs_in_one_folder_do_not_call_each_other():
    files = {"one.c": define("usage") + MAIN, "two.c": call("usage") + MAIN}
    assert link(files).callees["user"] == set()
    assert link(files | {"common.c": define("usage")}).callees["user"] == {"common.c:1"}


def test_alternatives_in_several_files_are_unresolved():
    graph = link({"client.c": define("nap"), "server.c": define("nap"), "a.c": call("nap")})
    assert (graph.callees["user"], graph.unresolved["user"]) == (set(), {"nap"})


@pytest.mark.parametrize(
    ("caller", "homes", "expected"),
    [
        ("a.c", "os_unix.c os_windows.c", "os_unix.c os_windows.c"),
        ("core/a.c", "os/unix/nap.c os/win32/nap.c", "os/unix/nap.c os/win32/nap.c"),
        ("a.c", "thread.c symbian_os.cpp", "thread.c symbian_os.cpp"),
        ("gui_w32.c", "os_unix.c os_win32.c os_amiga.c", "os_win32.c"),
        ("a_linux.c", "os_linux.c os_freebsd.c", "os_linux.c"),
        ("a_posix.c", "nap.c nap_windows.c", "nap.c"),
        ("a_vms.c", "os_unix.c os_windows.c", ""),
        ("a_linux.c", "os_freebsd.c os_win32.c", ""),
        ("a_linux.c", "os_unix.c os_darwin.c os_win32.c", "os_unix.c"),
        ("unix/a_macos.c", "unix/darwin.c unix/linux.c", "unix/darwin.c"),
        ("a_bsd.c", "os_freebsd.c os_netbsd.c os_aix.c", "os_freebsd.c os_netbsd.c"),
        ("a.c", "client.c server.c os_windows.c", ""),
        ("a.c", "window.c unwind.c", ""),
    ],
)
def test_the_files_for_several_systems_hold_variants(caller, homes, expected):
    graph = link({path: define("nap") for path in homes.split()} | {caller: call("nap")})
    assert graph.callees["user"] == {f"{path}:1" for path in expected.split()}
    assert graph.unresolved["user"] == (set() if expected else {"nap"})


@pytest.mark.parametrize(
    ("suffix", "plain", "windows"), [("cpp", "int n", "const char *name"), ("c", "void", "int one, int two")]
)
def test_a_function_with_other_parameters_is_no_port(suffix, plain, windows):
    files = {f"b.{suffix}": f"void nap({plain}) {{ }}", f"b_win.{suffix}": f"void nap({windows}) {{ }}"}
    graph = link(files | {f"a.{suffix}": "void user() { nap(unknown()); }"})
    assert (graph.callees["user"], graph.unresolved["user"]) == (set(), {"nap"})


def test_sources_that_are_included_in_turn_hold_variants():
    files = {name: define("wake", "static") for name in ("epoll.c", "select.c")}
    files["a.c"] = '#if EPOLL\n#include "epoll.c"\n#else\n#include "select.c"\n#endif\n' + call("wake")
    assert link(files).callees["user"] == {"epoll.c:1", "select.c:1"}


@pytest.mark.parametrize(("name", "expected"), [("error", {"usage.c:2"}), ("warn", {"usage.c:2"}), ("read", set())])
def test_a_project_that_reports_errors_itself_means_its_own_function(name, expected):
    files = {"all.h": "", "usage.c": '#include "all.h"\n' + define(name), "port/b.c": call(name, "stranger")}
    found = link(files | {"builtin/a.c": '#include "all.h"\n' + call(name)}).callees
    assert (found["user"], found["stranger"]) == (expected, set())


def test_a_call_reaches_each_variant_of_a_function_in_one_file():
    variants = f"#ifdef FAST\n{call('step', 'step')}#else\n{define('step')}#endif\n"
    graph = link({"a.c": variants, "b.c": call("step")})
    assert graph.callees == {"user": {"a.c:2", "a.c:4"}, "step": set()}


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("src/tool.c", define("read") + MAIN),
        ("tests/mock.c", define("read")),
        ("src/read_test.c", define("read")),
        ("contrib/port/io.c", define("read")),
        ("src/stream.cpp", "struct Stream { int read(int n) { return n; } };\n"),
    ],
)
def test_a_call_to_the_c_library_stays_outside(path, text):
    assert link({path: text, "src/a.c": call("read")}).callees["user"] == set()


def test_a_replacement_for_a_library_function_beside_the_caller_is_linked():
    assert link({"src/compat.c": define("ffs"), "src/a.c": call("ffs")}).callees["user"] == {"src/compat.c:1"}


def test_tests_call_the_library_and_never_change_what_it_calls():
    files = {
        "src/a.c": call("connect_tls") + define("inner", "static"),
        "tests/a.c": define("connect_tls", "static") + '#include "../src/a.c"\n' + call("inner", "check"),
        "tests/mock.c": define("connect_tls"),
    }
    found = link(files).callees
    assert (found["user"], found["check"]) == (set(), {"src/a.c:2"})


def test_calls_through_pointers_are_not_calls_to_functions_of_that_name():
    user = "int user(struct ops *o, int (*step)(int)) { return step(1) + o->run(2); }\n"
    assert link({"a.c": define("step") + define("run") + user}).callees["user"] == set()


def test_braces_split_by_a_conditional():
    source = (
        "int clamp(int n) {\n#ifdef WIDE\nif (n > 64) {\n#else\nif (n > 8) {\n#endif\nreturn -1;\n}\nreturn n;\n}\n"
        "int next(void) { return clamp(3); }\n"
    )
    assert link({"a.c": source}).callees == {"clamp": set(), "next": {"a.c:1"}}


def test_an_index_that_was_updated_equals_one_built_afresh():
    files = {"a.c": '#include "m.h"\n' + call("GET"), "lib.c": define("one") + define("two")}
    steps = [
        ({"inc/m.h": "#define GET one\n"}, {"lib.c:1"}),
        ({"m.h": "#define GET two\n"}, {"lib.c:2"}),
        ({"m.h": '#include "n.h"\n', "n.h": "#define GET(x) o##ne(x)\n"}, {"lib.c:1"}),
        ({"lib.c": "\n" + define("two") + define("one")}, {"lib.c:3"}),
        ({"m.h": None, "inc/m.h": "#define GET two\n"}, {"lib.c:2"}),
        ({"lib.c": None}, set()),
    ]
    trees = [files]
    for changes, _ in steps:
        trees.append({path: text for path, text in (trees[-1] | changes).items() if text})
    concordance, includes = concordance_of(*trees)
    index = Index(concordance, lambda path: fresh.files[path].summary)
    for path in files:
        index.put(path, includes[0][path])
    for (changes, expected), files, written in zip(steps, trees[1:], includes[1:], strict=True):
        fresh = index_of(files)
        for path in changes:
            index.put(path, written.get(path))
        assert graph_of(index) == graph_of(fresh)
        assert graph_of(index).callees["user"] == expected


def test_a_stub_in_a_header_and_the_real_function_are_variants():
    files = {"log.h": "#if LOG\nvoid note(int);\n#else\nstatic inline void note(int n) { }\n#endif\n"}
    files |= {"log.c": '#include "log.h"\nvoid note(int n) { }\n', "other.c": "void note(int n) { }\n"}
    files["user.c"] = '#include "log.h"\nvoid user(void) { note(1); }\n'
    assert link(files).callees["user"] == {"log.h:4", "log.c:2"}
