"""Finds the comments in a text that is otherwise left as it is.

Literals are matched too, so that `"http://…"` opens no comment. A quote with no partner on its line is plain text.
"""

import re
from collections import Counter
from collections.abc import Iterable

from rapidfuzz.distance import Indel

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
_REST_OF_LINE = re.compile(r"(?P<space>[ \t]*)(?:\r?\n|\Z)")


def strip_comments(code: str) -> str:
    """As in C, a comment becomes one space."""
    return _LITERAL_OR_COMMENT.sub(lambda found: found[1] or " ", code)


def blank_comments(code: str) -> str:
    """Every line keeps its number."""
    return _C_LITERAL_OR_COMMENT.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), code)


def comments_in(code: str) -> list[str]:
    return [comment for _, comment in _C_LITERAL_OR_COMMENT.findall(code) if comment]


def _comments(text: str) -> list[re.Match[str]]:
    return [found for found in _LITERAL_OR_COMMENT.finditer(text) if not found[1]]


def _wordings(comments: Iterable[re.Match[str]]) -> list[str]:
    return [" ".join(found[0].split()) for found in comments]


def lost_comments(old: bytes, new: bytes) -> Counter[str]:
    before, after = (Counter(_wordings(_comments(data.decode("latin-1")))) for data in (old, new))
    return before - after


def without_new_comments(old: bytes, new: bytes, moved: Counter[str] | None = None) -> bytes:
    """The new file less the comments that the old one lacks, with no blank line or space left in their place.

    `moved` are the comments that other files have lost, which are not new.
    """
    before, text = old.decode("latin-1"), new.decode("latin-1")
    comments = _comments(text)
    wordings = [_wordings(_comments(before)), _wordings(comments)]
    # One that has only moved stays. Of several that read alike, those go that are out of the old order.
    surplus, kept = Counter(wordings[1]) - Counter(wordings[0]) - Counter(moved), len(text)
    pieces = []
    for at in reversed([step.dest_pos for step in Indel.editops(*wordings) if step.tag == "insert"]):
        if surplus[wordings[1][at]] > 0:
            surplus[wordings[1][at]] -= 1
            start, end, filling = _with_its_space(text, comments[at])
            pieces += [text[end:kept], filling]
            kept = start
    return "".join([text[:kept], *reversed(pieces)]).encode("latin-1")


def _with_its_space(text: str, comment: re.Match[str]) -> tuple[int, int, str]:
    """What to cut, and what to put there so that the tokens on either side stay apart."""
    start, end = comment.start(), comment.start() + len(comment[0].rstrip("\r"))
    line_start = text.rfind("\n", 0, start) + 1
    left = text[line_start:start].rstrip(" \t")
    if not (rest := _REST_OF_LINE.match(text, end)):
        return (line_start + len(left), end, "" if text[end] in " \t" else " ") if left else (start, end, "")
    return (line_start + len(left), rest.end("space"), "") if left else (line_start, rest.end(), "")
