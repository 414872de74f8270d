"""Finds what a file declares outside its functions: types, constants, globals, fields and prototypes.

It goes by spelling, for a reader who looks a name up. No label and no link depends on it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from typing import NamedTuple

from vuleval.languages.c.summaries import Definition
from vuleval.languages.c.tokens import COMMENT, DIRECTIVE, LITERAL, WORD, pattern
from vuleval.languages.c.words import ATTRIBUTES, C_KEYWORDS, CLASS_KEYS, SPECIFIERS, is_word, looks_like_macro, spelled

TYPE, CONSTANT, GLOBAL, FIELD, DECLARATION = "type", "enum constant", "global", "field", "declaration"

_TOKEN = pattern(rf"{COMMENT}|({DIRECTIVE}|{LITERAL}|{WORD}|\d[\w.]*+|::|<<|[{{}}()\[\];,=*&<>:])")
_CONDITIONAL = pattern(r"#\s*+(if|el|endif)")
_CLOSING = {"(": ")", "[": "]", "<": ">"}
_NO_NAME = C_KEYWORDS | {"final"}
_DEEPEST = 64


class Declared(NamedTuple):
    name: str
    kind: str
    first: int
    last: int


@dataclass
class _Block:
    """What lies between two braces, and the statement that is being read in it."""

    # The kind of a plain name that is declared here. None where nothing is, as in an initialiser.
    holds: str | None
    tag: str | None = None
    tokens: list[str] = field(default_factory=list)
    first: int = 0


def _grouped(tokens: Sequence[str]) -> list[list[str]]:
    """Each token alone, or a bracket with all that it holds. After an `=`, a `<` is no bracket."""
    groups: list[list[str]] = []
    waiting: list[str] = []
    angles = True
    for token in tokens:
        if waiting:
            groups[-1].append(token)
        else:
            groups.append([token])
            angles = angles and token != "="
        if token in _CLOSING and (token != "<" or (angles and waiting[-1:] in ([], [">"]))):
            waiting.append(_CLOSING[token])
        elif waiting[-1:] == [token]:
            waiting.pop()
    return groups


def _is_bracketed_name(groups: Sequence[list[str]], at: int) -> bool:
    """As in `int (*hook)(void)`."""
    brackets = [group[0] for group in groups[at : at + 2]]
    return brackets in (["(", "("], ["(", "["]) or (brackets[:1] == ["("] and groups[at][1:2] == ["*"])


def _declarator(groups: Sequence[list[str]], is_first: bool) -> tuple[list[str], bool]:
    """The names that it may declare, and whether it declares a function."""
    words: list[str] = []
    for at, group in enumerate(groups):
        word, before, after = group[0], groups[at - 1][0] if at else "", (*groups[at + 1 : at + 2], [""])[0]
        if word in ("=", ":"):
            break
        if _is_bracketed_name(groups, at):
            inner = takewhile(lambda token: token not in ("(", "["), group[1:])
            return [name for name in inner if is_word(name) and name not in _NO_NAME][-1:], False
        if not is_word(word) or word in SPECIFIERS or word in ATTRIBUTES:
            continue
        if after[0] != "(" or word in _NO_NAME or _is_bracketed_name(groups, at + 1):
            words.append("struct" if before in CLASS_KEYS else word)
        elif not looks_like_macro(word):
            return [word] * bool(words or not is_first), True
        elif after[1:2] == ["("]:
            # The parameters of old code, as in `int f OF((int))`.
            return words[-1:], True
        elif not words:
            words.append("int")
    names = [word for word in words[is_first:] if word not in _NO_NAME]
    # In `int count UNUSED` and in `EXTERN size_t LIMIT`, spelling cannot tell which is the name.
    return names[-2:] if names and looks_like_macro(names[-1]) else names[-1:], False


def _statement(block: _Block, last: int) -> Iterator[Declared]:
    tokens = block.tokens
    if "using" in tokens:
        if tokens[(at := tokens.index("using")) + 2 : at + 3] == ["="]:
            yield Declared(tokens[at + 1], TYPE, block.first, last)
        return
    pieces: list[list[list[str]]] = [[]]
    for group in _grouped(tokens):
        if group == [","]:
            pieces.append([])
        else:
            pieces[-1].append(group)
    for at, piece in enumerate(pieces):
        names, is_function = _declarator(piece, not at)
        only_named = is_function or ("extern" in tokens and "=" not in tokens)
        kind = TYPE if "typedef" in tokens else DECLARATION if only_named else block.holds
        yield from (Declared(name, kind or "", block.first, last) for name in names)


def _opened(outer: _Block) -> _Block:
    groups = _grouped(outer.tokens) if outer.holds in (GLOBAL, FIELD) else []
    heads = [group[0] for group in groups]
    if "namespace" in heads or heads[-2:] == ["extern", '"']:
        outer.tokens = []
        return _Block(GLOBAL)
    keys = [at for at, head in enumerate(heads) if head in CLASS_KEYS]
    if "=" in heads or not keys:
        return _Block(None)
    rest = [*heads[keys[-1] + 1 :], ":"]
    rest = rest[: rest.index(":") + 1]
    names = [it for it, after in pairwise(rest) if is_word(it) and it not in _NO_NAME and after != "("]
    # What stood before the brace is all one type, for the names that follow it.
    outer.tokens = ["typedef"] * ("typedef" in heads) + ["int"]
    return _Block(CONSTANT if "enum" in heads else FIELD, names[-1] if names else None)


def _tokens(text: str, definitions: Sequence[Definition]) -> Iterator[tuple[int, str]]:
    """With their lines. A function is one empty token."""
    spans = sorted((each.start_byte, each.end_byte) for each in definitions)
    line, counted, start = 1, 0, 0
    for end, resumed in [*spans, (len(text), len(text))]:
        for found in _TOKEN.finditer(text, start, end) if start < end else ():
            if token := found[1]:
                line, counted = line + text.count("\n", counted, found.start()), found.start()
                yield line, token[0] if token[0] in "\"'" else token
        yield line, ""
        start = max(start, resumed)


def _read(text: str, definitions: Sequence[Definition]) -> Iterator[Declared]:
    blocks, hidden = [_Block(GLOBAL)], 0
    # At each `#if`: how many blocks were open, and the statement so far. Every branch starts from there.
    forks: list[tuple[list[_Block], list[str]]] = []
    for line, token in _tokens(text, definitions):
        block = blocks[-1]
        if token[:1] == "#":
            kind = found[1] if (found := _CONDITIONAL.match(token)) else None
            if kind == "if":
                forks.append((list(blocks), block.tokens[:_DEEPEST]))
            elif kind == "endif":
                del forks[-1:]
            elif kind and forks:
                blocks = list(forks[-1][0])
                blocks[-1].tokens = list(forks[-1][1])
        elif token == "{" and len(blocks) == _DEEPEST:
            hidden += 1
        elif hidden:
            hidden -= token == "}"
        elif token == "{":
            blocks.append(_opened(block))
        elif token == "}" and len(blocks) > 1:
            outer = blocks[-2]
            if blocks.pop().tag:
                yield Declared(block.tag or "", TYPE, outer.first, line)
            if block.holds is None and "=" not in outer.tokens and "(" in outer.tokens:
                outer.tokens = []
        elif block.holds == CONSTANT:
            if not block.tokens and is_word(token):
                yield Declared(token, CONSTANT, line, line)
            ends = token == "," and block.tokens.count("(") == block.tokens.count(")")
            block.tokens = [] if ends else [*block.tokens[:_DEEPEST], token]
        elif block.holds is None:
            continue
        elif token in (";", "", "}") or (
            token == ":" and block.tokens[-1:] in (["public"], ["private"], ["protected"])
        ):
            yield from _statement(block, line) if token == ";" else ()
            block.tokens = []
        else:
            block.first = block.first if block.tokens else line
            block.tokens.append(token)


def declared_in(data: bytes, definitions: Sequence[Definition]) -> dict[str, list[Declared]]:
    """By name. `definitions` are the file's functions."""
    found: dict[str, list[Declared]] = {}
    for each in _read(data.decode("latin-1"), definitions):
        found.setdefault(spelled(each.name), []).append(each)
    return found
