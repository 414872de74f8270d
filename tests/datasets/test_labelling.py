import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vuleval.datasets.functions.labelling import changed_functions, changed_lines, functions_of
from vuleval.languages.c.engines.registry import open_engine
from vuleval.languages.c.tokens import joined_tokens, text_hash, token_lines, tokens, tokens_by_line

ENGINE = open_engine("builtin")


def compare(before, after, language="c"):
    """(name, first line) of each changed function, to its changed lines."""
    old, new = (text if isinstance(text, bytes) else text.encode() for text in (before, after))
    olds, news = (functions_of(0, data, ENGINE.summarise(data, language)) for data in (old, new))
    changed = changed_functions(olds, news, {0: new})
    return {(f.name, f.definition.start_line): changed_lines(f, fixed) for f, fixed in changed.items()}


F = "int f(int a)\n{\n    return a + 1;\n}\n"
G = 'void g(void)\n{\n    say("a b");\n}\n'


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (F + G, G + F, {}),
        (F, F.replace("return", "/* why */ return").replace("\n", "\r\n"), {}),
        (F + G, F + G.replace("a b", "a  b"), {("g", 5): [7]}),
        (F + G, G, {("f", 1): [1, 2, 3, 4]}),
        (F, "static " + F, {("f", 1): [1]}),
        (F, F.replace("int f", "int renamed"), {("f", 1): [1]}),
        (F, "#if 0\n" + F + "#endif\n", {}),
        (F, F.replace("a + 1", "a\n + 1").replace("{\n", "{\n check();\n"), {("f", 1): []}),
        (F, F.replace("    return", "    if (a) return"), {("f", 1): [3]}),
        (F, F.replace("    return a + 1;", "    if (a) {\n        return a + 1;\n    }"), {("f", 1): []}),
        (f"#if A\n{F}#else\n{F}#endif\n", f"#if A\n{F.replace('1', '2')}#else\n{F}#endif\n", {("f", 2): [4]}),
        (f"#if A\n{F}#else\n{F}#endif\n", f"#if A\n{F}#else\n{F.replace('1', '2')}#endif\n", {("f", 7): [9]}),
    ],
)
def test_hand_worked_changes(before, after, expected):
    assert compare(before, after) == expected


def test_a_rewrapped_signature_beside_an_inserted_check_is_no_changed_line():
    before = "long at(char *p,\n        long n) {\n    return p[n];\n}\n"
    after = "long at(char* p, long n)\n{\n    if (n < 0) return 0;\n    return p[n];\n}\n"
    assert compare(before, after) == {("at", 1): []}


PIECES = ["a", "1", " ", "\n", "\r\n", "\r", "/*", "*/", "/", "*", "//", '"', "'", "\\", 'R"(', ')"', "+", "\0", "é"]


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_reading_line_by_line_gives_the_same_tokens(code):
    lines = [[] for _ in code.split("\n")]
    for line, token in token_lines(code, 0):
        lines[line].append(token)
    assert tokens_by_line(code) == ["\0".join(line) for line in lines]
    assert joined_tokens(code) == "\0".join(tokens(code))


@settings(max_examples=1000)
@given(st.text('ae_$LR8u019. \t\x1c\\"+-*/%&|^<>=!:#(;'))
def test_the_quick_way_through_a_simple_line_gives_the_same_tokens(line):
    assert joined_tokens(line) == "\0".join(tokens(line))


def test_overloads_are_paired_by_likeness():
    first, second = "int at(int i)\n{ return v[i]; }\n", "int at(const char *key)\n{ return find(key, 0); }\n"
    after = second.replace("0", "1") + first.replace("v[i]", "v.at(i)")
    assert compare(first + second, after, "c++") == {("at", 1): [2], ("at", 3): [4]}


def test_renaming_a_namespace_changes_no_function():
    assert compare(f"namespace a {{\n{F}}}\n", f"namespace b {{\n{F}}}\n", "c++") == {}


def test_a_stray_byte_in_a_comment_does_not_change_a_literal():
    before = 'void g(void) { say("é"); }\n'.encode()
    assert compare(before, before.replace(b"say", b"/* \xe9 */ say")) == {}


PROGRAM = tokens("""
static int clamp(int n) { if (n > 8) { return -1; } return n; }
API int CALL parse(const char *s, int n) { while (n-- > 0) { put(s[n], "} // x", '{'); } return clamp(n); }
int old(a, b) int a; char *b; { return a + *b; }
void (*pick(int k))(int) { return k ? on : off; }
struct pair { int a, b; } table[2] = { { 1, 2 }, { 3, 4 } };
int last(void) { return 42; }
""")
GAPS = [" ", "\t", "\n", "\r\n", "\n\n", " \\\n", "\f", " /* } { */ ", " // ) ' \"\n", "/* a\n}\nb */", " /* é */ "]
layouts = st.lists(st.sampled_from(GAPS), min_size=len(PROGRAM), max_size=len(PROGRAM))


def laid_out(words, gaps):
    return "".join(word + gap for word, gap in zip(words, gaps, strict=True))


@given(
    layouts, layouts, st.sampled_from([("8", "clamp"), ("0", "parse"), ("+", "old"), ("on", "pick"), ("42", "last")])
)
def test_comments_layout_and_line_ends_never_change_a_label(first, second, edit):
    before = laid_out(PROGRAM, first)
    assert text_hash(before) == text_hash(" ".join(PROGRAM))
    assert compare(before, laid_out(PROGRAM, second)) == {}
    word, function = edit
    edited = [("-" if word == "+" else "other") if token == word else token for token in PROGRAM]
    assert [name for name, _ in compare(before, laid_out(edited, second))] == [function]
