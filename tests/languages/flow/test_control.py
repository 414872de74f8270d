"""Control flow and control dependence, worked by hand. `2>3,5` stands for the edges (2, 3) and (2, 5)."""

import pytest

from tests.flow import edges, graph_of
from vuleval.languages.c.flow.graphs import NoGraph, function_graph

# name: (the lines of the code, flow, control, exits)
C = {
    "early returns": (
        "int f(int a) { | if (a < 0) | return -1; | if (a) | return 1; | return 0; | }",
        "1>2 2>3,4 4>5,6", "2>3,4 4>5,6", (3, 5, 6),
    ),
    "else if": (
        "void f(int a) { | if (a) { | g(); | } else if (b) { | h(); | } else { | i(); | } | j(); | }",
        "1>2 2>3,4 3>9 4>5,7 5>9 7>9", "2>3,4 4>5,7", (9,),
    ),
    "dangling else": (
        "void f() { | if (a) | if (b) | g(); | else | h(); | }",
        "1>2 2>3 3>4,6", "2>3 3>4,6", (2, 4, 6),
    ),
    "goto both ways": (
        "void f() { | again: | if (g()) | goto out; | if (h()) | goto again; | i(); | out: | j(); | }",
        "1>2 2>3 3>4,5 4>8 5>6,7 6>2 7>8 8>9", "3>4,5 5>2,3,6,7", (9,),
    ),
    "a label at the end": ("void f() { | if (a) goto end; | g(); | end: | }", "1>2 2>3,4 3>4", "2>3", (4,)),
    "computed goto": (
        "void f(void *p) { | goto *p; | a: g(); | b: h(); | }", "1>2 2>3,4 3>4", "2>3", (4,),
    ),
    "fall-through": (
        "void f(int a) { | switch (a) { | case 1: | g(); | case 2 ... 4: | h(); | break; | default: | i(); | } "
        "| j(); | }",
        "1>2 2>3,5,8 3>4 4>5 5>6 6>7 7>11 8>9 9>11", "2>3,4,5,6,7,8,9", (11,),
    ),
    "no default": (
        "void f(int a) { | switch (a) { | case 1: { return; } | } | g(); | }", "1>2 2>3,5", "2>3,5", (3, 5),
    ),
    "a case inside a loop": (
        "void f(int n) { | switch (n) { | case 0: do { | g(); | case 1: h(); | } while (n--); | } | }",
        "1>2 2>3,5 3>4 4>5 5>6 6>4", "2>3,4,5,6 6>4,5", (2, 6),
    ),
    "break and continue": (
        "void f() { | for (i = 0; i < n; i++) { | if (a) | continue; | if (b) | break; | g(); | } | h(); | }",
        "1>2 2>3,9 3>4,5 4>2 5>6,7 6>9 7>2", "2>3 3>2,4,5 5>2,6,7", (9,),
    ),
    "continue in a switch": (
        "void f() { | while (a) { | switch (b) { | case 1: continue; | case 2: break; | } | g(); | } | }",
        "1>2 2>3 3>4,5,7 4>2 5>7 7>2", "2>3 3>4,5,7", (2,),
    ),
    "do while": (
        "void f() { | do { | if (a) continue; | g(); | } while (b); | h(); | }",
        "1>3 3>4,5 4>5 5>3,6", "3>4 5>3", (6,),
    ),
    "do while zero": (
        "void f() { | do { | if (a) break; | g(); | } while (0); | h(); | }",
        "1>3 3>4,6 4>5 5>6", "3>4,5", (6,),
    ),
    "an endless loop": (
        "void f() { | g(); | for (;;) { | if (a) | h(); | i(); | } | }",
        "1>2 2>3 3>4 4>5,6 5>6 6>3", "3>4,6 4>5", (),
    ),
    "a constant test": (
        "void f() { | while (1) { | if (a) | break; | g(); | } | h(); | }",
        "1>2 2>3 3>4,5 4>7 5>2", "3>2,5", (7,),
    ),
    "abort": ("void f() { | if (a) | abort(); | g(); | }", "1>2 2>3,4", "2>3,4", (3, 4)),
    "a loop macro": (
        "void f() { | list_for_each(p, head) { | if (p) break; | g(); | } | h(); | }",
        "1>2 2>3,6 3>4,6 4>2", "2>3 3>2,4", (6,),
    ),
    "a loop macro without braces": (
        "void f() { | TAILQ_FOREACH(p, &head, link) | g(p); | h(); | }", "1>2 2>3,4 3>2", "2>3", (4,),
    ),
    "a guard macro": ("void f() { | WHEN_READY(a) { | g(); | } | h(); | }", "1>2 2>3,5 3>5", "2>3", (5,)),
    "macros with no semicolon": (
        "void f() { | BEGIN_THREADS | n = 1; | if (a) | TRACE(n) | *p = 2; | if unlikely(b) | g(); | END_THREADS | }",
        "1>2 2>3 3>4 4>5,6 5>6 6>7 7>8,9 8>9", "4>5 7>8", (9,),
    ),
    "types as arguments": (
        "void f() { | if (IS(p, struct s *)) | return va_arg(list, char *); | g(); | }", "1>2 2>3,4", "2>3,4", (3, 4),
    ),
    "a case macro": (
        "void f() { | switch (a) { | OP(add): g(); break; | OP(sub): h(); | } | }", "1>2 2>3,4", "2>3,4", (2, 3, 4),
    ),
    "whole statements under #if": (
        "int f() { | #if A | return 1; | #elif B | g(); | #else | h(); | #endif | return 0; | }",
        "1>2 2>3,4 4>5,7 5>9 7>9", "2>3,4,9 4>5,7", (3, 9),
    ),
    "dead text": ("void f() { | #if 0 | don't { | #else | g(); | #endif | h(); | }", "1>5 5>7", "", (7,)),
    "a brace in each branch": (
        "void f() { | #ifdef A | if (a) { | #else | if (b) { | #endif | g(); | } | h(); | }",
        "1>3 3>7,9 7>9", "3>7", (9,),
    ),
    "braces in opposite tests": (
        "void f() { | #ifdef A | if (a) { | #endif | g(); | #ifndef A | h(); | #else | } | #endif | i(); | }",
        "1>3 3>5,11 5>11", "3>5", (11,),
    ),
    "an optional else": (
        "void f() { | if (a) | g(); | #ifdef B | else | h(); | #endif | i(); | }", "1>2 2>3,6 3>8 6>8", "2>3,6", (8,),
    ),
    "a do's end under #if": (
        "void f() { | do { | g(); | } | #if A | while (a); | #else | while (b); | #endif | }",
        "1>3 3>6 6>3", "6>3", (6,),
    ),
    "two heads": ("int f(int a) { | #else | int f(long a) { | #endif | return a; | }", "1>5", "", (5,)),
    "keywords of C++ as names": ("void f(int new) { | int class = new, try; | try = class; | }", "1>2 2>3", "", (3,)),
}  # fmt: skip
CPP = {
    "try and catch": (
        "void f() { | try { | n = 1; | g(); | n = 2; | } catch (const E &e) { | h(); "
        "| } catch (...) { | i(); | } | j(); | }",
        "1>2 2>3 3>4 4>5,6,8 5>11 6>7 7>11 8>9 9>11", "4>5,6,7,8,9", (11,),
    ),
    "a throw that may escape": (
        "void f() { | try { | if (a) | throw 1; | } catch (E) { | throw; | } | g(); | }",
        "1>2 2>3 3>4,8 4>5 5>6", "3>4,8 4>5,6", (4, 6, 8),
    ),
    "range for": (
        "void f() { | for (auto &x : all) { | if (x) continue; | g(); | } | }", "1>2 2>3 3>2,4 4>2", "2>3 3>4", (2,),
    ),
    "a lambda's return is its own": (
        "void f() { | auto g = [&](int x) { | if (x) return 1; | return 2; | }; | h(); | }", "1>2 2>6", "", (6,),
    ),
    "a method in its class": (
        "virtual int size() const noexcept override { | return n; | }", "1>2", "", (2,),
    ),
    "a constructor": ("explicit Box(int w) | : w_{w}, | Base<T>(w) | { | g(); | }", "1>2 2>3 3>5", "", (5,)),
    "a function try block": (
        "void f() | try { | g(); | } catch (...) { | h(); | }", "1>2 2>3 3>4 4>5", "3>4,5", (3, 5),
    ),
    "an empty body": ("Box::~Box() | { | }", "", "", (1,)),
}  # fmt: skip


@pytest.mark.parametrize(
    ("language", "name"), [*((each, name) for name in C for each in ("c", "c++")), *(("c++", name) for name in CPP)]
)
def test_by_hand(language, name):
    code, flow, control, exits = (C | CPP)[name]
    graph = graph_of(code, "c" if name == "keywords of C++ as names" else language)
    assert (graph.flow, graph.control, graph.exits) == (edges(flow), edges(control), exits)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_statement_is_the_node_of_its_first_line(end):
    lines = ["/* { */", "static int", "f(int a)", "{", "if (a &&", "b) {", 'g("}",', "// if", "a);", "}", "}"]
    graph = function_graph(end.join(lines), "c")
    assert (graph.entry, graph.nodes, graph.spans) == (2, (2, 5, 7), {2: (2, 3), 5: (5, 6), 7: (7, 9)})


def test_cpp_in_a_header_that_was_taken_for_c():
    assert graph_of(CPP["try and catch"][0], "c") == graph_of(CPP["try and catch"][0], "c++")


def test_a_long_chain_of_else_if_is_not_nesting():
    graph = graph_of("void f() { | " + " | else ".join(["if (a) g();"] * 1500) + " | }")
    assert graph.control == tuple((line, line + 1) for line in range(2, 1501))


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("", "not a function"),
        ("int f(void);", "not a function"),
        ("void f() { if (a) {", "do not balance"),
        ("void f() { g(); } h(); }", "do not balance"),
        ("void f() { goto out; }", "label of a goto"),
        ("void f() { BEGIN_LOOP; break; END_LOOP; }", "hides a loop"),
        ("void f() { switch (a) { ON(1) g(); } }", "cases of a switch"),
        ("void f() { while (a) { SWITCH(b)\nCASE(1)\nbreak; CASE(2)\ng(); END } }", "cases of a switch"),
        ("void f() { CHECK(a, return); }", "jump is inside"),
        ("void f() { n = ({ if (a) return; 1; }); }", "jump is inside"),
        ("void f() { else g(); }", "could not read"),
        ("void f() { do g(); }", "could not read"),
        ("void f() {" + "if (a) " * 2000 + ";}", "nests too deeply"),
        ("void f() {" + "p[0]++;" * 2000 + "}", "too large"),
    ],
    ids=lambda value: value[:40],
)
@pytest.mark.parametrize("language", ["c", "c++"])
def test_a_structure_that_cannot_be_read_has_no_graph(code, reason, language):
    found = function_graph(code, language)
    assert isinstance(found, NoGraph) and reason in found.reason
