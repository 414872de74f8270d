"""Where functions are and what they are called, on inputs worked out by hand."""

import pytest

from tests.linking import unsurveyed
from vuleval.core.errors import UsageError
from vuleval.languages.c.engines.registry import open_engine
from vuleval.languages.c.summaries import Macro, Signature, signature_in
from vuleval.languages.c.syntax.engine import MAX_BYTES


def summary(code, language="c"):
    data = code if isinstance(code, bytes) else code.encode()
    found = open_engine("builtin").summarise(data, language)
    assert found.failure or unsurveyed(data, found) == []
    return found


def spans(code, language="c"):
    found = summary(code, language)
    assert (found.failure, found.unparsed) == (None, ())
    return [(each.name, each.start_line, each.end_line) for each in found.definitions]


def only(code, language="c"):
    (definition,) = summary(code, language).definitions
    return definition


def called(definition):
    return [call.name for call in definition.calls]


@pytest.mark.parametrize(
    ("head", "name", "arity"),
    [
        ("int f(void)", "f", (0, 0)),
        ("f()", "f", (0, -1)),
        ("static enum Status CALLCONV f(Parser p, const char *s, ...)", "f", (2, -1)),
        ("PUBLIC(char *) f(int a)", "f", (1, 1)),
        ("PUBLIC(void) CALLCONV f(int a)", "f", (1, 1)),
        ("static LIST_OF(Cert) *f(int a)", "f", (1, 1)),
        ("PRINTF_LIKE(1, 2) static void f(const char *s, ...)", "f", (1, -1)),
        ("__attribute__((cold)) int f(int a UNUSED)", "f", (1, 1)),
        ("static int CALLCONV PREFIX( scan )(const Enc *e, int n)", "PREFIX(scan)", (2, 2)),
        ("int f PROTO((int a, int b))", "f", (2, 2)),
        ("void f P2((a, b), int a, int b)", "f", (2, 2)),
        ("int f ___((int a, char *b), (a, b), (int a; char *b;))", "f", (2, 2)),
        ("static T *f P((int a), (a), (int a;))", "f", (1, 1)),
        ("int f STD_ARGLIST", "f", (0, -1)),
        ("static struct s *f ARGS", "f", (0, -1)),
        ("int requires(int a)", "requires", (1, 1)),
        ("EXPORT(void, f, (int a), NORETURN)", "f", (1, 1)),
        ("int (f)(int a)", "f", (1, 1)),
        ("static Result (CALLCONV f)(int a)", "f", (1, 1)),
        ("char *f(bool) int bool;", "f", (1, 1)),
        ("size_t (f)(int a)", "f", (1, 1)),
        ("void (*f(int sig, void (*handler)(int)))(int)", "f", (2, 2)),
        ("Result (CALLCONV *f(void))(int, int)", "f", (0, 0)),
        ("int (*f(int a))[4]", "f", (1, 1)),
        ("struct point f(int a)", "f", (1, 1)),
        ("struct class *f(struct namespace *new)", "f", (1, 1)),
        ("int operator(int a)", "operator", (1, 1)),
        ("void f(int a) ACQUIRES(lock) __releases(other)", "f", (1, 1)),
        ("int f(a, b) int a; char *b;", "f", (2, 2)),
        ("local int f(a, cb) register a; int (*cb)();", "f", (2, 2)),
        ("void (*f(sig, cb))() int sig; void (*cb) PROTO((int));", "f", (2, 2)),
        ("TEST(Pool,grows)", "TEST(Pool, grows)", (0, -1)),
        ('TEST_CASE("it grows")', 'TEST_CASE("it grows")', (0, -1)),
        ("static BUILTIN(length)", "BUILTIN(length)", (0, -1)),
        ("SCANNER_HEAD", "SCANNER_HEAD", (0, -1)),
    ],
)
def test_c_heads(head, name, arity):
    text = f"{head} {{ return g(); }}"
    code = f"int before(int);\n/* about */\n{text}\n"
    found = only(code)
    assert (found.name, found.arity, called(found)) == (name, arity, ["g"])
    assert code[found.start_byte : found.end_byte] == text
    assert summary(code).language == "c"


@pytest.mark.parametrize(
    ("head", "name"),
    [
        ("template <class T, int N = 3> T Pool<T, N>::at(int i) const noexcept", "Pool::at"),
        ("template <> std::vector<int> make<int>(int)", "make"),
        ("template <class T> enable_if_t<sizeof(T) >= 4, T> f(T a)", "f"),
        ("template <class T, enable_if_t<Small<T>, int>=0> T f(T a)", "f"),
        ("A::~A()", "A::~A"),
        ("A::A(int n) : size_{n}, Base<int>{1}, list_({1, 2}), run_([] { return 1; })", "A::A"),
        ("bool operator < (const A &a, const A &b)", "operator<"),
        ("A &A::operator=(const A &)", "A::operator="),
        ("int A::operator()(int x)", "A::operator()"),
        ("int &A::operator[](int x)", "A::operator[]"),
        ("void *operator new[](size_t n)", "operator new[]"),
        ("A::operator const char *() const", "A::operator const char*"),
        ("A::operator std::function<int(int)>() &&", "A::operator std::function<int(int)>"),
        ("[[nodiscard]] auto f(Options o = {}) -> decltype(h(o))", "f"),
        ('extern "C" int f(int) throw()', "f"),
        ("template <class T> requires Small<T> void f(T)", "f"),
        ("template <class T> requires (sizeof(T) > 1) && Small<T> void f(T)", "f"),
        ("template <class T> int f(T t) requires requires { t.x; }", "f"),
        ("template <class T> int f(T t) requires requires (T u) { { u.x() } -> Small; } || requires { t.y; }", "f"),
        ("template <class T> int f(T t) requires (requires { t.x; })", "f"),
        ("template <class T> int f(T t) requires (A<T>) && requires (T u) { u.x; }", "f"),
        ("template <class T> requires requires (T u) { u.x(); } T f(T t)", "f"),
        ("template <class T> requires A<T> int B<T>::f() && requires (C<T>)", "B::f"),
        ("template <class T> B<T>::B(T t) requires requires { t.x; } : n{1}", "B::B"),
        ("template <class T, bool B = requires { T::x; }> int f(T t)", "f"),
        ("template <class T, T N = T{}, enable_if_t<Small<T>{}, int> = 0> int f(T t)", "f"),
        ("template <int N, bool Low = N < 8> int f(int n)", "f"),
        ("template <int N, bool A = N < 8, bool B = kMost < N, class U = vector<int>> vector<U> f(int n)", "f"),
        ("template <int N, int M = N << 1, enable_if_t<N < 8, int> X = 0> bool operator>(A<N>, A<M>)", "operator>"),
    ],
)
def test_cpp_heads(head, name):
    text = f"{head} {{ g(); }}"
    code = f"using std::size_t;\n{text}\n"
    assert spans(code, "c++") == [(name, 2, 2)]
    found = only(code, "c++")
    assert code[found.start_byte : found.end_byte] == text
    assert called(found)[-1] == "g"


@pytest.mark.parametrize(
    "before",
    [
        "DECLARE_HOOK(a, (int x))\nDECLARE_HOOK(b, (int x))",
        "BEGIN_DECLS",
        'static PATH_OF(head, "HEAD")',
        "define_getter(size)",
        '_Pragma("once")',
        "SOMETHING\n#include <a.h>",
        "struct s { int (*f)(int); } table[] = { { g }, { h } };",
        'ROWS(a) { "row", 1 }, { "next", 2 };',
        "PACKED(struct s { int a; });",
        "enum e { A = F(1), B };",
        "struct ALIGNED(8) s { int a; };",
        "typedef struct __attribute__((packed)) { int a; } s;",
        "#define OPEN(x) void x(void) { \\\n  /* } */",
    ],
)
def test_what_comes_before_is_no_part_of_a_function(before):
    code = f"{before}\nvoid w(void) {{ }}"
    assert len(spans(code)) == 1
    found = only(code)
    assert code[found.start_byte : found.end_byte] == "void w(void) { }"


@pytest.mark.parametrize(
    "member",
    [
        "int hits GUARDED_BY(mu){0};",
        "std::atomic<int> hits ABSL_GUARDED_BY(a->mu){};",
        "Page *pages[4] GUARDED_BY(mu) ALIGNED(8){first, last};",
        "int hits guarded_by(mu){0};",
        "Count hits UNUSED{start};",
        "static constexpr bool has = requires (T t) { t.x(); };",
    ],
)
def test_a_member_with_a_value_in_braces_is_no_function(member):
    assert spans(f"struct Stat {{\n{member}\nint get() LOCKS(mu) {{ }};\n}};", "c++") == [("Stat::get", 3, 3)]


def test_a_concept_is_no_unread_code():
    code = "template <class T> concept A = B<T> && requires (T t) { t.x(); };\nexport { int f() { } }"
    assert spans(code, "c++") == [("f", 2, 2)]


@pytest.mark.parametrize(
    "head", ["HIDDEN codec", "codec HIDDEN", 'VISIBLE("no") codec', "__attribute__((a)) codec", "[[a]] LOCAL codec"]
)
def test_a_macro_is_no_name_of_a_namespace(head):
    found = only(f"namespace {head} {{ int put() {{ }} }}", "c++")
    assert (found.name, found.static) == ("codec::put", False)


def test_braces_split_by_a_conditional():
    code = (
        "int clamp(int n) {\n#ifdef WIDE\nif (n > 64) {\n#else\nif (n > 8) {\n#endif\nreturn -1;\n}\nreturn n;\n}\n"
        "int next(void) { return clamp(3); }"
    )
    assert spans(code) == [("clamp", 1, 10), ("next", 11, 11)]
    assert called(summary(code).definitions[1]) == ["clamp"]


@pytest.mark.parametrize(
    "lines",
    [
        "int f() {|#ifdef A|if (a()) {|#endif|b();|#if defined(A)|}|#endif|}",
        "int f() {|#ifdef A|a();|#else|{|#endif|b();|#if !A|}|#endif|}",
        "int f() {|#ifdef A|if (a()) {|#endif|#ifndef A|if (b()) {|#endif|}|}",
        "int f() {|#if A|a(); }|#else|b(); }",
        "#ifdef A|int f(int x) {|#else|int f(x) int x; {|#endif|a(); b(); }",
        "#ifdef A|int f(x) int x;|#else|int f(int x)|#endif|{ a(); b(); }",
        "#ifdef A|int f(int x)|#else|int f(x) int x;|#endif|{ a(); b(); }",
        "int f(int x)|#ifdef A|{ a(); }|#else|{ b(); }",
        "int f(int x|#ifdef A|, int y)|#else|)|#endif|{ a(); b(); }",
        "int f(void)|#define N 1|{ a(); b(); }",
        "int f() {|#if 0|don't { c(); see #if|#if B|{|#endif|#elif C|a();|#else|b();|#endif|}",
    ],
)
def test_conditionals_leave_one_function_with_the_calls_of_every_branch(lines):
    code = lines.replace("|", "\n")
    first, last = 1 + code.startswith("#"), code.count("\n") + 1
    code += "\n#endif" * (code.count("#if") - code.count("#endif") - code.count("see #if"))
    code += "\nint after(void) { return 0; }"
    assert spans(code) == [("f", first, last), ("after", code.count("\n") + 1, code.count("\n") + 1)]
    assert called(summary(code).definitions[0]) == ["a", "b"]


def test_each_live_branch_has_its_own_definition():
    code = "#if A\nint f() {}\n#elif 0\nint f() {}\n#else\nint f() {}\n#endif\n#if 0\nint g() {}\n#define M\n#endif\n"
    assert spans(code) == [("f", 2, 2), ("f", 6, 6)]
    assert summary(code).macros == ()


def test_overloads_in_a_header_whose_class_has_a_macro():
    found = summary(
        "class API Pool { public: int at(int i) { return v[i]; } int at(long i) { return v[i & 3]; } int v[4]; };"
    )
    assert found.language == "c++"
    assert [(each.name, each.start_byte) for each in found.definitions] == [("Pool::at", 25), ("Pool::at", 56)]


def test_scopes_and_linkage():
    code = """namespace a::b { inline namespace v1 {
    struct S : public Base<int>, ns::Other {
        Q_OBJECT
      public slots:
        S(int) {}
        ~S() {}
        static int make() { return 1; }
        friend bool same(S, S) { return true; }
        void later(int a, int b = 2) const;
        std::unique_ptr<Page> page_; Font *one, *two; int count = 0;
    };
    namespace { int hidden() { return 0; } }
    extern "C" { static int local() { return 0; } }
    } }
    using namespace a::b;
    int main() try { run(); } catch (E &e) { report(); } catch (...) { stop(); }"""
    found = summary(code, "c++")
    assert [(each.name, each.static) for each in found.definitions] == [
        ("a::b::S::S", False),
        ("a::b::S::~S", False),
        ("a::b::S::make", False),
        ("a::b::same", False),
        ("a::b::hidden", True),
        ("a::b::local", True),
        ("main", False),
    ]
    assert code[found.definitions[0].start_byte :].startswith("S(int)")
    assert called(found.definitions[-1]) == ["run", "report", "stop"]
    (record,) = found.classes
    assert (record.name, record.bases) == ("a::b::S", ("Base<int>", "ns::Other"))
    assert record.fields == (("page_", "std::unique_ptr<Page>"), ("one", "Font*"), ("two", "Font*"), ("count", "int"))
    assert [name for name, _ in record.methods] == ["S", "~S", "make", "later"]
    assert signature_in(record.methods[-1][1]) == Signature("void", ("int", "int"), 1, ("const",))
    assert (found.usings, found.unparsed) == (("a::b",), ())


def test_aliases():
    code = """namespace fs = std::filesystem; typedef int Number; typedef void (*Hook)(Page); typedef struct S S;
    namespace n { using Rows = ns::Table<int>; class A { public: typedef std::auto_ptr<Image> Ptr; }; }"""
    assert [alias[:2] for alias in summary(code, "c++").aliases] == [
        ("fs", "std::filesystem"),
        ("Number", "int"),
        ("Hook", "?"),
        ("n::Rows", "ns::Table<int>"),
        ("n::A::Ptr", "std::auto_ptr<Image>"),
    ]


def test_a_c_header_stays_c_with_a_part_for_cpp():
    code = '#ifdef __cplusplus\nclass W {};\nextern "C" {\n#endif\nint f() {}\n#ifdef __cplusplus\n}\n#endif\n'
    assert (summary(code).language, spans(code)) == ("c", [("f", 5, 5)])


def test_directives():
    found = summary(
        '#include <a/b.h>\n # include "c.h" // why\n#define N (1)\n#define CALL(f, ...) \\\n f(__VA_ARGS__) /* x */\n'
        "void f() {\n#define REST(all...) g(all)\n}"
    )
    assert found.includes == ("a/b.h", "c.h")
    assert found.macros == (
        Macro("N", 3, None, ("(", "1", ")")),
        Macro("CALL", 4, ("f", "__VA_ARGS__"), ("f", "(", "__VA_ARGS__", ")")),
        Macro("REST", 7, ("all",), ("g", "(", "all", ")")),
    )


def test_bytes_and_lines_are_gits():
    data = b"\xef\xbb\xbfint a() {}\r\n\x0c\r\n/* caf\xe9 \x85 \r \x0b */\nint b()\r\n{ \"\xe9}\"; '}'; // }\\\r\n}\n}"
    assert spans(data) == [("a", 1, 1), ("b", 4, 7)]
    assert [(each.start_byte, each.end_byte) for each in summary(data).definitions] == [(3, 13), (35, len(data))]
    assert called(only("int größe() { return maß(1); }")) == ["maß"]


def test_literals_hide_braces():
    code = "int f() { g(R\"x(}\" )\n)x\", 1'000, '\"', u8'}'); }\nint h() {}"
    assert spans(code, "c++") == [("f", 1, 2), ("h", 3, 3)]


def test_a_block_that_never_closes_costs_one_function():
    found = summary("int a() {}\nint b() {\n if (x) {\n y(); }\n EACH(y) { z(); }\nint c() {}\n")
    assert [each.name for each in found.definitions] == ["a", "c"]
    assert found.unparsed == ((2, 5),)


@pytest.mark.parametrize(
    ("data", "failure"),
    [
        (b" " * (MAX_BYTES + 1), "file larger than 16 MiB"),
        (b"int f() " + b"{" * 300 + b"}" * 300, "nested more than 256 deep"),
        (b"namespace a {" * 300, "nested more than 256 deep"),
        (b"#if A\n" * 300, "nested more than 256 deep"),
        (b"int f() {\n" + b"#if A\n" * 300, "nested more than 256 deep"),
        ("int f() {}".encode("utf-16"), "not text in an 8-bit encoding"),
    ],
    ids=range(6),
)
def test_limits(data, failure):
    assert (summary(data).failure, summary(data).definitions) == (failure, ())


def test_within_the_limits():
    table = b"int t[][2] = {" + b"{1, 2},\n" * 1_200_000 + b"};\n"
    assert spans(table + b"int f() " + b"{" * 250 + b"}" * 250) == [("f", 1_200_002, 1_200_002)]


def test_an_unknown_engine_is_named():
    with pytest.raises(UsageError, match="Did you mean 'builtin'"):
        open_engine("built-in")


@pytest.mark.parametrize("head", ["int A::(int n)", "void a::b::()"])
def test_a_head_that_lacks_its_name_spares_the_rest(head):
    assert summary(f"{head} {{ }}\nint after() {{ }}", "c++").definitions[-1].name == "after"
