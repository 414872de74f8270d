import pytest

from tests.analysers import Tree, brief
from tests.samples import build, outcomes
from tests.support import needs_program
from vuleval.core.records import Origin, Sample

CODES = {
    "ok": 'int ok(void) { return "é"[0]; }',
    "bad": "void bad(char *b) { gets(b); }",
    "long": "void wide(char *b) {\n gets(b); }",
    "last": "int last(void) { return 2; }",
    "alone": "void alone(char *b) {\n gets(b);\n}",
}
TEXT = "#include <stdio.h>\n{ok} {bad}{long} {last}\n{alone}\n".format(**CODES)
FOUND = {"ok": (), "bad": (1,), "long": (2,), "last": (), "alone": (2,)}


def samples(encoding):
    data = TEXT.encode(encoding)
    tree = Tree({"a.c": data})
    for name, code in CODES.items():
        start = data.index(code.encode(encoding))
        first = data.count(b"\n", 0, start) + 1
        yield Sample(name, code, origin=Origin("a.c", name, first, first + code.count("\n"), tree, start))


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.parametrize("tool", [pytest.param(name, marks=needs_program(name)) for name in ("flawfinder", "cppcheck")])
def test_a_finding_goes_to_its_own_function(tool, encoding):
    found = outcomes(build(tool), list(samples(encoding)))
    assert {name: brief(outcome) for name, outcome in found.items()} == FOUND


@needs_program("flawfinder")
def test_a_result_in_sarif_goes_by_its_column():
    found = outcomes(build("cmd:flawfinder --sarif {tree}", whole_project=True), list(samples("utf-8")))
    assert {name: brief(outcome) for name, outcome in found.items()} == FOUND
