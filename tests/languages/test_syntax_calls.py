"""What a body calls and mentions, on inputs worked out by hand."""

import pytest

from vuleval.languages.c.engines.registry import open_engine
from vuleval.languages.c.summaries import Call


def body(code, language="c"):
    (definition,) = open_engine("builtin").summarise(code.encode(), language).definitions
    return definition


def test_lines_arguments_and_mentions():
    found = body(
        '\nint\nf(int a)\n{\n  int b = LIMIT; /* no() */\n  g(a,\n    h(), 16, "x, y()");\n  s->m(LIMIT, b + 1);\n}'
    )
    assert found.calls == (
        Call("h", 5, 5, ()),
        Call("g", 4, 5, ("a", "", "16", "")),
        Call("m", 6, 6, ("LIMIT", ""), receiver="s->"),
    )
    assert found.body.mentions == (("LIMIT", (3, 6)), ("s", (6,)))


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("cb(1); (*cb)(2); int (*p)(int) = g; p(3); Handler h; h(4);", []),
        ("{ Handler stat; } stat(1);", ["stat"]),
        ("int max = max(1, 2);", ["max"]),
        ("extern int g(int); char *h(); Size k(int n); m();", ["m"]),
        ("if (sizeof(int)) return (1); while (g()) (h)(1, 2);", ["g", "h"]),
        ("PREFIX(scan)(x);", ["PREFIX", "PREFIX(scan)"]),
        ("EACH(x, list) { g(x); } EACH(y) h(y);", ["EACH", "g", "EACH", "h"]),
        ("EACH(a) WITHIN(a, b) done = g(b);", ["EACH", "WITHIN", "g"]),
        ("LOCK g(x); UNLOCK", ["g"]),
        ("p = NEW(struct node *, g(1)); @ ) h(2);", ["g", "NEW", "h"]),
        ('__asm__ volatile("nop" ::: "memory"); g();', ["g"]),
    ],
)
def test_c_calls(code, names):
    assert [call.name for call in body(f"void f(int (*cb)(int)) {{ {code} }}").calls] == names


def test_arguments_are_counted_in_a_macro_but_not_across_a_directive():
    assert body("void f() { CAST(unsigned char *, x); }").calls[0].arguments == ("", "x")
    assert body("void f() { g(a,\n#if A\nb,\n#endif\nc); }").calls[0].arguments is None


@pytest.mark.parametrize(
    ("code", "name", "qualifier", "receiver"),
    [
        ("ns::Pool<int>::make<long>(1);", "make", "ns::Pool<int>", None),
        ("::close(1);", "close", "::", None),
        ("this->pool_.at(1);", "at", "", "this->pool_."),
        ("page.rows.at(1);", "at", "", "`const doc::Page&`.rows."),
        ("page.Base::at(1);", "at", "Base", "`const doc::Page&`."),
        ("Pool<int> *p; (*p).at(1);", "at", "", "(*`Pool<int>*`)."),
        ("for (const auto &row : font->rows) row.at(1);", "at", "", "@const(@each(`std::shared_ptr<Font>`->rows))."),
        ("for (Row page : rows) { } page.at(1);", "at", "", "`const doc::Page&`."),
        ("auto x = y; x.at(1);", "at", "", "@copy(y)."),
        ("@ get(1).rows[2].at(1) @", "at", "", "get(1).rows[2]."),
        ("kernel<<<blocks, 4>>>(1);", "kernel", "", None),
        ("run(1); if constexpr (requires { at(1, 2); }) n = sizeof(at());", "run", "", None),
        ("new ns::Pool(1);", "Pool", "ns", None),
        ("Pool pool(size);", "Pool", "", None),
        ("Pool pool{1};", "Pool", "", None),
        ("auto run = [&](Row &r) { r.at(static_cast<int>(1)); }; run(row);", "at", "", "`Row`."),
        ("struct Local { int get() { return at(1); } };", "at", "", None),
    ],
)
def test_cpp_calls(code, name, qualifier, receiver):
    call = body(f"void f(const doc::Page &page, std::shared_ptr<Font> font) {{ {code} }}", "c++").calls[-1]
    assert (call.name, call.qualifier, call.receiver, len(call.arguments)) == (name, qualifier, receiver, 1)


def test_initialisers_call_bases_and_not_fields():
    found = body("A::A(int n)\n : Base(n),\n size(g(n)) { h(); }", "c++")
    assert [(call.name, call.first) for call in found.calls] == [("Base", 1), ("g", 2), ("h", 2)]


@pytest.mark.parametrize("language", ["c", "c++"])
def test_a_long_body_loses_nothing_between_windows(language):
    steps = "".join(f"if (x) {{ a{n}(x); p(); }} else if (y) b{n}(); else c{n}(x);\n" for n in range(600))
    table = "int t[] = {" + "1, " * 5000 + "last()};"
    found = body(f"void f() {{ Handler p; while (x) {{ {steps} }} {table} }}", language)
    expected = [(f"{letter}{n}", n) for n in range(600) for letter in "abc"]
    assert [(call.name, call.first) for call in found.calls] == [*expected, ("last", 600)]


@pytest.mark.parametrize("junk", ["-::", "&]&]&]&]&]&]a;"])
def test_calls_survive_where_the_grammar_is_stopped(junk):
    found = body("void f() { before(); @ " + junk * 250 + "; after(x); }")
    assert [call.name for call in found.calls] == ["before", "after"]


def test_a_parameter_may_have_a_type_in_any_script():
    (found,) = open_engine("builtin").summarise("void f(页 *p) { p->at(); }".encode(), "c++").definitions
    assert [(call.name, call.receiver) for call in found.calls] == [("at", "`页*`->")]
