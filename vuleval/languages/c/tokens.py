"""What a comment, a literal and a token are in C and C++ text. Every reader of C is built from these patterns.

Every repetition is possessive, and a comment or literal that is never closed runs to the end of its line or file, so
nothing is scanned twice. A change to what they match needs a new version in `syntax/fingerprint.py`.
"""

import hashlib
import re
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache


def pattern(source: str, flags: re.RegexFlag = re.ASCII) -> re.Pattern[str]:
    # Before Python 3.11.5, a possessive group kept what its last, failed round had read. One more alternative, which
    # fails without reading, puts the position back.
    return re.compile(re.sub(r"(?<!\\)\)(?=(?:[*+?]|\{[\d,]+\})\+)", "|(?!))", source), flags)


# A file is parsed as Latin-1, so that an index is a byte offset. Any byte outside ASCII may be part of a letter.
LETTER = r"A-Za-z_$\x80-\xff"
WORD = rf"[{LETTER}][{LETTER}0-9]*+"
SPLICE = r"\\\r?\n"

# These three stop short of their closing marks.
OPEN_COMMENT = r"/\*[^*]*+(?:\*(?!/)[^*]*+)*+"
OPEN_STRING = r'"[^"\\\n]*+(?:\\(?:\r\n|[\s\S])[^"\\\n]*+)*+'
OPEN_RAW_STRING = r'R"(?P<delimiter>[^\s()\\]{0,16})\((?s:.*?)'

COMMENT = rf"{OPEN_COMMENT}(?:\*/)?+|//[^\n\\]*+(?:\\(?:\r?\n)?+[^\n\\]*+)*+"
GAP = rf"(?:\s++|{SPLICE}|{COMMENT})*+"
# An apostrophe with no partner this near is a token of its own, as in the prose under an `#if 0`.
CHARACTER = r"'(?:[^'\\\n]|\\[\s\S]){1,12}+'"

# A literal as the parser skips it, inside a loop. Python's possessive loops mishandle capturing groups, so there a raw
# string ends at the first `)"`, or with a delimiter, at the first `)word"`.
_AFTER_R = r'"(?:(?<=\WR")|(?<=\W[uUL]R")|(?<=u8R"))'
_DELIMITER = r"[\w*+=|~!%^&.-]{1,16}+"
LITERAL = (
    rf'{_AFTER_R}(?:\((?s:.*?)(?:\)"|\Z)|{_DELIMITER}\((?s:.*?)(?:\){_DELIMITER}"|\Z))|{OPEN_STRING}"?+'
    # After a digit, an apostrophe only groups digits. Any other takes the rest of its line, as it does for a compiler.
    r"|'(?:(?<![0-9A-Fa-f]')|(?<=u8')|(?<=case'))[^'\\\n]*+(?:\\.?+[^'\\\n]*+)*+'?+"
)
# The rest of a directive's line. Valid code has `#` nowhere else, so its column does not matter.
DIRECTIVE = rf"""\#(?:[^\n\\/"']++|\\(?:[ \t\r]*+\n)?+|{COMMENT}|{LITERAL}|[/'])*+"""

_PREFIX = "(?:u8|[uUL])?"
_OPERATOR = r"->|::|\.\.\.|\+\+|--|&&|\|\||<<=?|[-+*/%&|^<>=!]="
# `>>` is two tokens, so that reformatting `vector<vector<int> >` changes nothing.
_TOKEN = pattern(
    rf"(?:[\s\ufeff]++|{SPLICE}|{COMMENT})*+(?P<token>"
    # This line only takes the commonest tokens early.
    r"""[(),;\[\]{}]|[A-Za-z_][\w$]*+(?!["'])"""
    rf'|{_PREFIX}(?:{OPEN_RAW_STRING}(?:\)(?P=delimiter)"|\Z)|{OPEN_STRING}"?|{CHARACTER})'
    rf"|\.?\d(?:[eEpP][+-]|[\w.]|'(?=\w\w*+(?!')|\w{{3}}'))*+|[\w$]++|{_OPERATOR}|##|\S|\Z)",
    re.UNICODE,
)
# A grammar needs `>>` whole, and only the kind of a literal or a number.
GRAMMAR_TOKEN = pattern(
    rf"{GAP}(?:{_PREFIX}R?(?P<literal>{LITERAL})|(?P<word>{WORD})|(?P<number>\.?\d(?:[eEpP][+-]|[\w.]|'\w)*+)"
    rf"|(?P<operator>>>=?|->\*|<=>|{_OPERATOR}|\S)|\Z)"
)
# In a declaration every `<` and `>` may be a bracket: the `>=` of `enable_if_t<B, int>=0>` closes one.
_AT_LEAST = rf">=(?!{GAP}(?:0|nullptr|true){GAP}>)"
_DECLARATION_TOKEN = pattern(rf"{GAP}({WORD}|\d[\w.]*+|::|->|\.\.\.|&&|[=!<]=|{_AT_LEAST}|{LITERAL}|\S|\Z)")
_GAP = pattern(GAP)
_SPLICE = pattern(SPLICE)


def _joined(token: str) -> str:
    # Only a string literal can span lines, and its line ends are layout too.
    return _SPLICE.sub("", token).replace("\r\n", "\n").removesuffix("\r")


def tokens(code: str) -> list[str]:
    """What is left once comments and layout are gone."""
    found = [token for token, _ in _TOKEN.findall(code) if token]
    if "\\\n" in code or "\r" in code:
        return [_joined(token) if len(token) > 1 and '"' in token else token for token in found]
    return found


def token_lines(code: str, first_line: int = 1) -> Iterator[tuple[int, str]]:
    """Each token with the line that it starts on. As in git, only a line feed ends a line."""
    line, counted = first_line, 0
    for match in _TOKEN.finditer(code):
        if token := match["token"]:
            line += code.count("\n", counted, match.start("token"))
            counted = match.start("token")
            yield line, _joined(token) if '"' in token else token


def token_spans(code: str) -> Iterator[tuple[int, int]]:
    """Where each token starts and ends. Between them lie only comments and layout."""
    return (match.span("token") for match in _TOKEN.finditer(code) if match["token"])


def joined_tokens(code: str) -> str:
    return "\0".join(tokens(code))


@lru_cache(maxsize=1 << 15)
def _line_alone(line: str) -> tuple[str, bool]:
    """Its joined tokens, and whether it leaves a comment open."""
    found = tokens(f"{line}\n\0")
    is_open = found[-1:] != ["\0"]
    return "\0".join(found if is_open else found[:-1]), is_open


def tokens_by_line(code: str) -> list[str]:
    """For each line, the tokens that start on it, joined by NULs."""
    if not any(mark in f"{code}\n" for mark in ("\\\n", "\\\r", 'R"', "\0")):
        # Only a comment can then span lines, and versions of a function have most lines in common.
        joined, is_open = [], False
        for written in code.split("\n"):
            text, is_open = _line_alone(f"/* {written}" if is_open else written)
            joined.append(text)
        return joined
    lines: list[list[str]] = [[] for _ in range(code.count("\n") + 1)]
    for line, token in token_lines(code, 0):
        lines[line].append(token)
    return ["\0".join(line) for line in lines]


def tokens_hash(found: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(found).encode("utf-8", "surrogatepass")).hexdigest()[:20]


def text_hash(code: str) -> str:
    """Equal for two texts that differ in comments and layout alone."""
    return tokens_hash(tokens(code))


def text_without(stops: str) -> str:
    """A pattern for the text up to the next of `stops` that is outside comments and literals."""
    return rf"""[^{stops}/"']*+(?:(?:{COMMENT}|{LITERAL}|[/'])[^{stops}/"']*+)*+"""


def match_at(compiled: re.Pattern[str], text: str, start: int, end: int = sys.maxsize) -> re.Match[str]:
    """For patterns that also match nothing, and so cannot fail."""
    found = compiled.match(text, start, end)
    assert found is not None
    return found


def skip_gap(text: str, start: int, end: int = sys.maxsize) -> int:
    return match_at(_GAP, text, start, end).end()


def token_at(text: str, start: int) -> re.Match[str]:
    return match_at(_DECLARATION_TOKEN, text, start)


def declaration_tokens(text: str, start: int = 0, end: int = sys.maxsize) -> list[str]:
    return [token for token in _DECLARATION_TOKEN.findall(text, start, end) if token]


def token_starts(text: str, start: int, end: int) -> list[int]:
    """Where each of the `declaration_tokens` begins."""
    return [found.start(1) for found in _DECLARATION_TOKEN.finditer(text, start, end) if found[1]]
