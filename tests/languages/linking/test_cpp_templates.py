"""Calls that a template's arguments decide. Each callee that is meant carries a `// yes` on its line."""

import pytest

from tests.languages.linking.test_cpp_types import check
from tests.linking import graph_of, index_of, link

TWO = """struct A { static void f() { } void g() { } }; // yes
struct B { static void f() { } void g() { } }; // yes
struct C { static void f() { } void g() { } };
"""
PUT = "void put(int) { } // yes\nvoid put(const char *) { } // yes\nvoid put(double) { }\n"


@pytest.mark.parametrize(
    "source",
    [
        TWO + "template <class T> void user() { T::f(); } void go() { user<A>(); user<B>(); }",
        TWO + "template <class T> void user(T *t) { t->g(); } void go(A a, B *b) { user(&a); user(b); }",
        TWO + "template <class T> struct R { void user(); T t; }; template <class U> void R<U>::user() { t.g(); }"
        "void go(R<A> a, R<B> b, R<C> c) { a.user(); b.user(); }",
        TWO + "template <class T> void user() { T::f(); } template <class U> void on() { user<U>(); }"
        "void go() { on<A>(); on<B>(); }",
        PUT + 'template <class T> void user(T &&t) { put(std::forward<T>(t)); } void go() { user(1); user(""); }',
        PUT + 'void user(auto t) { put(t); } void go() { user(1); user(""); }',
        "void put(int) { }\nvoid put(int, int) { } // yes\n"
        "template <class... T> void user(T... all) { put(all...); } void go() { user(1, 2); }",
        "void put(Text &&) { }\nvoid put(const Text &) { } // yes\nstruct Text { };"
        "template <class... T> void user(T &&...all) { put(std::forward<T>(all)...); } void go(Text t) { user(t); }",
        "template <class T> struct S { static void f(T) { } };\n"
        "template <> struct S<int> { static void f(int) { } }; // yes\n"
        "template <class T> void user(T t) { S<T>::f(t); } void go() { user(1); }",
    ],
)
def test_a_template_calls_what_its_instances_call(source):
    check(source)


@pytest.mark.parametrize("body", ["put(t);", "put(t, all...);"])
def test_without_an_instance_the_call_is_unresolved(body):
    found = link({"a.cpp": f"{PUT}template <class T, class... U> void user(T t, U... all) {{ {body} }}"})
    assert (found.callees["user"], found.unresolved["user"]) == (set(), {"put"})


def test_instances_come_from_the_includers_of_a_header_and_not_from_tests():
    files = {"t.h": "template <class T> void user() { T::f(); }"}
    for path in ("a.cpp", "far/b.cpp", "test/c.cpp"):
        name = path[-5].upper()
        files[path] = f'#include "t.h"\nstruct {name} {{ static void f() {{ }} }};\nvoid go() {{ user<{name}>(); }}'
    assert link(files).callees["user"] == {"a.cpp:2", "far/b.cpp:2"}


@pytest.mark.parametrize(
    ("whole", "other"),
    [
        ("template <std::integral T> void f(T)", "template <std::floating_point T> void f(T)"),
        ("void f(std::integral auto)", "void f(long)"),
        ("template <class T> requires std::is_integral_v<T> void f(T)", "void f(double)"),
        ("void f(long)", "template <class T> std::enable_if_t<std::is_enum_v<T> || std::is_pointer_v<T>> f(T)"),
        (
            "template <class T, typename std::enable_if<!std::is_floating_point<T>::value, int>::type = 0> void f(T)",
            "template <class T, typename std::enable_if<std::is_floating_point<T>::value, int>::type = 0> void f(T)",
        ),
        ("void f(int)", "template <class T> void f(T &&)"),
        ("template <class... T> void f(int, T &&...)", "template <class... T> void f(T &&...)"),
    ],
)
def test_constraints_and_the_more_particular_function(whole, other):
    check(f"{other} {{ }}\n{whole} {{ }} // yes\nvoid user(int n) {{ f(n); }}")


@pytest.mark.parametrize(
    ("meant", "other", "used"),
    [
        ("<T *>", "", "int *"),
        ("", "<T *>", "int"),
        ("<T &>", "<T *>", "int &"),
        ("<std::vector<T>>", "", "std::vector<int>"),
        ("<const T>", "", "const int"),
    ],
)
def test_partial_specialisations(meant, other, used):
    lines = [f"template <class T> struct S{each} {{ void f() {{ }} }};" for each in (meant, other)]
    check(f"{lines[0]} // yes\n{lines[1]}\nvoid user(S<{used}> s) {{ s.f(); }}")


def test_a_specialisation_calls_its_own_methods():
    check("template <class T> struct S { void f() { } };\n"
          "template <class T> struct S<T *> { void f() { } // yes\nvoid user() { f(); } };")  # fmt: skip
    check("template <class T> struct S { void f() { } void user(); };\ntemplate <> void S<int>::f() { } // yes\n"
          "template <> void S<int>::user() { f(); }")  # fmt: skip


def test_a_call_with_too_many_overloads_to_compare_is_unresolved():
    overloads = "".join(f"void f(Foreign{number}) {{ }}\n" for number in range(70))
    found = link({"a.cpp": f"{overloads}void f(int) {{ }}\nvoid user() {{ f(1); }}"})
    assert (found.callees["user"], found.unresolved["user"]) == (set(), {"f"})


@pytest.mark.parametrize(
    "uses", ["typedef R<A> One; using Two = R<B>;", "struct One : R<A> { }; struct Two : R<B> { };"]
)
@pytest.mark.parametrize(
    "method", ["void user() { T::f(); } };", "void user(); }; template <class U> void R<U>::user() { U::f(); }"]
)
def test_aliases_and_bases_give_the_instances_of_a_method_that_nothing_calls(uses, method):
    check(f"{TWO}template <class T> struct R {{ virtual {method} {uses}")


@pytest.mark.parametrize("cast", ["dyn_cast<B>", "qobject_cast<B *>"])
def test_a_cast_of_a_library_leads_to_its_argument(cast):
    check(
        f"struct A {{ void f() {{ }} }};\nstruct B {{ void f() {{ }} }}; // yes\nvoid user(A *a) {{ {cast}(a)->f(); }}"
    )


def test_a_call_to_a_template_with_hundreds_of_specialisations_is_unresolved():
    specials = "".join(f"template <> void f<T{number}>(T{number} *) {{ }}\n" for number in range(300))
    assert graph_of(index_of({"a.cpp": f"{specials}void user(T1 *t) {{ f(t); }}"}), False).unresolved["user"] == {"f"}


def overloads_by(condition, parameter, before=""):
    overloads = "".join(f"template <class T> std::enable_if_t<{sign}{condition}> f(T) {{ }}\n" for sign in ("", "!"))
    return link({"a.cpp": f"{before}\n{overloads}void user({parameter} value) {{ f(value); }}\n"})


@pytest.mark.parametrize(("name", "use"), [("is_pointer", "is_pointer<T>::value"), ("is_enum", "is_enum_v<T>")])
def test_a_projects_own_trait_is_not_taken_for_the_librarys(name, use):
    assert overloads_by(use, "int", "using namespace std;").callees["user"] == {"a.cpp:3"}
    graph = overloads_by(use, "int", f"template <class T> struct {name} {{ static const bool value = true; }};")
    assert (graph.callees["user"], graph.unresolved["user"]) == (set(), {"f"})


@pytest.mark.parametrize(("kind", "line"), [("char16_t", 3), ("char32_t", 3), ("short", 2)])
def test_the_characters_of_unicode_have_no_sign(kind, line):
    assert overloads_by("std::is_signed_v<T>", kind).callees["user"] == {f"a.cpp:{line}"}
