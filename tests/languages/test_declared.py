"""Types, globals and the like, found by their spelling."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vuleval.languages.c.declared import declared_in
from vuleval.languages.c.syntax.engine import OutlineEngine

ENGINE = OutlineEngine()


def found(text, language="c"):
    data = text.encode()
    every = declared_in(data, ENGINE.summarise(data, language).definitions)
    return {name: [each[1:] for each in own] for name, own in every.items()}


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ('static const char *a = "x;y", b[N] = {1, 2}, *c;', {"a": "global", "b": "global", "c": "global"}),
        ("typedef unsigned long DWORD;", {"DWORD": "type"}),
        ("typedef int (*hook_t)(void *data, int n);", {"hook_t": "type"}),
        ("typedef size_t handler(int);", {"handler": "type"}),
        ("buf_T (*table[3])(int);", {"table": "global"}),
        ("EXTERN buf_T *cur INIT(= NULL);", {"cur": "global"}),
        ("int x __attribute__((unused)) = f(1, y);", {"x": "global"}),
        ("extern int x; int f(int a); int g OF((int b));", dict.fromkeys("xfg", "declaration")),
        ("struct s; /* int no; */ static struct s one;", {"one": "global"}),
        ("enum e { A = F(1, 2), B };", {"e": "type", "A": "enum constant", "B": "enum constant"}),
        ("typedef struct { int n : 3; } a, *b;", {"n": "field", "a": "type", "b": "type"}),
        ("struct s v = { .n = 1 };", {"v": "global"}),
        ("int f(void) { int local; return 0; }\nint after;", {"after": "global"}),
        ('extern "C" {\nint x;\n}', {"x": "global"}),
        (
            "#if A\nstruct s {\n#else\nstruct s {\n#endif\nint n;\n};\nint x;",
            {"s": "type", "n": "field", "x": "global"},
        ),
    ],
)
def test_each_name_has_its_kind(text, kinds):
    assert {name: own[0][0] for name, own in found(text).items()} == kinds


def test_classes_keep_their_lines_around_their_methods():
    text = """namespace n {
template <class T>
class API Pool final : public Base<T> {
public:
    int at(int i) { return i; }
    std::map<int, int> sizes;
};
using Id = int;
}"""
    assert found(text, "c++") == {"Pool": [("type", 2, 7)], "sizes": [("field", 6, 6)], "Id": [("type", 8, 8)]}


@given(
    st.lists(st.sampled_from([*"{}()[]<>;,=*:\n'\"", "struct", "enum", "using", "typedef", "a", "B", "#if", "#else"]))
)
def test_any_text_gives_lines_within_it(parts):
    text = " ".join(parts)
    assert all(0 <= first <= last <= text.count("\n") + 1 for own in found(text).values() for _, first, last in own)
