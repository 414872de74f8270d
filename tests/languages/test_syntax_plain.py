"""Calls that are read by spelling alone, against the grammar's reading of the same body."""

import random

import pytest

from vuleval.languages.c.syntax.engine import OutlineEngine

ENGINE = OutlineEngine()
CALLS = [
    "f(a, b + 1);",
    "f();",
    "x = g(f(1), y[f(a)],\n f (b,\n c));",
    "if (!f(a) && f(g(a, b), (c, d))) f(0); else f(1);",
    "do f(\"a, b)\", ','); while (x > f(p->n));",
    "return (int) f(sizeof(struct s), a < b);",
    "int n = f(a), off = 2;",
]
OTHER_USES = [
    "int f(int);",
    "char *g(), *f();",
    "int g(), f();",
    "int (*f)(int) = g; f(1);",
    "p->f(1);",
    "s.f(1);",
    "(f)(1);",
    "f(scan)(1);",
    "sort(v, f);",
    "f(a,\n#if B\nb,\n#endif\nc);",
    "f(a, { b; });",
    "T *p = CAST(T *, f(void *, q));",
]


def unread(statements, head="void own(void)", language="c"):
    (function,) = ENGINE.summarise(f"{head}\n{{\n{statements}\n}}".encode(), language).definitions
    return function.body


def test_plain_calls_are_the_grammars():
    rng = random.Random(0)
    for _ in range(100):
        body = unread(rng.choice(["\n", " ", " /* f(\n */ "]).join(rng.choices(CALLS, k=4)))
        calls = [call for call in ENGINE.read(body.code)[0] if call.name == "f"]
        assert calls and body.is_plain
        assert sorted(body.calls_to("f")) == sorted(calls)


@pytest.mark.parametrize("use", OTHER_USES)
def test_any_other_use_is_left_to_the_grammar(use):
    plain = unread(f"{use}\nf(2); h(3);")
    assert plain.is_plain
    assert plain.calls_to("f") is None
    assert [call.arguments for call in plain.calls_to("h")] == [("3",)]


def test_so_are_parameters_and_cpp():
    assert unread("f(1);", head="void own(handler f)").calls_to("f") is None
    assert not unread("f(1);", language="c++").is_plain
    assert not unread("ns::f(1);").is_plain


def test_an_unread_body_does_not_pass_for_one_without_calls():
    with pytest.raises(TypeError):
        list(ENGINE.summarise(b"void own(void) { f(1); }", "c").definitions[0].calls)
