"""Calls for which the likeliest function is not the one that g++ takes."""

import pytest

from tests.languages.linking.test_cpp_types import check
from tests.linking import link

BASE = "template <class T> struct B { void f() { } };"
VIRTUAL = "struct A { virtual void f() { } };"


@pytest.mark.parametrize(
    "source",
    [
        f"{BASE}\nvoid f() {{ }} // yes\ntemplate <class T> struct D : B<T> {{ void user() {{ f(); }} }};",
        f"{BASE} // yes\nvoid f() {{ }}\ntemplate <class T> struct D : B<int> {{ void user() {{ f(); }} }};",
        f"{BASE} // yes\nvoid f() {{ }}\ntemplate <class T> struct D : B<T> {{ void user() {{ this->f(); }} }};",
        "void f(double) { } // yes\nvoid user() { f(1); }\nvoid f(int) { }",
        "void f(int) { } // yes\nnamespace n { void user() { f(1); }\nstatic void f(int) { } }",
        "void f(double) { } void f(int);\nvoid user() { f(1); }\nvoid f(int) { } // yes\n",
        "enum E : long { X }; void f(int) { }\nvoid f(long) { } // yes\nvoid user(E e) { f(e); }",
        "enum E : uint8_t { X }; void f(int) { }\nvoid f(unsigned char) { } // yes\nvoid user() { f(X); }",
        "enum E : short { X }; void f(long) { }\nvoid f(int) { } // yes\nvoid user() { f(X); }",
        "void f(long) { }\nvoid f(int) { } // yes\nvoid user() { f(017777777777); }",
        "struct S { void f() { } }; // yes\nnamespace x { struct S { void f() { } }; void user(::S s) { s.f(); } }",
        "void f() { }\nnamespace n { void (*f)(); void user() { f(); } }",
        "void f() { }\nnamespace n { Functor f; void user() { f(); } }",
        "void f() { }\ntemplate <Callback f> void user() { f(); }",
        "using namespace std;\ndouble min(double a, double b) { } // yes\nvoid user(double a) { min(a, a); }",
    ],
)
def test_the_callee_is_that_of_the_compiler(source):
    check(source)


@pytest.mark.parametrize(
    "source",
    [
        "template <class T> requires Tiny<T> void f(T) { } void f(long) { } void user() { f(1); }",
        "template <Tiny T> void f(T) { } void f(long) { } void user() { f(1); }",
        "template <class T> std::enable_if_t<tiny<T>> f(T) { } void f(long) { } void user() { f(1); }",
        "struct S { template <class T, class = std::enable_if_t<tiny<T>>> void f(T); void f(long) { } };"
        "template <class T, class> void S::f(T) { } void user(S s) { s.f(1); }",
        "#if A\n#define V 1\n#else\n#define V 1.0\n#endif\nvoid f(int) { } void f(double) { } void user() { f(V); }",
        "#if A\n#define V(x) 1\n#else\n#define V(x) &x\n#endif\n"
        "void f(int) { } void f(int *) { } void user(int n) { f(V(n)); }",
        f"{VIRTUAL} template <class B> struct Mixin : B {{ void f() override {{ }} }}; void user(A *a) {{ a->f(); }}",
        "using namespace std; double min(double a, double b) { } void user(int a) { min(a, a); }",
        "using std::to_string; struct P { P(int); }; Text to_string(P) { } void user(int a) { to_string(a); }",
        "struct Fixed { Fixed(int); }; Fixed abs(const Fixed &) { } void user(int a) { abs(a); }",
    ],
)
def test_a_call_that_another_function_may_take_is_unresolved(source):
    found = link({"a.cpp": source})
    assert (found.callees["user"], len(found.unresolved["user"])) == (set(), 1)


@pytest.mark.parametrize("home", ["far.cpp", "far.c"])
@pytest.mark.parametrize("base", ["QWidget", "std::thread"])
def test_a_base_from_another_library_may_have_the_method(base, home):
    files = {home: '#include "all.h"\nvoid update() { }', "all.h": "namespace n { }\nvoid update();"}
    user = f"struct W : {base} {{ void user() {{ update(); }} }};"
    assert link(files | {"w.cpp": user}).unresolved["W::user"] == {"update"}
    assert link(files | {"w.cpp": f'#include "all.h"\n{user}'}).callees["W::user"] == {f"{home}:2"}


TWO = "struct A { void f() { } };\nstruct B { void f() { } }; // yes\n"
BOX = "struct Box { Box(int); Box(const char *); };\nvoid f(const Box &) { }\nvoid f(Box &&) { } // yes\n"


@pytest.mark.parametrize(
    "source",
    [
        "void f(char) { }\nvoid f(int) { } // yes\nvoid user() { f('moov'); }",
        "void f(char) { }\nvoid f(int) { } // yes\n#define F() f('ab')\nvoid user() { F(); }",
        "void f(char) { } // yes\nvoid f(int) { }\nvoid user() { f('\\n'); f('a'); }",
        "void f(double) { }\nvoid f(long double) { } // yes\nvoid user() { f(1.0L); }",
        'void f(const char *) { }\nvoid f(std::string) { } // yes\nvoid user(int s) { f("a"s); }',
        TWO + 'B operator""_b(const char *, size_t);\nvoid f(const char *) { } void user() { ("a"_b).f(); }',
        BOX + "void user(int n) { f(n); }",
        BOX + 'void user() { f("a"); }',
        "struct A { }; struct B : A { };\nvoid f(A &&) { }\nvoid f(const A &) { } // yes\nvoid user(B b) { f(b); }",
        "void f(char *&) { }\nvoid f(const char *) { } // yes\nvoid user(char *p) { f(p + 1); }",
        "void f(const char *&) { }\nvoid f(char *&) { } // yes\nvoid user(char *p) { f(p); }",
        "void f(void *) { }\nvoid f(char *const &) { } // yes\nvoid user(char *p) { f(p + 1); }",
        "enum E { }; struct S { operator E(); };\nvoid f(int) { }\nvoid f(E) { } // yes\nvoid user(S s) { f(s); }",
        "struct P { P(int, int); }; struct Q { Q(int, int, int); };\nvoid f(P) { }\nvoid f(Q) { } // yes\n"
        "void user() { f({1, 2, 3}); }",
        "struct S { void f(int, int); };\ninline void S::f(int, int = 0) { } // yes\nvoid user(S s) { s.f(1); }",
        "struct S { template <class T> void f(T); void f(int n = 0); };\ntemplate <> void S::f<int>(int) { }\n"
        "void S::f(int) { } // yes\nvoid user(S s) { s.f(1); }",
        TWO + "struct S { union { int n; B b; } held; }; void user(S s) { s.held.b.f(); }",
        TWO + "typedef struct { B b; } *Handle; void user(Handle h) { h->b.f(); }",
        TWO + "B operator+(A, A); void user(A a) { (a + a).f(); }",
        TWO + "struct V { B operator==(V); }; void user(V v) { (v == v).f(); }",
        TWO + "void user(A *p, B *q) { auto l = [p = q] { p->f(); }; }",
        TWO + "struct S { std::function<B *(int)> make; void user() { make(1)->f(); } };",
        TWO + "void user(std::unique_ptr<B[]> all) { all[0].f(); }",
        TWO + "void user(std::map<int, B> all) { all.emplace(1, 2).first->second.f(); }",
        "struct A { void f() { } };\nstruct R : virtual A { void f() { } }; // yes\n"
        "struct S : R { }; struct D : virtual A, S { }; void user(D d) { d.f(); }",
        "void f() { }\ntemplate <void (*f)()> void user() { f(); }",
        "namespace a { void f(int) { } }\nvoid f(double) { } // yes\n"
        "namespace b { using namespace a; } void user() { f(1); }",
        "namespace a { void f(int) { } } // yes\nnamespace b { using namespace a; } void user() { b::f(1); }",
        "namespace a { void f(int) { } } // yes\nnamespace b { using namespace a; }\n"
        "using namespace b; void user() { f(1); }",
        "namespace x { namespace u { void f() { } } }\nnamespace u { void f() { } } // yes\n"
        "namespace x { void user() { ::u::f(); } }",
        "namespace a { namespace b { struct S { static void f(); }; } using namespace b;\n"
        "void S::f() { } // yes\nvoid user() { b::S::f(); } }",
        "namespace a { struct S { static void f(); };\nvoid a::S::f() { } // yes\nvoid user() { S::f(); } }",
        "#define NS lib\nnamespace NS { struct S { void size() { } }; } // yes\nvoid user(lib::S s) { s.size(); }",
        "BEGIN_FMT\nstruct string { };\nEND_FMT\nusing namespace std;\nvoid f(int) { }\n"
        "void f(std::string) { } // yes\nvoid user(string s) { f(s); }",
    ],
)
def test_literals_references_operators_and_scopes(source):
    check(source)


@pytest.mark.parametrize(("kind", "line"), [("int", 1), ("double", 2)])
def test_overloads_in_a_header_that_shows_nothing_else_of_cpp(kind, line):
    header = "static inline int clip(int x) { return x; }\nstatic inline double clip(double x) { return x; }"
    found = link({"a.h": header, "a.cpp": f'#include "a.h"\nvoid user({kind} x) {{ clip(x); }}'})
    assert found.callees["user"] == {f"a.h:{line}"}


def test_a_method_that_a_header_of_c_offers_to_cpp_alone():
    found = link({"a.h": "struct S {\n#ifdef __cplusplus\nvoid f() { }\nvoid user() { f(); }\n#endif\n};"})
    assert found.callees["S::user"] == {"a.h:3"}
