import pytest

from tests.analysers import GETS, SAFE, Tree, brief, in_file, judged, within
from tests.samples import build, outcomes
from tests.support import needs_program
from vuleval.core.records import Origin, Sample, Verdict

pytestmark = needs_program("cppcheck")
BODY = "{\n  char b[2]; b[5] = 0;\n}"
OVERFLOW = f"void w(void) {BODY}"


def at_repo_level(configs):
    return build("cppcheck", {"file_configs": configs}, whole_project=True)


def test_errors_outrank_warnings_and_the_probe_is_no_finding():
    error, warning, safe = judged(build("cppcheck"), OVERFLOW, GETS, SAFE)
    assert [(item.rule, item.line, item.severity, item.cwes) for item in error.findings] == [
        ("arrayIndexOutOfBounds", 2, "error", ("CWE-788",))
    ]
    assert (error.score, warning.score, safe) == (1.0, 0.5, Verdict("2", False, 0.0))
    assert not judged(build("cppcheck", {"warnings": False}), GETS)[0].predicted


def test_an_unknown_macro_is_a_failure_and_no_hit():
    code = "DECLARE_HOOK(a, (int x))\nDECLARE_HOOK(b, (int x))\nvoid w(void) { char b[2]; b[5] = 0; }"
    hooked, other = map(brief, judged(build("cppcheck"), code, OVERFLOW))
    assert hooked in ("unparsable", (3,)) and other == (2,)
    assert in_file(build("cppcheck"), {"a.c": code}, (3, 3))[0] in ("unparsable", (1,))


def test_the_code_cannot_silence_the_tool_or_move_its_lines():
    before = ["// cppcheck-suppress arrayIndexOutOfBounds", "#error can't", "#line 90", '# 90 "b.y"', "/* caf\xe9 */"]
    found = judged(build("cppcheck"), *(f"void w(void) {{\n{line}\n  char b[2]; b[5] = 0;\n}}" for line in before))
    assert list(map(brief, found)) == [(3,)] * len(before)


@pytest.mark.parametrize(
    ("language", "heads"),
    [
        ("c", ["void f(a, c) int a; char *c;", "f(a) char *a;", "PHP_FUNCTION(f)", "void f(int a /* { */)"]),
        ("c++", ["Pool(int i) : v(i)", "explicit Pool(int i) : v{i}, w{2}", "virtual ~Pool()", "Pool::~Pool()"]),
        ("c++", ["virtual void at(int i) const override", "template <class T> Pool(T i)", "void f(V v = {})"]),
    ],
)
def test_a_function_is_examined_whatever_its_head(language, heads):
    codes = [f"{head} {body}" for head in heads for body in (BODY, "{ }")]
    assert list(map(brief, judged(build("cppcheck"), *codes, language=language))) == [(2,), ()] * len(heads)


def test_a_function_is_examined_below_types_and_tables():
    heads = [
        "struct Note { int used; }; void f(struct Note *note)",
        "typedef struct __attribute__((aligned(8))) { int used; } Note; enum { A }; void f(void)",
        "int table[2] = { 1, 2 }; void f(void)",
    ]
    codes = [f"{head} {body}" for head in heads for body in (BODY, "{ }")]
    assert list(map(brief, judged(build("cppcheck"), *codes))) == [(2,), ()] * len(heads)


def test_the_files_of_a_batch_do_not_meet():
    codes = ["Pool(int i) { use(i); }", "Pool(long i) { use(i, 2); }", "operator bool() const { return true; }"]
    assert list(map(brief, judged(build("cppcheck"), *codes, language="c++"))) == [(), (), ()]


def test_a_function_that_it_never_saw_is_not_safe():
    text = f"#if 0\n{SAFE}\n#endif\n" + "".join(f"#ifdef {name}\nvoid f{name}(void) {{ }}\n#endif\n" for name in "AB")
    spans = (2, 2), (5, 5), (8, 8)
    found = [in_file(at_repo_level(configs), {"a.c": text}, *spans) for configs in (1, 2, 3)]
    assert found == [["rejected"] * 3, ["rejected", (), "rejected"], ["rejected", (), ()]]


def test_each_level_has_its_own_number_of_configurations():
    code = "void w(void) {\n#ifdef A\n  char b[2]; b[5] = 0;\n#endif\n}"
    assert brief(judged(build("cppcheck"), code)[0]) == (3,)
    assert brief(judged(build("cppcheck", {"function_configs": 1}), code)[0]) == ()
    assert in_file(build("cppcheck", whole_project=True), {"a.c": code}, (1, 5)) == [()]
    assert in_file(at_repo_level(2), {"a.c": code}, (1, 5)) == [(3,)]


def test_no_configuration_is_spent_on_a_header():
    header = "".join(f"#ifdef {name}\nint in_{name};\n#endif\n" for name in "ABC")
    files = {"a.c": f'#include "a.h"\n#ifdef Z\n{SAFE}\n#endif', "a.h": header}
    assert in_file(at_repo_level(2), files, (3, 3)) == [()]


def test_a_parse_error_costs_the_functions_that_no_configuration_reached():
    broken = "void h(void) { x = 3 @ ; }"
    spans, detector = ((1, 1), (3, 3)), at_repo_level(2)
    assert in_file(detector, {"a.c": f"{SAFE}\n\n{broken}"}, *spans) == ["unparsable", "unparsable"]
    assert in_file(detector, {"a.c": f"{SAFE}\n#ifdef A\n{broken}\n#endif"}, *spans) == [(), "unparsable"]
    assert in_file(detector, {"a.c": f'#include "a.h"\n{SAFE}', "a.h": broken}, (2, 2)) == ["unparsable"]


@pytest.mark.parametrize("include", ['"../inc/lib/a.h"', "<lib/a.h>", '"a.h"'])
def test_a_file_gets_the_headers_of_its_own_tree(include):
    code = f"#include {include}\nvoid w(void) {{\n  char b[SIZE]; b[5] = 0;\n}}".encode()
    files = {"p/src/a.c": code, "p/inc/lib/a.h": b'#include "size.h"', "other/lib/a.h": b"#define SIZE 99"}
    trees = [Tree(files | {"p/inc/lib/size.h": f"#define SIZE {size}".encode()}, size) for size in "28"]
    found = outcomes(build("cppcheck"), [within(tree, "p/src/a.c", 2, 4, id=tree.id) for tree in trees])
    assert (brief(found["2"]), brief(found["8"])) == ((2,), ())


def test_a_finding_in_a_header_is_not_the_functions():
    files = {"a.c": '#include "a.h"\nvoid f(void) { w(); }', "a.h": OVERFLOW}
    assert in_file(build("cppcheck"), files, (2, 2)) == [()]
    assert in_file(build("cppcheck"), dict(reversed(files.items())), (1, 3)) == [(2,)]


def test_a_method_on_the_first_line_of_its_class_is_examined():
    code = "int at(int i) { return i; }"
    tree = Tree({"a.h": f"class Pool {{ public: {code} }};".encode()})
    sample = Sample("at", code, "c++", origin=Origin("a.h", "Pool::at", 1, 1, tree))
    assert brief(outcomes(build("cppcheck"), [sample])["at"]) == ()


@pytest.mark.parametrize("line", ['#include "{}"', '#/**/include "../../../../..{}"', '#define H "{}"\n#include H'])
def test_an_include_cannot_leave_the_tree(line, tmp_path):
    (tmp_path / "outside.h").write_text("#define SIZE 2\n")
    code = line.format(tmp_path / "outside.h") + "\nvoid w(void) { char b[SIZE]; b[5] = 0; }"
    last = code.count("\n") + 1
    assert in_file(build("cppcheck"), {"a.c": code}, (last, last)) == [()]
    assert brief(judged(build("cppcheck"), code)[0]) == ()


def test_a_verdict_does_not_depend_on_whether_a_callee_is_a_sample_too():
    files = {"a.c": "static int twice(int n) { return 2 * n; }\nvoid w(void) { char b[2]; b[twice(3)] = 0; }"}
    assert in_file(at_repo_level(1), files, (2, 2)) == [(1,)]
    assert in_file(at_repo_level(1), files, (1, 1), (2, 2)) == [(), (1,)]


@pytest.mark.parametrize(
    ("failing", "fault", "expected"),
    [
        ("*probed*", "exit 9", [(2,), "crash"]),
        ("*./[!p]*", "echo '<r><error id=\"internalAstError\"/></r>' >&2; exit", ["unparsable"] * 2),
    ],
    ids=["twin", "real file"],
)
def test_silence_is_safe_only_if_both_the_file_and_its_twin_were_read(failing, fault, expected, tmp_path):
    detector = at_repo_level(1)
    detector.program = str(script := tmp_path / "cppcheck")
    script.write_text(f'#!/bin/sh\ncase "$*" in {failing}) {fault};; esac\nexec cppcheck "$@"\n')
    script.chmod(0o755)
    assert in_file(detector, {"a.c": f"{OVERFLOW}\n{SAFE}"}, (1, 3), (4, 4)) == expected


def test_the_class_around_a_lone_constructor_causes_no_alarm():
    codes = {"sound": "Box(int size) : size(size) { }", "faulty": f"Box(int size) : size(size) {BODY}"}
    found = outcomes(build("cppcheck"), [Sample(name, code, "c++") for name, code in codes.items()])
    rules = {name: [item.rule for item in verdict.findings] for name, verdict in found.items()}
    assert rules == {"sound": [], "faulty": ["arrayIndexOutOfBounds"]}
