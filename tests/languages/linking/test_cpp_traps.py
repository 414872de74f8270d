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
