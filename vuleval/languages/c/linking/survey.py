"""A quick look at a file's text, which says what the file cannot define or call, so that most are never outlined.

It may list a word too many, but must never lack one that the parser would find.
"""

import re
from collections.abc import Iterable
from enum import IntEnum
from itertools import pairwise
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from vuleval.languages.c.summaries import Body, FileSummary, UnreadBody, arguments_in
from vuleval.languages.c.syntax.directives import read_directive
from vuleval.languages.c.syntax.engine import MAX_BYTES
from vuleval.languages.c.tokens import COMMENT, DIRECTIVE, GAP, LETTER, LITERAL, WORD, pattern, text_without
from vuleval.languages.c.words import ATTRIBUTES, STATEMENTS, TYPE_OPERATORS, looks_like_macro, spelled, words, words_in

# Raise it whenever a survey of any text changes.
VERSION = 5
HASH_BITS = 28
_DEEPEST_DEFINE = 16


class Kind(IntEnum):
    """How a file uses a word."""

    IN_BODY = 0
    # Anywhere else in its code, which takes in each body that could not be told for one.
    OUTSIDE = 1
    FUNCTION = 2
    # As the `PREFIX` of a function that is defined as `PREFIX(name)`.
    MAKER = 3
    MACRO = 4
    # As an object-like macro that is more than a number.
    WORDY_MACRO = 5
    IN_MACRO = 6
    # In a macro that may hand it to another: one that stands for it, or that calls a parameter.
    GIVEN = 7
    # The word is one of those below.
    TRAIT = 8
    # As an argument of what may be a macro, outside any function.
    ARGUMENT = 9


PASTES, SHOWS_CPP, REFUSED = "pastes", "cpp", "refused"

# By custom a function ends at a brace in the first column. Where it does not, its words count as outside any body.
# Inside a macro it ends nothing, even if a blank or two have strayed after the backslash.
_END = re.compile(r"\n\}" + "".join(rf"(?<!\\[ \t\r]{{{blanks}}}\n\}})" for blanks in range(4)))
# A NUL parts the pieces, so that a comment which one of them cuts off cannot swallow the next.
_NO_CODE = pattern(rf"""/\*[^*\0]*+(?:\*(?!/)[^*\0]*+)*+\*/|//.*+|{LITERAL}|{DIRECTIVE}""")
_ELSE = re.compile(r"#(?=[ \t]*el)")
_BEFORE_BODY = pattern(r"(?:;|\)(?:\s*+(?:const|noexcept|override|final))*+)\Z")
_NAMESPACE = pattern(r"namespace\s[^;{}]*+\Z")
_RAW_STRING = pattern(r'R"[^\s()\\]{0,16}+\(')
# In what was taken for a body, this shows that braces in literals or comments have misled the count.
_HEAD_AT_MARGIN = pattern(r"\n[A-Za-z_][^\n(]*+\(")
_WORD = pattern(WORD)
_NAME = rf"(?<![{LETTER}0-9])({WORD})\s*+"
_FUNCTION = pattern(rf"{_NAME}(?=[<@]|(?:[),]\s*+|\w++\s*+(?=\(\s*+\())?\((?!\*))")
_DECLARED = r"\s*+(?:\w++[\s*&]++[\w*&][\w\s*&\[\]]*+|\.\.\.|void\s*+)"
_GROUP = r"\([^(){};]*+(?:\([^(){};]*+\)[^(){};]*+)*+\)"
_PARAMETERS = rf"\((?:{_DECLARED}(?:,{_DECLARED})*+)?\)"
_BEFORE_TWO_LISTS = pattern(rf"{_NAME}(?={_GROUP}\s*+\((?!\*))")
# It passes over the list, as a macro among the parameters makes no name.
_BEFORE_LIST = pattern(rf"{_NAME}(?:{_PARAMETERS}|(?=(\((?!\*)))(?:{_GROUP})?+)")
_ENDS_DECLARATOR = pattern(r"@|->|(?<!:):(?!:)|\brequires\b")
_PLAIN_HEAD = pattern(rf"[\w\s*]*\b(\w++)\s*+{_PARAMETERS}\s*+")
_PLAIN_END = pattern(rf"[\w*][\s*]++\w++\s*+{_PARAMETERS}(?:\s*+__[a-z]\w*+\s*+{_GROUP})*+\s*+\Z")
_BLANKS = r"[\s\\]*+"
_INSIDE_LIST = r"(?:[^()]++|\((?:[^()]++|\([^()]*+\))*+\))*+"
_USE = pattern(rf"[\n\0;{{}})][^\S\n]*+(?:static\b{_BLANKS})?+{WORD}{_BLANKS}\((?=({_INSIDE_LIST}))")
_ALONE = pattern(rf",{_BLANKS}([{LETTER}0-9]++){_BLANKS}(?=,)")
_STATEMENT = pattern(r"\s*+(?:else\s++)?(?:if|while|switch)\s*+\(")
_NO_FUNCTIONS = ATTRIBUTES | STATEMENTS | TYPE_OPERATORS | {"sizeof"}
_CPP_WORDS = words("class namespace template operator using interface virtual public")
_SCOPED = pattern(r"::\s*+[A-Za-z_~]")
# What follows the key of a class that has a base, template arguments, or a method with a body.
_CLASS = r"\b[\w\s]*+(?:[:<]|\{(?:[^{})]++|\)(?![\w\s]*+\{)|\{[^{}]*+\})*+\))"
_SIGNS_OF_CPP = _SCOPED, pattern(f"struct{_CLASS}"), pattern(f"union{_CLASS}")

_DEFINE = rf"\#{GAP}define{GAP}"
_MACRO = pattern(rf"{_DEFINE}({WORD})")
_WORDY_MACRO = pattern(rf"\#(?={GAP}define{GAP}{WORD}(?![ \t]*+(?:\d\w*+[ \t]*+)?\r?\n)){DIRECTIVE[2:]}")
_PARTS = pattern(rf"{_DEFINE}({WORD})(?:\(([^)]*+)\))?((?s:.*))")
_COMMENT = pattern(COMMENT)
_HAS_NAME = pattern(rf"(?<!\w)[{LETTER}]")
_ONE_NAME = pattern(rf"[\s\\]*+{WORD}[\s\\]*+")
_APPLIED = pattern(rf"{_NAME}[\s)\\]*+\(")
_PASTE = pattern(r"[^,\s][\s\\]*+##")

_INCLUDE = pattern(rf"\#{GAP}(?:include|import)")
_TO_HASH = pattern(text_without("#"))
_FIRST_WORD = re.compile(r"[\w$]+")


def word_of(name: str) -> str:
    """`~Pool` is filed under `Pool`, `operator==` under `operator`, and `PREFIX(scan)` under `PREFIX`."""
    return name if name.isidentifier() or not (word := _FIRST_WORD.search(name)) else word[0]


def key_of(kind: Kind, name: str) -> int:
    return kind << HASH_BITS | crc32(word_of(name).encode(errors="replace")) >> 32 - HASH_BITS


def _keys(found: dict[Kind, set[str]]) -> NDArray[np.uint32]:
    hashes = (np.fromiter(map(crc32, map(str.encode, names)), np.uint32, len(names)) for names in found.values())
    return np.concatenate(
        [kind << HASH_BITS | own >> 32 - HASH_BITS for kind, own in zip(map(int, found), hashes, strict=True)]
    )


def _pieces(text: str) -> list[str]:
    """Cut where functions end, but never inside a comment or a raw string."""
    if 'R"' in text and _RAW_STRING.search(text):
        return [text]
    runs: list[list[str]] = []
    in_comment = False
    for piece in _END.split(text):
        if in_comment:
            runs[-1].append(piece)
        else:
            runs.append([piece])
        if (opened := piece.rfind("/*")) >= 0 or in_comment:
            in_comment = piece.find("*/", opened + 2 if opened >= 0 else 0) < 0
    return list(map("\n}".join, runs))


def _opening(piece: str) -> int:
    """The brace that is still open at the end, if only one is. Otherwise -1."""
    at, depth = len(piece), 1
    while depth and (brace := piece.rfind("{", 0, at)) >= 0:
        at, depth = brace, depth - 1 + piece.count("}", brace, at)
    return at if not depth and piece.count("{", 0, at) == piece.count("}", 0, at) else -1


def _whole_heads(head: str) -> list[str]:
    """The macros that may stand for a name and its parameters at once, as `TEST` does in `TEST(a, b) {`."""
    if head.rstrip().endswith("=") and "@" not in head:
        return []
    calls = _BEFORE_LIST.findall(head)
    if not _ENDS_DECLARATOR.search(head):
        # What stands before a plain name can only annotate it.
        plain = [at for at, (name, _) in enumerate(calls) if not looks_like_macro(name) and name not in _NO_FUNCTIONS]
        calls = calls[max(plain, default=0) :]
    return [name for name, has_arguments in calls if has_arguments]


def _named_in_heads(code: str) -> tuple[list[str], list[str]]:
    """The words before a brace that may name a function, and those that may be a macro which makes its name."""
    functions, makers = [], []
    for before in code.split("{")[:-1]:
        statements = before[before.rfind("}") + 1 :]
        head = statements[statements.rfind(";") + 1 :]
        if plain := _PLAIN_HEAD.fullmatch(head):
            functions.append(plain[1])
        elif not _STATEMENT.match(head) or "@" in head:
            # A K&R head has semicolons in it.
            whole = statements if "@" in head or not head.strip() or head.count(")") > head.count("(") else head
            functions += _FUNCTION.findall(whole) if "(" in whole else ()
            # A macro may stand for the whole head, or for its parameters.
            if not head.rstrip().endswith(")") and (last := _WORD.findall(head)[-2:]) and looks_like_macro(last[-1]):
                functions += last
            if "(" in whole and ("@" in head or not _PLAIN_END.search(head)):
                makers += _BEFORE_TWO_LISTS.findall(head if "(" in head else whole)
                makers += _whole_heads(head if "(" in head or "@" not in head else whole)
    return functions, makers


def _wordy_defines(text: str) -> list[str]:
    """One that stands in a comment may seem to run on over real ones, as it does if it has a `/*` in it."""
    found = _WORDY_MACRO.findall(text)
    for define in found[:]:
        for _ in range(_DEEPEST_DEFINE) if define.count("define") > 1 else ():
            if not (inner := _WORDY_MACRO.findall(define[1:] + "\n")):
                break
            found += inner
            define = max(inner, key=len)
    return found


class Survey:
    """Of any number of versions of a file together. What a version shares with an earlier one is not read again."""

    def __init__(self) -> None:
        self._words: dict[Kind, set[str]] = {kind: set() for kind in Kind}
        self._pieces: set[str] = set()
        # The text of each `#define` that uses a name or a parameter.
        self.defines: dict[str, None] = {}
        self._last: tuple[str, tuple[str, ...]] = "", ()

    def keys(self) -> NDArray[np.uint32]:
        return _keys(self._words)

    def add(self, data: bytes) -> tuple[str, ...]:
        """Returns the version's includes, and these are exact."""
        if len(data) > MAX_BYTES or data.startswith((b"\xff\xfe", b"\xfe\xff")):
            self._words[Kind.TRAIT].add(REFUSED)
            return ()
        text = data.removeprefix(b"\xef\xbb\xbf").decode("latin-1")
        *pieces, rest = _pieces(text)
        following = dict(pairwise([*pieces, rest]))
        outside, bodies = [] if rest in self._pieces else [rest], []
        fresh = following.keys() - self._pieces
        for piece in fresh:
            head, body = self._parted(piece, following[piece].startswith(";"))
            outside.append(head)
            bodies.append(body)
        if outside:
            self._read_macros("\n".join([*fresh, *outside[: rest not in self._pieces]]))
            self._read_code("\n}\0".join(outside), " ".join(bodies))
            self._pieces.update(fresh, [rest])
        return self._includes(text)

    @staticmethod
    def _parted(piece: str, is_declaration: bool) -> tuple[str, str]:
        """(what is outside, the body). A table's rows are neither."""
        if (brace := _opening(piece)) < 0 or _HEAD_AT_MARGIN.search(piece, brace):
            return piece, ""
        head = piece[:brace].rstrip()
        line = head[head.rfind("\n") + 1 :]
        if not head.endswith((")", "=")) or "//" in line or "#" in line:
            head = _NO_CODE.sub(" ", head).rstrip()
        if head.endswith("="):
            # One that is indented may be a function's own, and make calls.
            return piece if line[:1].isspace() or piece.find(";", brace) >= 0 else piece[: brace + 1], ""
        if is_declaration or not _BEFORE_BODY.search(head[-40:]) or _NAMESPACE.search(head[-200:]):
            return piece, ""
        return piece[: brace + 1], piece[brace:]

    def _read_code(self, outside: str, bodies: str) -> None:
        found = self._words
        # A head may go on in another branch, and so each of those leaves a mark.
        code = _NO_CODE.sub(" ", _ELSE.sub("@#", outside))
        names = set(words_in(code))
        found[Kind.IN_BODY].update(words_in(bodies))
        found[Kind.OUTSIDE] |= names
        found[Kind.ARGUMENT].update(map(spelled, _ALONE.findall("," + ",".join(_USE.findall("\n" + code)) + ",")))
        functions, makers = _named_in_heads(code)
        found[Kind.FUNCTION] |= {*words_in(" ".join(functions))} - _NO_FUNCTIONS | names & {"operator"}
        found[Kind.MAKER] |= {*map(spelled, makers)} - _NO_FUNCTIONS
        if names & _CPP_WORDS or _SCOPED.search(bodies) or any(it.search(code) for it in _SIGNS_OF_CPP):
            found[Kind.TRAIT].add(SHOWS_CPP)

    def _read_macros(self, text: str) -> None:
        found = self._words
        names = _MACRO.findall(text)
        found[Kind.MACRO].update(names if text.isascii() else map(spelled, names))
        for define in _wordy_defines(text + "\n") if names else ():
            if define in self.defines or not (parts := _PARTS.match(define)):
                continue
            name, parameters, body = parts.groups()
            if not _HAS_NAME.search(body := _COMMENT.sub(" ", body) if "/" in body and '"' not in body else body):
                continue
            self.defines[define] = None
            found[Kind.IN_MACRO].update(used := words_in(body))
            if parameters is None:
                found[Kind.WORDY_MACRO].add(spelled(name))
            if _ONE_NAME.fullmatch(body) or (parameters and {*words_in(parameters)} & {*_APPLIED.findall(body)}):
                found[Kind.GIVEN].update(used)
            if "##" in body and _PASTE.search(body):
                found[Kind.TRAIT].add(PASTES)

    def _includes(self, text: str) -> tuple[str, ...]:
        last = max((found.start() for found in _INCLUDE.finditer(text)), default=-1)
        top = text[: text.find("\n", last) + 1 or None] if last >= 0 else ""
        if top != self._last[0]:
            found, position = [], 0
            while position <= last and (gap := _TO_HASH.match(text, position)) and gap.end() <= last:
                directive, position = read_directive(text, gap.end())
                found += [directive.include] if directive.include else []
            self._last = top, tuple(found)
        return self._last[1]


def _called_in(body: Body | UnreadBody) -> Iterable[str]:
    return body.words if isinstance(body, UnreadBody) else [call.name for call in body.calls]


def keys_of(summary: FileSummary) -> NDArray[np.uint32]:
    """Of a file that is outlined anyway. They lead to all that it defines, and to its calls only in C++."""
    names = [each.name for each in summary.definitions]
    macros = {macro.name for macro in summary.macros}
    bodies = [each.body for each in summary.definitions] if summary.language == "c++" else []
    return _keys(
        {
            Kind.OUTSIDE: set(_FIRST_WORD.findall(repr(summary._replace(definitions=(), macros=())))),
            Kind.IN_BODY: {word for body in bodies for word in _called_in(body)},
            Kind.FUNCTION: {word for name in names for word in _FIRST_WORD.findall(name)},
            Kind.MAKER: {word for name in names if "(" in name for word in _FIRST_WORD.findall(name)},
            Kind.ARGUMENT: {word for use in summary.macro_uses for word in arguments_in(use[2])},
            Kind.MACRO: macros,
            Kind.WORDY_MACRO: macros,
            Kind.TRAIT: {SHOWS_CPP} if summary.language == "c++" else set(),
        }
    )
