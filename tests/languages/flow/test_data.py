"""Reaching definitions, worked by hand. `2>3,5` stands for the edges (2, 3) and (2, 5)."""

import pytest

from tests.flow import edges, graph_of
from vuleval.languages.c.flow.graphs import function_graph

C = {
    "a write hides the last": ("int f(int a) { | g(a); | a = 1; | a += 2; | return a; | }", "1>2 3>4 4>5"),
    "branches join": ("int f() { | int x = 0; | if (c) | x = 1; | return x; | }", "2>5 4>5"),
    "round a loop": ("void f() { | int s = 0; | while (s < 9) { | g(s); | s++; | } | }", "2>3,4,5 5>3,4"),
    "a for's own variable": ("void f(int i) { | for (int i = 0; i < 9; i++) | g(i); | h(i); | }", "1>4 2>3"),
    "goto skips a write": ("int f() { | x = 0; | goto out; | x = 1; | out: return x; | }", "2>5 4>5"),
    "through a pointer": ("int f(int *p) { | *p = 1; | *(p + 1) = 2; | return *p; | }", "1>2,3,4 2>3,4 3>4"),
    "a pointer is replaced": ("int f(int *p) { | *p = 1; | p = q; | return *p; | }", "1>2 3>4"),
    "an element": ("int f(int i) { | int a[4]; | a[i] = 1; | g(i); | return a[0]; | }", "1>3,4 2>3,5 3>5"),
    "a field is not a variable": ("int f(int n) { | s.n = 1; | s.t->m++; | g(n); | return s.n; | }", "1>4 2>3,5 3>5"),
    "an address is passed": ("int f() { | int n = 0; | get((void *)&n); | return n; | }", "2>3,4 3>4"),
    "an array is passed": (
        "void f(char *p) { | char b[8]; | strcpy(b + 1, p); | puts(b); | free(p); | }", "1>3,5 2>3,4 3>4",
    ),
    "an array of pointers": ("void f() { | char *v[2]; | fill(v); | use(v[0]); | use(v[1]); | }", "2>3,4,5 3>4,5"),
    "shadowing": ("int f(int x) { | { | int x = 1; | g(x); | x = 2; | } | return x; | }", "1>7 3>4"),
    "a write that may not happen": ("int f(int x) { | c && (x = 1); | c ? (x = 2) : 0; | return x; | }", "1>4 2>4 3>4"),
    "a write in a test": ("void f(int c) { | while ((c = next()) != 0) | g(c); | }", "2>3"),
    "a static keeps its value": (
        "void f() { | while (c) { | static int n = 0; | g(n); | n = 1; | } | }", "3>4 5>4",
    ),
    "K&R": ("int | f(a, b) | int a; | char *b; | { | g(a); | return *b; | }", "1>6,7"),
    "K&R, function pointer": ("int f(a, cb) | int a; | int (*cb)(int n); | { | g(a); | cb(1); | g(n); | }", "1>5,6"),
    "macros in the head": (
        "API(int) NAME(scan)(int (*cb)(int x), size_t n UNUSED, T v[N]) __acquires(lock) { | cb(1); | g(n); | g(v); "
        "| g(x, lock, N); | }",
        "1>2,3,4",
    ),
    "a cast or an and": ("int f(int n) { | struct n *p; | return (n) & 1; | }", "1>3"),
    "a loop macro sets its cursor": ("void f() { | T *p; | for_each(p, &all) { | g(p); | } | }", "2>3,4 3>4"),
    "a type as an argument": ("void f(va_list l) { | char *s; | s = va_arg(l, char *); | g(s); | }", "1>3 3>4"),
    "a write beside a type": ("void f(T p) { | if ((p = CAST(size_t *, g(p))) == 0) | h(p); | }", "1>2 2>3"),
    "a macro in a declaration": ("void f(int a) { | unsigned int n UNUSED = a; | g(n); | }", "1>2 2>3"),
    "each #if branch reaches": (
        "int f() { | #ifdef A | int n = 1; | #else | long n = 2; | #endif | return n; | }", "3>7 5>7",
    ),
    "comments and strings": ('void f(int a) { | g("a"); /* a */ | }', ""),
}  # fmt: skip
CPP = {
    "range for": ("void f(V all, int x) { | for (const auto &x : all) | g(x); | h(x); | }", "1>2,4 2>3"),
    "a throw comes before the write": (
        "void f() { | int n = 0; | try { | n = g(); | h(n); | } catch (E &e) { | log(e); | log(n); | } | }",
        "2>8 4>5,8 6>7",
    ),
    "a member and a parameter": ("void set(int n) { | this->n = n; | g(n); | g(this->n); | }", "1>2,3 2>4"),
    "initialisers": ("Box(int w, std::map<int, T> m = {}) | : w_(w), | m_{m} { | g(w_); | }", "1>2,3 2>4"),
    "direct initialisation": ("void f(int n) { | Buffer b(n); | b.fill(); | }", "1>2 2>3"),
    "a declaration in a test": ("void f(int p) { | if (auto *p = get()) | g(p); | h(p); | }", "1>4 2>3"),
    "bindings": ("void f() { | auto [a, b] = pair(); | g(a); | g(b); | }", "2>3,4"),
    "a lambda": ("void f(int x, int n) { | each([&](int x) { n = x; }); | g(x); | g(n); | }", "1>3,4 2>4"),
    "an operator": ("bool operator()(const T &a, T &&b) const { | g(a); | g(b); | }", "1>2,3"),
}  # fmt: skip


@pytest.mark.parametrize(
    ("language", "name"), [*((each, name) for name in C for each in ("c", "c++")), *(("c++", name) for name in CPP)]
)
def test_by_hand(language, name):
    code, reaching = (C | CPP)[name]
    assert graph_of(code, language).reaching == edges(reaching)


def test_identifiers_are_joined_in_the_order_of_evaluation():
    code = "int f(int a) { a = a + 1, b = a; return b; }"
    assert function_graph(code, "c").uses == (((10, 11), (19, 20)), ((15, 16), (30, 31)), ((26, 27), (40, 41)))


def test_offsets_count_characters():
    code = 'int f(int 幅, int 高) { /* é😀 */ g("😀");\r\n return 高; }'
    assert function_graph(code, "c").uses == (tuple((at, at + 1) for at in (code.index("高"), code.rindex("高"))),)
