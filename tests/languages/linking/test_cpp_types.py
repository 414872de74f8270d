"""Calls that only scopes and types decide. Each callee that is meant carries a `// yes` on its line."""

import pytest

from tests.linking import link

SAFE = "namespace safe { int copy(char *d) { return 1; } } // yes\nint copy(char *d) { return 2; }\n"
NET = """namespace net { struct Buf { int n; }; struct Big : Buf { };
int size(const Buf &b) { return b.n; } } // yes
int size(const char *s) { return 0; }
"""
PAGE = """struct Font { int size() const { return 0; } };
struct Page {
  int size() const { return 1; } // yes
};
"""
BOOK = """template <class T> struct Handle { T *operator->() const; T &get(); typedef T Held; };
struct Shelf { Page &first(); static Shelf &only(); Page *pages[4]; };
template <class T> T *as(Font *font);
template <class T> const T &same(const T &value);
using Pages = std::vector<std::shared_ptr<Page>>;
typedef struct { Page page; } Sheet;
extern Page blank;
#define FIRST(shelf) (shelf)->pages[0]
#define MEASURE(x) (x)->size()
"""


def check(source):
    found = link({"a.cpp": source})
    meant = {f"a.cpp:{number}" for number, line in enumerate(source.split("\n"), 1) if line.endswith("// yes")}
    user = next(name for name in found.callees if name.endswith("user"))
    assert (found.callees[user], found.unresolved[user]) == (meant, set())


@pytest.mark.parametrize(
    "body",
    [
        "using safe::copy; return copy(d);",
        "namespace s = safe; return s::copy(d);",
        "namespace s = safe; namespace t = s; { namespace s = other; } return t::copy(d) + s::copy(d);",
        "{ using safe::copy; copy(d); } return 0;",
    ],
)
def test_names_that_a_body_declares(body):
    check(f"{SAFE}namespace other {{ }} namespace s = other;\nint user(char *d) {{ {body} }}")


@pytest.mark.parametrize(
    "body", ["using a::S; S s; s.get();", "using a::S; S().get();", "typedef a::S S; S *s; s->get();"]
)
def test_a_class_that_a_body_names(body):
    classes = "namespace a { struct S { int get() { } }; } // yes\nstruct S { int get() { } };\n"
    check(f"{classes}void user() {{ {body} }}")


@pytest.mark.parametrize(
    "user", ["void user() { struct Buf { }; Buf b; size(b.n); }", "template <class T> void user(T t) { size(t); }"]
)
def test_an_argument_of_unknown_type_may_bring_a_rival_into_view(user):
    found = link({"a.cpp": NET + user})
    assert (found.callees["user"], found.unresolved["user"]) == (set(), {"size"})


def test_a_local_class_hides_another():
    source = "struct S { int get() { } };\nvoid user() { struct S { int get() { } }; S s; s.get(); }"
    assert link({"a.cpp": source}).callees["user"] == set()


def test_a_using_declaration_ends_with_its_block():
    check("namespace a { void f() { } }\nvoid f() { } // yes\nvoid user() { { using a::f; } f(); }")


@pytest.mark.parametrize(
    "user",
    [
        "int user(net::Buf b) { return size(b); }",
        "int user(net::Big *b) { return size(*b); }",
        "int user() { using namespace net; return size({1, 2}); }",
        "namespace app { using net::size; int user() { return size(unknown); } }",
    ],
)
def test_a_function_is_found_in_the_namespace_of_its_argument_or_by_using(user):
    check(NET + user)


def test_a_function_that_cannot_take_the_argument_is_no_callee():
    check("int size(const char *s) { return 0; }\nint user(std::vector<int> &v) { return size(v); }")


@pytest.mark.parametrize("call", ["x.operator+(x)", "(&x)->operator + (x)", "x.Len::operator+(x)"])
def test_an_operator_that_is_called_by_name(call):
    check(f"""struct Len {{ Len operator+(int n) const {{ }}
    Len operator+(const Len &o) const {{ return o; }} }}; // yes
    Len user(const Len &x) {{ return {call}; }}""")


def test_other_operators_that_are_called_by_name():
    check("""struct F { int operator()(int n) { } // yes
    int operator[](int n) { } }; // yes
    struct G { operator int() { } }; // yes
    bool operator==(F, F) { } // yes
    void user(F f) { f.operator()(1); f.operator[](2); operator==(f, f); G g; g.operator int(); }""")


@pytest.mark.parametrize(
    ("parameters", "body"),
    [
        ("Shelf &s", "s.first().size();"),
        ("", "Shelf::only().pages[1]->size();"),
        ("Handle<Page> h", "h->size(); h.get().size();"),
        ("Handle<Page>::Held &p", "p.size();"),
        ("Font *f", "as<Page>(f)->size(); ((Page *)f)->size(); reinterpret_cast<Page &>(*f).size();"),
        ("Page &p", "same(p).size();"),
        ("Pages &all", "for (const auto &p : all) p->size();"),
        ("Pages &all", "auto at = all.begin(); (*at)->size(); all.back().get()->size();"),
        ("std::map<Font, Page> &m", "m.find(1)->second.size(); for (auto &[f, p] : m) p.size();"),
        ("std::optional<Page> p", "auto &q = *p; q.size(); p->size();"),
        ("", "auto p = std::make_unique<Page>(); p->size();"),
        ("Sheet *s", "(s ? s->page : blank).size();"),
        ("Shelf *s", "FIRST(s)->size();"),
        ("Page *p", "MEASURE(p);"),
        ("Font &p", "using Leaf = Page; for (Leaf p : all) p.size();"),
    ],
)
def test_the_type_of_an_object(parameters, body):
    check(f"{PAGE}{BOOK}void user({parameters}) {{ {body} }}")


TYPES = "struct A { }; struct B : A { }; struct C : B { }; enum Mode { FAST }; struct Text { Text(const char *); };"


@pytest.mark.parametrize(
    ("wanted", "other", "call"),
    [
        ("int", "long", "f(1)"),
        ("unsigned long", "int", "f(sizeof(c) + 1)"),
        ("int", "unsigned", "f('a')"),
        ("uint32_t", "uint64_t", "f(1u)"),
        ("double", "int", "f(1.0f)"),
        ("const char *", "const std::string &", 'f("a")'),
        ("bool", "const std::string &", 'f("a")'),
        ("const std::string &", "int", 'f("a")'),
        ("const Text &", "int", 'f("a")'),
        ("const B &", "const A &", "f(c)"),
        ("A *", "void *", "f(&c)"),
        ("A *", "int", "f(nullptr)"),
        ("C &", "const C &", "f(c)"),
        ("C &&", "const C &", "f(std::move(c))"),
        ("CMode", "int", "f((CMode)c)"),
        ("std::shared_ptr<C>", "std::shared_ptr<const C>", "f(std::make_shared<C>())"),
        ("Mode", "int", "f(FAST)"),
        ("int, int = 0", "A", "f(SIZE)"),
        ("int, Other", "long, Other", "f(1, unknown)"),
    ],
)
def test_overloads(wanted, other, call):
    functions = f"void f({wanted}) {{ }} // yes\nvoid f({other}) {{ }}\nvoid user(C c) {{ {call}; }}"
    check(f"#define SIZE 4\n{TYPES}\n{functions}")
    check(f"#define SIZE 4\n{TYPES}\nstruct S {{ {functions} }};")


@pytest.mark.parametrize(
    "source",
    [
        "struct S { int at() { }\nint at() const { } // yes\nint user() const { return at(); } };",
        "struct S { int at(); int at() const; };\nint S::at() { } // yes\nint S::at() const { }\n"
        "int user(S *s) { s->at(); }",
        "template <class T> void f(T) { }\nvoid f(int) { } // yes\nvoid user() { f(1); }",
        "template <class T> void f(T) { } // yes\nvoid f(int) { }\nvoid user() { f(1L); }",
        "template <class T> T f() { }\ntemplate <> int f<int>() { } // yes\nvoid user() { f<int>(); }",
        "template <class T> struct S { static void f() { } };\n"
        "template <> struct S<int> { static void f() { } }; // yes\nvoid user() { S<int>::f(); }",
        "struct A { void f(int) { } }; // yes\nstruct B : A { using A::f; void f(A) { } };\nvoid user(B b) { b.f(1); }",
        'struct A { A(int) { }\nA(const char *) { } }; // yes\nvoid user() { A a("a"); A b(a); }',
        "struct L { int *begin() { } // yes\nint *end() { } // yes\nint *end() const { } };\n"
        "void user(L &l) { for (int n : l) { } }",
        "#if A\nvoid f(int) { } // yes\n#else\nvoid f(int) { } // yes\n#endif\nvoid user() { f(1); }",
        "struct A { virtual void f() { } }; // yes\nstruct B : A { void f() { } };\nvoid user(A a) { a.f(); }",
    ],
)
def test_const_templates_bases_constructors_and_loops(source):
    check(source)


@pytest.mark.parametrize("user", ["void user(A &a) { a.f(); }", "void A::user() { f(); }"])
def test_a_call_that_an_override_may_take_is_unresolved(user):
    found = link(
        {"a.cpp": f"struct A {{ virtual void f() {{ }} void user(); }}; struct B : A {{ void f() {{ }} }};{user}"}
    )
    assert (set().union(*found.callees.values()), set().union(*found.unresolved.values())) == (set(), {"f"})


def test_a_struct_with_methods_in_a_header_that_shows_no_other_cpp():
    files = {"a.h": "struct A { int get(); };\nstruct B { A a; int get(); };\n"}
    files["a.cpp"] = '#include "a.h"\nint A::get() { }\nint B::get() { return a.get(); }\n'
    assert link(files).callees["B::get"] == {"a.cpp:2"}


@pytest.mark.parametrize(
    "source",
    [
        "template <class T> struct A : A<A<T>> { A<T *> next(); }; void user(A<int> a) { a.next().next().f(); }",
        "using A = B; using B = A; struct C : C { }; void user(A a, C c) { a.f(); c.f(); f(a, c); }",
        "#define X (X + X)\nvoid user() { f(X, " + "(" * 200 + "1" + ")" * 200 + "); f(" + "a." * 600 + "a, 1); }",
        "void user(int a0) { " + "".join(f"auto a{n + 1} = g(a{n}, a{n});" for n in range(60)) + "f(a60, 1); }",
    ],
    ids=range(4),
)
def test_types_and_values_that_never_end(source):
    assert link({"a.cpp": f"void f(int, int) {{ }} void f(long, int) {{ }}\n{source}"}).callees["user"] == set()


def test_a_default_in_a_header_that_shows_no_cpp():
    files = {"a.h": "int f(int a, int b = 0);\n", "a.cpp": '#include "a.h"\nint f(int a, int b) { }\n'}
    assert link(files | {"b.cpp": '#include "a.h"\nint user() { f(1); }\n'}).callees["user"] == {"a.cpp:2"}
