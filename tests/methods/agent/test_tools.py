"""What the agent's tools answer."""

import re
from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agents import Files
from vuleval.methods.agent import graphs, searching
from vuleval.methods.agent.searching import BadCall
from vuleval.methods.agent.tools import Tools
from vuleval.methods.agent.trees import Library

PROJECT = {
    "inc/a.h": "#define COPY(d, s) \\\n    copy(d, s)\ntypedef struct item {\n    int size;\n} item_t;\n"
    "extern int limit;\n",
    "src/a.c": '#include "a.h"\nint limit = 8;\nvoid copy(char *d, char *s)\n{\n    while ((*d++ = *s++));\n}\n',
    "src/b.c": '#include "a.h"\r\nstatic void own(void) {}\r\nvoid use(char *s)\r\n'
    "{\r\n    COPY(s, s);\r\n    own();\r\n}\r\n",
    "src/c.c": b"/* caf\xe9 */\nstatic void own(void) {} /* \0 */\n",
    "src/pool.cc": "struct Pool { int at(int i); };\nint Pool::at(int i) { return i; }\nint at(void) { return 0; }\n",
    "README": "No limit.\n",
    "logo.png": b"\0limit",
}


@pytest.fixture
def tools_of():
    library = Library()
    with ExitStack() as stack:
        yield lambda files, room=4000: Tools(stack.enter_context(library.opened(files)), room)


@pytest.fixture
def tools(tools_of):
    return tools_of(Files(PROJECT))


def test_list_and_read(tools):
    assert tools.listing(".") == tools.listing("/") == "inc/ (1 file)\nsrc/ (4 files)\nREADME\nlogo.png"
    assert tools.listing("./src/") == "a.c\nb.c\nc.c\npool.cc"
    assert tools.read("src\\b.c", 5, 6) == "src/b.c, lines 5-6 of 7\n5:     COPY(s, s);\n6:     own();"
    assert tools.read("src/c.c", 0, 99).splitlines()[:2] == ["src/c.c, lines 1-2 of 2", "1: /* café */"]


@pytest.mark.parametrize(
    ("name", "heads"),
    [
        ("copy", ["function in src/a.c, lines 3-6"]),
        ("COPY", ["macro in inc/a.h, lines 1-2"]),
        ("struct item", ["type in inc/a.h, lines 3-5"]),
        ("item_t", ["type in inc/a.h, lines 3-5"]),
        ("limit", ["global in src/a.c, lines 2-2"]),
        ("size", ["field in inc/a.h, lines 4-4"]),
        ("own()", ["function in src/b.c, lines 2-2", "function in src/c.c, lines 2-2"]),
        ("Pool::at", ["function in src/pool.cc, lines 2-2"]),
        ("absent", []),
    ],
)
def test_definition(tools, name, heads):
    assert re.findall(r"(?m)^(\w+ in .*) of \d+$", tools.definition(name)) == heads


def test_calls_go_through_macros_and_respect_static(tools):
    assert tools.callers("copy") == "copy (src/a.c:3) has 1 direct caller\n  use (src/b.c:3), at line 5"
    assert tools.callees("use").splitlines()[1:] == ["  copy (src/a.c:3), at line 5", "  own (src/b.c:2), at line 6"]
    assert tools.callers("own", "src/c.c") == "own (src/c.c:2) has 0 direct callers"


def test_grep_shows_code_first_and_passes_over_binary_files(tools):
    assert re.findall(r"(?m)^\S+:\d+", tools.grep("(?i)LIMIT")) == ["inc/a.h:6", "src/a.c:2", "README:1"]
    assert tools.grep(r"own\(\);$", "*.c") == "src/b.c:6: own();"
    assert tools.grep("caf. ", "src") == "src/c.c:1: /* café */"


_PARTS = [
    "ab",
    "b",
    "A",
    "_",
    "|",
    "(",
    ")",
    "(?:",
    "?",
    "*",
    "+",
    "{2}",
    "{0,1}",
    r"\b",
    r"\w",
    "[ab|]",
    ".",
    " ",
    "$",
]


@given(st.lists(st.sampled_from(_PARTS), min_size=1, max_size=6), st.lists(st.text("abA_ ", max_size=5), max_size=6))
def test_ruling_files_out_by_their_words_loses_no_match(parts, lines):
    pattern, files = "".join(parts), {f"{at}.c": f"{line};\n" for at, line in enumerate(lines)}
    try:
        compiled, search = re.compile(pattern), searching.Search(pattern)
    except (re.error, BadCall):
        return
    with Library().opened(Files(files)) as tree:
        found = [path for path, _, _ in search.lines(tree, tree.sources)]
    assert found == [path for path, text in files.items() if compiled.search(text[:-1])]


def test_grep_counts_lines_across_blocks_and_survives_hard_patterns(tools_of, monkeypatch):
    tools = tools_of(Files({"a.c": "a" * 60 + "!\n" + "int x;\n" * 9000 + "é" * 20000 + "\nneedle\n"}))
    assert tools.grep("needle") == tools.grep("ne.{0,80}d.{0,80}le") == "a.c:9003: needle"
    assert tools.grep("^(a+)+$") == tools.grep("(a|aa)*b") == "No line matches."
    with pytest.raises(BadCall, match="too large"):
        tools.grep("((.a){30}){30}" * 5)
    monkeypatch.setattr(searching, "_MOST_SECONDS", 0)
    with pytest.raises(BadCall, match="takes too long"):
        tools.grep(r"\s\s")


def test_every_answer_is_bounded_and_says_how_to_go_on(tools_of):
    files = {f"f{at}.c": f"void g{at}(void) {{ f(); }}\n" for at in range(300)}
    body = "".join(f"    g{at}();\n" for at in range(300))
    tools = tools_of(Files(files | {"big.c": f"void f(void) {{\n{body}}}\n", "wide.c": "x" * 99999}), 500)
    answers = [tools.listing(), tools.read("big.c"), tools.read("wide.c"), tools.grep("f"), tools.definition("f")]
    for answer in [*answers, tools.callers("f"), tools.callees("f")]:
        assert len(answer) < 650 and answer.endswith("]")
    start = int(re.findall(r"start=(\d+)", answers[1])[0])
    assert f"\n{start - 1}: " in answers[1] and f"\n{start}: " not in answers[1]


@pytest.mark.parametrize(
    ("tool", "arguments", "advice"),
    [
        ("read", ["a.c"], "Did you mean src/a.c?"),
        ("read", ["../README"], "no file or folder"),
        ("list", [".."], "no file or folder"),
        ("read", ["src"], "Use list"),
        ("read", ["src/a.c", 7], "lines 1 to 6"),
        ("read", ["logo.png"], "binary"),
        ("grep", ["copy("], "for a plain bracket"),
        ("grep", ["(?<=a)b"], "look-around"),
        ("grep", ["a", "*.java"], "no path matches"),
        ("callers", ["memcpy"], "use grep"),
    ],
)
def test_a_bad_call_gets_advice(tools, tool, arguments, advice):
    with pytest.raises(BadCall) as raised:
        tools.by_name[tool](*arguments)
    assert advice in str(raised.value)


@pytest.mark.parametrize("many", [0, 1000])
def test_trees_share_files_and_keep_their_own_answers(tools_of, monkeypatch, many):
    monkeypatch.setattr(graphs, "_MANY_FILES", many)
    one = Files(PROJECT)
    other = Files(
        {path: text for path, text in PROJECT.items() if path != "src/b.c"} | {"d.c": "void d() { copy(0, 0); }"}
    )
    first, second = tools_of(one), tools_of(other)
    assert first.listing() and not one.reads
    for _ in range(2):
        assert first.callers("copy").splitlines()[1:] == ["  use (src/b.c:3), at line 5"]
        assert second.callers("copy").splitlines()[1:] == ["  d (d.c:1), at line 1"]
    assert other.reads == ["d.c"]
