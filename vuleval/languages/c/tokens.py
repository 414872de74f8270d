"""The tokens of C and C++ text: what is left once comments and layout are gone."""

import hashlib
import re
from collections.abc import Iterator, Sequence

_COMMENT = r"//(?:[^\n\\]|\\\r?\n|\\)*+|/\*.*?(?:\*/|\Z)"
# `>>` is two tokens, so that reformatting `vector<vector<int> >` changes nothing.
# The first line only takes the commonest tokens early.
_TOKEN = r"""
    [(),;\[\]{}] | [A-Za-z_][\w$]*+(?!["'])
  | (?:u8|[uUL])?R"(?P<delimiter>[^\s()\\]{0,16})\(.*?(?:\)(?P=delimiter)"|\Z)
  | (?:u8|[uUL])?(?:"(?:[^"\\\n]|\\\r\n|\\.)*+"?|'(?:[^'\\\n]|\\.){1,12}+')
  | \.?\d(?:[eEpP][+-]|[\w.]|'(?=\w\w*+(?!')|\w{3}'))*+
  | [\w$]++
  | <<=?|->|\+\+|--|&&|\|\||::|\#\#|\.\.\.|[-+*/%&|^<>=!]=
  | \S
"""
_SCAN = re.compile(rf"(?:[\s\ufeff]++|\\\r?\n|{_COMMENT})*+(?P<token>{_TOKEN}|\Z)", re.DOTALL | re.VERBOSE)
_SPLICE = re.compile(r"\\\r?\n")


def _joined(token: str) -> str:
    # Only a string literal can span lines, and its line ends are layout too.
    return _SPLICE.sub("", token).replace("\r\n", "\n").removesuffix("\r")


def tokens(code: str) -> list[str]:
    found = [token for token, _ in _SCAN.findall(code) if token]
    if "\\\n" in code or "\r" in code:
        return [_joined(token) if len(token) > 1 and '"' in token else token for token in found]
    return found


def token_lines(code: str, first_line: int = 1) -> Iterator[tuple[int, str]]:
    """Each token with the line that it starts on. As in git, only a line feed ends a line."""
    line, counted = first_line, 0
    for match in _SCAN.finditer(code):
        if token := match["token"]:
            line += code.count("\n", counted, match.start("token"))
            counted = match.start("token")
            yield line, _joined(token) if '"' in token else token


def token_spans(code: str) -> Iterator[tuple[int, int]]:
    """Where each token starts and ends. Between them lie only comments and layout."""
    return (match.span("token") for match in _SCAN.finditer(code) if match["token"])


def tokens_hash(found: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(found).encode("utf-8", "surrogatepass")).hexdigest()[:20]


def text_hash(code: str) -> str:
    """Equal for two texts that differ in comments and layout alone."""
    return tokens_hash(tokens(code))
