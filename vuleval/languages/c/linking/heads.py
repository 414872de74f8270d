"""Cuts a macro's replacement down to the heads of the functions that it writes."""

from functools import lru_cache

from vuleval.languages.c.words import PLAIN_TYPES


@lru_cache(maxsize=1 << 12)
def only_heads(body: tuple[str, ...]) -> tuple[str, ...]:
    """What stands before each block and at the end, less inner brackets, so that each head reads as a call."""
    kept: list[str] = []
    start = braces = brackets = 0
    for token in body:
        braces += (token == "{") - (token == "}")
        brackets += token == "("
        if braces > 0 or token == "}":
            kept += [";"] * (start < len(kept))
            start = len(kept)
        elif token == ";":
            del kept[start:]
        elif brackets == 1 or not (brackets or (token in PLAIN_TYPES and body[1:])):
            kept.append(token)
        brackets -= token == ")"
    return tuple(kept)
