import pytest

from vuleval.core.display import one_line, visible
from vuleval.languages.c.paths import is_auxiliary, language_of
from vuleval.languages.c.tokens import text_hash, token_lines, tokens


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("a+++b // c \\\n d\n e", ["a", "++", "+", "b", "e"]),
        ('s = "/* x */"; /* "y" */', ["s", "=", '"/* x */"', ";"]),
        ("c = '\"'; d = '\\'';", ["c", "=", "'\"'", ";", "d", "=", "'\\''", ";"]),
        ('R"x(a)" b)x" 1\'000 1e-3', ['R"x(a)" b)x"', "1'000", "1e-3"]),
        ("\ufeffp->q /* open", ["p", "->", "q"]),
    ],
)
def test_tokens(code, expected):
    assert tokens(code) == [token for _, token in token_lines(code)] == expected


def test_only_a_line_feed_ends_a_line():
    assert list(token_lines("a\fb\rc\r\n/*\n*/ d", 10)) == [(10, "a"), (10, "b"), (10, "c"), (12, "d")]


def test_a_hash_ignores_layout_but_not_token_boundaries():
    assert text_hash("vector<vector<int> > v;") == text_hash("vector< vector<int>>v ;")
    assert text_hash('"a\\\r\nb"') == text_hash('"a\\\nb"')
    assert text_hash("a + +b") != text_hash("a ++b")


@pytest.mark.parametrize(
    "path",
    [
        "tests/a.c",
        "unitTests/a.cpp",
        "src/test_a.c",
        "src/a-fuzzer.cc",
        "examples/a.c",
        "libtests/a.cc",
        "lib/TestSuite.cpp",
        "testing/a.c",
        "malloc/tst-realloc.c",
        "source4/torture/a.c",
        "testcode/a.c",
    ],
)
def test_auxiliary_files(path):
    assert is_auxiliary(path)


@pytest.mark.parametrize(
    "path", ["src/attest.c", "latest/a.c", "src/sample.c", "lib/fuzzy.c", "src/demosaic.c", "src/testing.c"]
)
def test_product_files(path):
    assert not is_auxiliary(path)


def test_languages():
    assert [language_of(path) for path in ("a.c", "a.h", "a.C", "b/a.hpp", "a.cs", "a.c/Makefile")] == [
        *("c", "c", "c++", "c++", None, None)
    ]


def test_terminal_escapes_are_spelled_out():
    assert visible("a\x1b[2J\tb\r\n\u202e") == "a\\x1b[2J\tb\n\\u202e"
    assert one_line("a\n  b") == "a b"
