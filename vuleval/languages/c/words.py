"""The keywords of C and C++, and what the spelling of any other word suggests."""

import sys

from vuleval.languages.c.tokens import WORD, pattern
from vuleval.system.files.decoding import decode


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


PLAIN_TYPES = words("void char short int long float double signed unsigned bool")
BASIC_TYPES = PLAIN_TYPES | words("_Bool _Complex auto")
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
# Enough for a reader that cannot tell C from C++, and so must leave `class` or `template` free for a name.
COMMON_KEYWORDS = PLAIN_TYPES | STATEMENTS | words("const static struct union enum sizeof new throw")

_NAME_STARTS = frozenset(filter(pattern(WORD).match, map(chr, range(256))))
_BLANK_PUNCTUATION = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) in "_$" else 32 for byte in range(256)
)


def is_word(token: str) -> bool:
    return token[:1] in _NAME_STARTS


def looks_like_macro(name: str) -> bool:
    return name.isupper() or name.startswith("__") or (name[:1] == "_" and name[1:2].isupper())


def spelled(name: str) -> str:
    """A name as its author saw it. Interned, as summaries repeat few names many times."""
    return sys.intern(name if name.isascii() else decode(name.encode("latin-1")))


def words_in(source: str) -> list[str]:
    """Every name and number in Latin-1 text, spelled as an engine would."""
    spaced = source.encode("latin-1").translate(_BLANK_PUNCTUATION)
    return spaced.decode().split() if spaced.isascii() else [decode(word) for word in spaced.split()]
