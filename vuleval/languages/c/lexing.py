"""Patterns and word lists for C and C++ text.

The text is a file's bytes read as Latin-1, so that an index is a byte offset. Every repetition is possessive, and a
comment or literal that is never closed runs to the end of its line or file, so nothing is scanned twice.
"""

import re
import sys

from vuleval.system.files.decoding import decode

MAX_NESTING = 256

LETTER = r"A-Za-z_$\x80-\xff"
WORD = rf"[{LETTER}][{LETTER}0-9]*+"
COMMENT = r"/\*[^*]*+(?:\*(?!/)[^*]*+)*+(?:\*/)?+|//[^\n\\]*+(?:\\(?:\r?\n)?+[^\n\\]*+)*+"
_RAW = r'"(?:(?<=\WR")|(?<=\W[uUL]R")|(?<=u8R"))'
# Python's possessive loops mishandle capturing groups, so the delimiter of a raw string cannot be matched by a
# back-reference. A raw string therefore ends at the first `)"`, or with a delimiter, at the first `)word"`.
_STRING = (
    rf'{_RAW}(?:\((?s:.*?)(?:\)"|\Z)|[\w*+=|~!%^&.-]{{1,16}}+\((?s:.*?)(?:\)[\w*+=|~!%^&.-]{{1,16}}+"|\Z))'
    r'|"[^"\\\n]*+(?:\\(?:\r\n|[\s\S])?+[^"\\\n]*+)*+"?+'
)
# After a digit, an apostrophe only groups digits.
_CHARACTER = r"'(?:(?<![0-9A-Fa-f]')|(?<=u8')|(?<=case'))[^'\\\n]*+(?:\\.?+[^'\\\n]*+)*+'?+"
LITERAL = f"{_STRING}|{_CHARACTER}"
GAP = rf"(?:\s++|\\\r?\n|{COMMENT})*+"
# The rest of a directive's line. Valid code has `#` nowhere else, so its column does not matter.
DIRECTIVE = rf"""\#(?:[^\n\\/"']++|\\(?:[ \t\r]*+\n)?+|{COMMENT}|{LITERAL}|[/'])*+"""


def text_without(stops: str) -> str:
    """A pattern for the text up to the next of `stops` that is outside comments and literals."""
    return rf"""[^{stops}/"']*+(?:(?:{COMMENT}|{LITERAL}|[/'])[^{stops}/"']*+)*+"""


def pattern(source: str) -> re.Pattern[str]:
    # Before Python 3.11.5, a possessive group kept what its last, failed round had read. One more alternative, which
    # fails without reading, puts the position back.
    return re.compile(re.sub(r"(?<!\\)\)(?=(?:[*+?]|\{[\d,]+\})\+)", "|(?!))", source), re.ASCII)


def match_at(compiled: re.Pattern[str], text: str, start: int, end: int = sys.maxsize) -> re.Match[str]:
    """For patterns that also match nothing, and so cannot fail."""
    found = compiled.match(text, start, end)
    assert found is not None
    return found


# In `enable_if_t<B, int>=0>` the same two characters close a bracket and give a default.
_AT_LEAST = rf">=(?!{GAP}(?:0|nullptr|true){GAP}>)"
_TOKEN = pattern(rf"{GAP}({WORD}|\d[\w.]*+|::|->|\.\.\.|&&|[=!<]=|{_AT_LEAST}|{LITERAL}|\S|\Z)")
_GAP = pattern(GAP)
_NAME_STARTS = frozenset(filter(pattern(WORD).match, map(chr, range(256))))


class TooDeepError(Exception):
    """Braces, scopes or conditionals nest past MAX_NESTING."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


BASIC_TYPES = words("void char short int long float double signed unsigned bool _Bool _Complex auto")
CLASS_KEYS = words("struct union class enum")
SPECIFIERS = words(
    "static extern inline __inline __inline__ __forceinline register const volatile restrict __restrict __restrict__"
    " constexpr consteval virtual explicit friend mutable typename typedef _Noreturn __extension__ thread_local"
)
TYPE_OPERATORS = words("decltype typeof __typeof __typeof__ _Atomic")
ATTRIBUTES = words("__attribute__ __attribute __declspec alignas _Alignas asm __asm __asm__ noexcept throw")
STATEMENTS = words("if else for while do switch case default return goto break continue")
C_KEYWORDS = (
    (BASIC_TYPES | CLASS_KEYS | SPECIFIERS | TYPE_OPERATORS | ATTRIBUTES | STATEMENTS)
    - words("class explicit friend mutable typename virtual throw")
) | words("sizeof alignof _Alignof __alignof__ _Generic _Static_assert static_assert _Pragma __volatile__")
CPP_KEYWORDS = (C_KEYWORDS | CLASS_KEYS | SPECIFIERS | ATTRIBUTES) | words(
    "new delete try catch this template operator namespace using typeid true false nullptr public private protected"
    " static_cast dynamic_cast const_cast reinterpret_cast requires co_await co_return co_yield and or not"
)


def is_word(token: str) -> bool:
    return token[:1] in _NAME_STARTS


def looks_like_macro(name: str) -> bool:
    return name.isupper() or name.startswith("__") or (name[0] == "_" and name[1:2].isupper())


def spelled(name: str) -> str:
    """A name as its author saw it. Interned, as summaries repeat few names many times."""
    return sys.intern(name if name.isascii() else decode(name.encode("latin-1")))


def skip_gap(text: str, start: int, end: int = sys.maxsize) -> int:
    return match_at(_GAP, text, start, end).end()


def token_at(text: str, start: int) -> re.Match[str]:
    return match_at(_TOKEN, text, start)


def tokens_of(text: str, start: int = 0, end: int = sys.maxsize) -> list[str]:
    return [token for token in _TOKEN.findall(text, start, end) if token]


def token_starts(text: str, start: int, end: int) -> list[int]:
    return [found.start(1) for found in _TOKEN.finditer(text, start, end) if found[1]]
