"""Source that is hard to read, in any layout and with any damage."""

# Tokens are set apart by spaces, and a directive stands between bars.
PIECES = [
    "static int CALL plain ( int a , char * b ) { if ( a ) { g ( b , \"}\" ) ; } return h ( '{' ) ; }",
    "int old ( a , b ) int a ; char * b ; { return g ( a ) ; }",
    "HOOK ( a , b ) PUBLIC ( int ) PREFIX ( scan ) ( int n ) { EACH ( n ) { g ( n ) ; } }",
    "int split ( void ) { |#ifdef A| if ( a ( ) ) { |#else| if ( b ( ) ) { |#endif| c ( ) ; } }",
    "|#if A| int two ( int a ) { |#else| int two ( long a ) { |#endif| g ( ) ; }",
    "|#if A| int each ( void ) { } |#elif 0| int dead ( void ) { |#else| int each ( void ) { } |#endif|",
    "int ends ( void ) { |#if A| a ( ) ; } |#else| b ( ) ; } |#endif|",
    "struct s { int a ; } table [ ] = { { 1 } , { 2 } } ; int declared ( int ) ; |#define M(x) g(x)|",
    "namespace n { class API C : public B { public : C ( ) : a { 1 } { } int at ( ) const { return p -> q ( ) ; } "
    "P * p ; } ; int inner ( ) { return n :: g ( ) ; } }",
    "template < class T > T A < T > :: get ( ) try { g ( ) ; } catch ( ... ) { h ( ) ; }",
    "TEST ( a , b ) { g ( ) ; } END_TEST",
    '|#ifdef __cplusplus| extern "C" { |#endif| int linked ( void ) { } |#ifdef __cplusplus| } |#endif|',
    "HEAD { return g ( ) ; }",
]
GAPS = [" ", " ", " ", "\n", "\r\n", "\n\n\t", "\f", " /* } ' */ ", ' // { "\n', "/*\n}\n#if 0\n*/", " \\\n"]
SCRAPS = [
    *"{}()[]<>;:,=*#'\"\\\n\0\xff~",
    *["/*", "*/", "//", "::", 'R"(', "\n#if A\n", "\n#if 0\n", "\n#else\n", "\n#endif\n", "\n#define ", " operator "],
    *[" class ", " namespace ", " template ", " try ", " catch ", " using ", " new ", " extern ", "->", " A ", "(("],
]


def laid_out(pieces, gap):
    parts = " ".join(pieces).split("|")
    code = [f"\n{part}\n" if part.startswith("#") else "".join(t + gap() for t in part.split()) for part in parts]
    return "".join(code).encode()


def mangled(data, rng):
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1)
        data = (
            data[:at] + rng.choice([b"", rng.choice(SCRAPS).encode("latin-1")]) + data[at + rng.choice([0, 0, 1, 9]) :]
        )
    return data
