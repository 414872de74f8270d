"""Finds the comments in a text that is otherwise left as it is.

Literals are matched too, so that `"http://…"` opens no comment. A quote with no partner on its line is plain text.
"""

import re

from vuleval.languages.c.tokens import CHARACTER, COMMENT, OPEN_COMMENT, OPEN_RAW_STRING, pattern

CLOSED_COMMENT = rf"{OPEN_COMMENT}\*/"
CLOSED_STRING = r'"(?:[^"\\\n]|\\[\s\S])*+"'
CLOSED_CHARACTER = r"'(?:[^'\\\n]|\\[\s\S])*+'"

_LITERAL_OR_COMMENT = pattern(
    rf'({OPEN_RAW_STRING}\)(?P=delimiter)"|{CLOSED_STRING}|{CHARACTER})|{COMMENT}', re.UNICODE
)
# This one knows no raw strings. Teaching it would change the texts that stored models were trained on.
_C_LITERAL_OR_COMMENT = pattern(
    rf"({CLOSED_STRING}|{CLOSED_CHARACTER})|(//(?:[^\n\\]|\\[\s\S])*+|{OPEN_COMMENT}(?:\*/)?+)"
)


def strip_comments(code: str) -> str:
    """As in C, a comment becomes one space."""
    return _LITERAL_OR_COMMENT.sub(lambda found: found[1] or " ", code)


def blank_comments(code: str) -> str:
    """Every line keeps its number."""
    return _C_LITERAL_OR_COMMENT.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), code)


def comments_in(code: str) -> list[str]:
    return [comment for _, comment in _C_LITERAL_OR_COMMENT.findall(code) if comment]
